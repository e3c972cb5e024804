"""PCam with Rotaflip through the command line, beside the best recipe from stock parts, which has no Rotaflip.

Ready means from the process's start, with empty compiler caches, until steps run at full speed.
"""

import csv
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch

from benchmarks.commands import run, train, write_pcam
from benchmarks.rows import Row

GPU = torch.cuda.is_available()
READY = 30  # seconds
# A run this short is not compiled unless it asks; a full one is.
OURS = {
    "": [],
    ", fused": ["trainer.fused=true"],
    ", compiled": ["trainer.compile=true"],
    ", fused and compiled": ["trainer.fused=true", "trainer.compile=true"],
}
FULL_STEPS = 2048  # in an epoch of all PCam
# Forward passes for each training image of a full run: validation, in eight views for the last 10 of 300 epochs; 32
# batches for batch norm; and at the end, validation and test in eight views.
SCORED = (32_768 * (1 + 7 * 10 / 300) + 32 * 128 + 65_536 * 8 / 300) / 262_144


class Speed(NamedTuple):
    images_per_second: float
    ready: float  # seconds
    overall: float  # images a second, with scoring and checkpoints in a full run's proportions


def _empty_caches(scratch: Path) -> AbstractContextManager[object]:
    names = "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"
    return patch.dict(os.environ, {name: tempfile.mkdtemp(dir=scratch) for name in names})


def _stock(scratch: Path, batch_size: int, meanwhile: Callable[[], object] | None) -> float:
    """Images a second. A first process fills the compiler's cache, so that cuDNN tunes in a second, on a quiet GPU."""
    line = "-m", "benchmarks.recipe", batch_size
    if meanwhile:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(run, scratch, *line)
            meanwhile()
    return float(run(scratch, *line).output.split()[-1])


def _ours(scratch: Path, steps: int, batch_size: int, *overrides: str) -> Speed:
    folder, start, samples = Path(tempfile.mkdtemp(dir=scratch)) / "run", time.time(), steps * batch_size
    line = "+experiment=pcam_rotaflip", "data.root=pcam", "task.eight_views=false", "trainer.calibrate=false"
    with _empty_caches(scratch):
        train(scratch, folder, *line, f"data.batch_size={batch_size}", *overrides)
    with (folder / "history.csv").open() as file:
        (cold, first), (warm, second) = (
            (float(row["images_per_second"]), float(row["seconds"])) for row in csv.DictReader(file)
        )
    logged = [each[:23] for each in (folder / "train.log").read_text().splitlines() if "train/loss" in each]
    ends = [datetime.strptime(each, "%Y-%m-%d %H:%M:%S,%f").timestamp() for each in logged[:2]]
    saving = ends[1] - ends[0] - second
    ready = ends[0] - first - start + samples / cold - samples / warm
    return Speed(warm, ready, samples / (second + saving * steps / FULL_STEPS))


def measure(
    meanwhile: Callable[[], object] | None = None, steps: int = 100 if GPU else 4, batch_size: int = 128
) -> Iterator[Row]:
    """`meanwhile` runs while the stock recipe compiles, which takes minutes. With it, we compile nothing."""
    peer = "torchvision, compiled, one CUDA graph" if GPU else "torchvision, a bare channels-last loop"
    with tempfile.TemporaryDirectory() as name:
        scratch, samples = Path(name), steps * batch_size
        stock = _stock(scratch, batch_size, meanwhile)
        write_pcam(scratch / "pcam", samples, round(SCORED * samples))
        for variant in list(OURS)[: 1 if not GPU else 2 if meanwhile else None]:
            ours = _ours(scratch, steps, batch_size, *OURS[variant])
            job, cost = f"PCam, DenseNet-121, batch {batch_size}{variant}", 1e3 / ours.images_per_second
            yield Row(job, cost, 1e3 / stock, "ms an image", peer)
            yield Row(f"{job}, with scoring and saving", 1e3 / ours.overall, cost, "ms an image", "its steps alone")
            if GPU:
                yield Row(f"{job}, until ready to train", ours.ready, READY, "s", "our target")
