"""What Hydra's submitit launcher leaves open: jobs that the cluster kills, and jobs that outlive the command."""

import getpass
import logging
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, read_write

from rfgabor.errors import InputError
from rfgabor.settings import TrainerSettings

POLL = 10  # seconds between questions to the scheduler

log = logging.getLogger(__name__)


def prepare_request(request: DictConfig, trainers: Sequence[TrainerSettings]) -> None:
    """The jobs are one array, so one request has to fit them all."""
    if not shutil.which("sbatch"):
        raise InputError("hydra/launcher=slurm needs sbatch. Run this on the cluster's login node, or leave it out.")
    if {(each.num_nodes, each.devices) for each in trainers} != {(request.nodes, request.tasks_per_node)}:
        raise InputError(
            "On SLURM a sweep has one trainer.devices and one trainer.num_nodes, and the launcher's tasks_per_node "
            "and nodes follow them. Give each size a command of its own."
        )
    if all(each.accelerator == "cpu" for each in trainers):
        with read_write(request):
            request.gpus_per_node = None


def await_earlier(folder: Path) -> None:
    """Wait for the jobs of a command that was stopped, so that no run is submitted twice."""
    if queued := _queued(folder):
        log.info("Waiting for %d job(s) of an earlier command. `%s` stops them.", len(queued), _scancel(queued))
        _wait(folder)


def launch(launcher: Launcher, commands: Sequence[Sequence[str]], folder: Path) -> list[JobReturn]:
    from submitit.core.utils import FailedJobError, UncompletedJobError

    earlier = _submitted(folder)
    log.info("Submitting %d job(s), which go on if this command stops. Logs: %s", len(commands), folder / ".submitit")
    try:
        launcher.launch(commands, initial_job_idx=0)
    except (FailedJobError, UncompletedJobError) as error:  # it gives up at the first job that the cluster kills
        if _submitted(folder) == earlier:
            raise InputError(
                f"The cluster refused the jobs ({error}). Set what it needs, such as hydra.launcher.partition, "
                "account or timeout_min; or trainer.accelerator=cpu where it has no GPUs."
            ) from None
    except KeyboardInterrupt:
        if jobs := _submitted(folder) - earlier:
            log.info("The jobs go on. `%s` stops them.", _scancel(jobs))
        raise
    _wait(folder)  # for the others, and for any that returned an error while it was being requeued
    in_order = sorted(_submitted(folder) - earlier, key=lambda job: int(job.rpartition("_")[2]))
    return [_outcome(folder, job) for job in in_order]


def _submitted(folder: Path) -> set[str]:
    return {path.parent.name for path in folder.glob(".submitit/*/*_submitted.pkl")}


def _queued(folder: Path) -> set[str]:
    command = ["squeue", "--noheader", "--array", "--all", "--format=%i", f"--user={getpass.getuser()}"]
    while jobs := _submitted(folder):
        answer = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if not answer.returncode:
            return jobs.intersection(answer.stdout.split())
        time.sleep(POLL)  # a scheduler that does not answer says nothing of the jobs
    return set()


def _wait(folder: Path) -> None:
    while _queued(folder):
        time.sleep(POLL)


def _scancel(jobs: set[str]) -> str:
    return " ".join(["scancel", *sorted({job.partition("_")[0] for job in jobs})])


def _outcome(folder: Path, job: str) -> JobReturn:
    """What the job's first task returned, or else where to read why it returned nothing."""
    from submitit.core.utils import JobPaths, pickle_load

    paths = JobPaths(folder / ".submitit" / "%j", job)
    if paths.result_pickle.exists():
        status, returned = pickle_load(paths.result_pickle)
        if status == "success":
            return returned
    failed = JobReturn(status=JobStatus.FAILED)
    failed.return_value = RuntimeError(f"SLURM job {job} was cancelled or killed. See {paths.stdout}")
    return failed
