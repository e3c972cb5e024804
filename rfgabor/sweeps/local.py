"""The queue of one machine. A job that raises or is killed costs only itself."""

import contextlib
import multiprocessing
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig

from rfgabor.runs.folder import RunFolder
from rfgabor.sweeps.live import LiveView
from rfgabor.sweeps.slots import Slots, visible_gpus
from rfgabor.sweeps.sweep import override
from rfgabor.sweeps.worker import work


@dataclass
class Running:
    number: int
    folder: RunFolder
    devices: list[str]
    process: BaseProcess
    log: Path


def launch(
    loader: ConfigLoader, master: DictConfig, jobs: Sequence[Sequence[str]], jobs_per_gpu: int, cpu_jobs: int | None
) -> list[JobReturn]:
    first = loader.load_sweep_config(master, list(jobs[0]))
    slots = Slots([] if first.trainer.accelerator == "cpu" else visible_gpus(), jobs_per_gpu, cpu_jobs, len(jobs))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([work.__module__])
    # For the server. Threads are shared out before any library starts its own, and CUDA must not start before a fork.
    os.environ |= {"OMP_NUM_THREADS": str(slots.threads), "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    returns = [JobReturn(overrides=list(job)) for job in jobs]
    running: list[Running] = []
    shared = set(jobs[0]).intersection(*jobs)

    def collect(view: LiveView) -> None:
        wait([job.process.sentinel for job in running], timeout=1)
        for job in [job for job in running if not job.process.is_alive()]:
            _kill(job)  # whatever it left behind, such as DDP's other ranks
            running.remove(job)
            slots.give_back(job.devices)
            error = None if job.folder.finished else _failure(job)
            returns[job.number].status = JobStatus.FAILED if error else JobStatus.COMPLETED
            returns[job.number].return_value = error
            view.ended(job.folder, error)
        view.refresh()

    with LiveView(len(jobs)) as view:
        try:
            for number, overrides in enumerate(jobs):
                config = loader.load_sweep_config(master, list(overrides))
                config.hydra.job.num = number
                sweep_dir = Path(config.hydra.sweep.dir)
                folder = RunFolder(sweep_dir / str(config.hydra.sweep.subdir))
                while (devices := slots.take(config.trainer.devices)) is None:
                    collect(view)
                (log := sweep_dir / "logs" / f"{folder.path.name}.log").parent.mkdir(parents=True, exist_ok=True)
                arguments = [*_flags(master), *overrides, "hydra.mode=RUN", override("hydra.run.dir", folder.path)]
                process = context.Process(target=work, args=(arguments, devices, slots.threads, log))
                process.start()
                running.append(Running(number, folder, devices, process, log))
                label = " ".join(each for each in overrides if each not in shared and not each.startswith("hydra."))
                view.started(folder, label, devices, config.trainer.max_epochs)
            while running:
                collect(view)
        finally:
            for job in running:
                _kill(job)  # safe at any moment: every file is written atomically
    return returns


def _flags(master: DictConfig) -> list[str]:
    """The user's own config folder and file."""
    flags = {"command-line": "--config-dir", "main": "--config-path"}
    sources = [each for each in master.hydra.runtime.config_sources if each.provider in flags and each.schema == "file"]
    return [
        f"--config-name={master.hydra.job.config_name}",
        *(f"{flags[each.provider]}={each.path}" for each in sources),
    ]


def _kill(job: Running) -> None:
    assert job.process.pid
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(job.process.pid, signal.SIGKILL)
    job.process.kill()  # it may not have had its own session yet
    job.process.join()


def _failure(job: Running) -> RuntimeError:
    if (code := job.process.exitcode or 0) < 0:
        hint = ", perhaps for memory" if code == -signal.SIGKILL else ""
        return RuntimeError(f"Killed by {signal.Signals(-code).name}{hint}. See {job.log}")
    last = job.log.read_text(errors="replace").strip().rpartition("\n")[2]
    return RuntimeError(f"{last.removeprefix('Error: ').rstrip('.')}. See {job.log}")
