"""Batch norm's statistics, measured anew for the weights as they are ("precise BN").

The running ones lag some ten steps behind, which can halve a score while the weights still move quickly.
"""

from collections.abc import Iterable
from itertools import islice

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from rfgabor.data.feed import Batch
from rfgabor.tasks.base import Task

SHARE, FEWEST, MOST = 8, 6, 32  # an eighth of an epoch's batches, within bounds


@torch.no_grad()
def calibrate(task: Task, batches: Iterable[Batch], steps: int) -> None:
    """From the first of an epoch's `steps` training batches, augmented and regularized as in training."""
    modes = {module: module.training for module in task.modules()}
    momenta = {module: module.momentum for module in modes if isinstance(module, _BatchNorm) and module.training}
    if not momenta:
        return
    for module in modes:  # only single layers train, which passes the compiled backbone and the fused blocks by
        module.training &= module in momenta or next(module.children(), None) is None
    for count, batch in enumerate(islice(batches, min(max(steps // SHARE, FEWEST), MOST)), 1):
        for norm in momenta:
            norm.momentum = 1 / count
        task.training_step(batch)
    for module, training in modes.items():
        module.training = training
    for norm, momentum in momenta.items():
        norm.momentum = momentum
