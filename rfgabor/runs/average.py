"""A moving average of the weights, which is scored in their place."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor

from rfgabor.tasks.base import Task


class WeightAverage:
    def __init__(self, task: Task, steps: float, state: Mapping[str, Tensor] | None) -> None:
        self.source, self.task, self.steps = task, copy.deepcopy(task), max(steps, 1)
        self.pairs: list[list[Tensor]] = []
        if state:
            self.task.load_state_dict(state)

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Batch norm's statistics are averaged too. Early on the window is short, so that the start is forgotten."""
        if not self.pairs:  # only now have the weights reached their device and their flat buffers
            models = self.task.to(self.source.device), self.source
            self.pairs = [
                [value for value in each.state_dict().values() if value.is_floating_point()] for each in models
            ]
        torch._foreach_lerp_(self.pairs[0], self.pairs[1], max(1 / self.steps, 5 / (step + 5)))
