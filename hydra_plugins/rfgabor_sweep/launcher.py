from collections.abc import Sequence

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class LocalLauncher(Launcher):
    """One machine: a process a job, queued onto its GPUs or cores."""

    def __init__(self, jobs_per_gpu: int, cpu_jobs: int | None) -> None:
        self.jobs_per_gpu, self.cpu_jobs = jobs_per_gpu, cpu_jobs

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.loader, self.config = hydra_context.config_loader, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from rfgabor.sweeps.local import launch

        return launch(self.loader, self.config, job_overrides, self.jobs_per_gpu, self.cpu_jobs)
