from collections.abc import Sequence

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    """Checks every job first, trains equivalent ones once, skips finished ones, and ends in a report."""

    def __init__(self, grids: Sequence[str]) -> None:
        self.grids = list(grids)

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.given = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from rfgabor.sweeps.sweep import run_sweep

        run_sweep(*self.given, self.grids, arguments)
