"""A sweep from end to end: plan, take its folder, launch what is not finished, and report."""

import io
import logging
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, read_write

from rfgabor.errors import InputError
from rfgabor.files import write_json, write_text
from rfgabor.runs.folder import RunFolder, locked
from rfgabor.runs.identity import digest, safe_name
from rfgabor.sweeps import slurm
from rfgabor.sweeps.plan import Job, check_models, plan

FORMAT = 1  # of sweep.json
DEFAULT_PARENT = "multirun"

log = logging.getLogger(__name__)


def override(key: str, text: object) -> str:
    """An override whose value stays text, whatever it holds."""
    return f"{key}={QuotedString(str(text), Quote.single).with_quotes()}"


def run_sweep(
    context: HydraContext, main: TaskFunction, config: DictConfig, grids: Sequence[str], arguments: list[str]
) -> None:
    jobs = _named(plan(context.config_loader, config, grids, arguments))
    folder = _folder(jobs, str(config.hydra.sweep.dir))
    # A run keeps the name that it got when its data was the only one.
    jobs = {
        job.identity.name if RunFolder(folder / job.identity.name).holds(job.identity) else name: job
        for name, job in jobs.items()
    }
    pending = _unfinished(folder, jobs)
    log.info("Sweep: %s; %d distinct runs, %d of them finished", folder, len(jobs), len(jobs) - len(pending))
    if pending:
        if _on_slurm(config):
            slurm.prepare_request(config.hydra.launcher, [job.settings.trainer for job in pending.values()])
        check_models(list(pending.values()), here="rfgabor_sweep" in config.hydra.launcher._target_)
    with locked(folder):
        write_json(folder / "sweep.json", {"format": FORMAT, "name": folder.resolve().name, "jobs": list(jobs)})
        if pending and _on_slurm(config):
            slurm.await_earlier(folder)
        if left := _unfinished(folder, pending):
            _launch(context, main, config, folder, left)
        _report(folder, next(iter(jobs.values())), changed=bool(pending))
    if failed := _unfinished(folder, pending):
        lines = [f"  {jobs[name].label} ({name}): {_reason(RunFolder(folder / name))}" for name in failed]
        sys.exit(
            "\n".join(
                [f"Error: {len(failed)} of {len(jobs)} runs did not finish. The same command tries them again.", *lines]
            )
        )


def _on_slurm(config: DictConfig) -> bool:
    return config.hydra.launcher._target_.endswith("submitit_launcher.SlurmLauncher")


def _unfinished(folder: Path, jobs: dict[str, Job]) -> dict[str, Job]:
    return {name: job for name, job in jobs.items() if not RunFolder(folder / name).finished}


def _named(jobs: list[Job]) -> dict[str, Job]:
    """Jobs by folder. Equal settings on different data, as in a sweep over data.root, need telling apart."""
    shared = Counter(job.identity.name for job in jobs)
    return {job.identity.name + f"-{job.identity.version}" * (shared[job.identity.name] > 1): job for job in jobs}


def _folder(jobs: dict[str, Job], asked: str) -> Path:
    def conflict(folder: Path) -> str | None:
        found = ((name, RunFolder(folder / name).conflict(job.identity)) for name, job in jobs.items())
        return next((f"{folder / name} {text}" for name, text in found if text), None)

    folder = Path(asked)
    if asked == DEFAULT_PARENT:
        first = next(iter(jobs.values())).settings
        source = Path(first.data.file or first.data.root or "").stem if first.data.name in ("folder", "table") else ""
        folder /= safe_name(first.name or source or first.data.name)
        if text := conflict(folder) or _outdated(folder, jobs):
            log.info("%s, so that sweep is left as it is", text)
            versions = sorted({job.identity.version for job in jobs.values()})
            folder = folder.with_name(f"{folder.name}-{digest(''.join(versions))[:6]}")
    if text := conflict(folder):
        raise InputError(f"{text}. Choose another hydra.sweep.dir.")
    if RunFolder(folder).record():
        raise InputError(f"{folder} is a run's folder. Choose another hydra.sweep.dir.")
    if (
        not (folder / "sweep.json").exists()
        and (folder / "results.csv").exists()
        and not any(folder.glob("*/run.json"))
    ):
        raise InputError(f"{folder} holds a results.csv that is not a sweep's. Choose another hydra.sweep.dir.")
    return folder


def _outdated(folder: Path, jobs: dict[str, Job]) -> str | None:
    """New seeds conflict with no run, but belong with the runs of their own data and code."""
    ours = {(job.identity.data, job.identity.code) for job in jobs.values()}
    records = (RunFolder(path.parent).record() for path in folder.glob("*/last.ckpt"))
    alike = ((record["data"], record["code"]) in ours for record in records if record)
    return None if next(alike, True) or any(alike) else f"{folder} holds runs on other data or code"


def _launch(context: HydraContext, main: TaskFunction, config: DictConfig, folder: Path, jobs: dict[str, Job]) -> None:
    with read_write(config.hydra.sweep):
        config.hydra.sweep.dir = str(folder)
    for name in jobs:
        RunFolder(folder / name).error.unlink(missing_ok=True)
    launcher = Plugins.instance().instantiate_launcher(hydra_context=context, task_function=main, config=config)
    here = override("hydra.sweep.dir", folder)
    commands = [[*job.overrides, here, override("hydra.sweep.subdir", name)] for name, job in jobs.items()]
    returns = slurm.launch(launcher, commands, folder) if _on_slurm(config) else launcher.launch(commands, 0)
    for name, returned in zip(jobs, returns, strict=True):
        try:
            with redirect_stderr(io.StringIO()):  # Hydra would print every override
                _ = returned.return_value
        except Exception as error:
            run = RunFolder(folder / name)
            if not run.error.exists() and not run.finished:  # killed, or refused before the folder was its own
                run.path.mkdir(exist_ok=True)
                write_text(run.error, f"{error}\n")


def _reason(run: RunFolder) -> str:
    return run.error.read_text(encoding="utf-8").strip().partition("\n")[0] if run.error.exists() else "it was stopped"


def _report(folder: Path, job: Job, changed: bool) -> None:
    from rfgabor.reports.dashboard import log_report
    from rfgabor.reports.sweep import write_report

    report = write_report(folder)
    report.show()
    own = job.settings.logger
    if changed and own.mode != "disabled" and report.sections:
        log_report(report, own.project, report.sweep.group, own.mode, own.entity)
