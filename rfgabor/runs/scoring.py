"""Running a task over a split: every image exactly once, in the same batches on any number of processes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from tqdm import tqdm

from rfgabor.data.batches import ImageBatches
from rfgabor.data.feed import Batch
from rfgabor.tasks.base import Outputs, Task

GPU_BATCH_FACTOR = 4  # without gradients there is room, and a GPU is bound by its number of launches


def rank_and_ranks() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


@dataclass(frozen=True)
class Scorer:
    task: Task
    batches: ImageBatches
    batch_size: int
    progress_bar: bool = False

    def outputs(
        self, rows: NDArray[np.int64], change: Callable[[Batch], Batch] = lambda batch: batch, **options: bool
    ) -> Outputs:
        """`predict_step` over the samples `rows`. Under DDP all ranks must call it, and each gets the whole."""
        (rank, ranks), task, feed = rank_and_ranks(), self.task, self.batches.feed
        size = self.batch_size * (GPU_BATCH_FACTOR if feed.device.type == "cuda" else 1)
        keys = self.batches.scoring_keys(rows, size)
        mine, was_training = keys[rank::ranks], task.training
        hidden = None if self.progress_bar and not rank else True
        shown = tqdm(feed.batches(self.batches.scoring_batch, mine), "scoring", len(mine), leave=False, disable=hidden)
        task.eval()
        with torch.no_grad():
            parts: list[Any] = [task.predict_step(change(batch), **options) for batch in shown]
        task.train(was_training)
        if ranks > 1:
            shares: list[Any] = [None] * ranks
            dist.all_gather_object(shares, parts)
            parts = [shares[number % ranks][number // ranks] for number in range(len(keys))]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
