"""PCam with Rotaflip through the command line, beside the best recipe from stock parts, which has no Rotaflip.

Both sides start with empty compiler caches. Ready means from the process's start until steps run at full speed.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch

from benchmarks.commands import train, write_pcam
from benchmarks.rows import Row

GPU = torch.cuda.is_available()
FULL_STEPS = 2048  # in an epoch of all PCam
# Forward passes for each training image of a full run: validation, in eight views for the last 10 of 300 epochs; 32
# batches for batch norm; and at the end, validation and test in eight views.
SCORED = (32_768 * (1 + 7 * 10 / 300) + 32 * 128 + 65_536 * 8 / 300) / 262_144


class Speed(NamedTuple):
    images_per_second: float
    ready: float  # seconds
    overall: float = 0  # images a second, with scoring and checkpoints in a full run's proportions


def _empty_caches(scratch: Path) -> AbstractContextManager[object]:
    names = "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"
    return patch.dict(os.environ, {name: tempfile.mkdtemp(dir=scratch) for name in names})


def _stock(scratch: Path, batch_size: int, meanwhile: Callable[[], object]) -> Speed:
    line, start = [sys.executable, "-m", "benchmarks.recipe", str(batch_size)], time.time()
    with _empty_caches(scratch):
        process = subprocess.Popen(
            line, cwd=Path(__file__).parents[1], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
    with process:
        meanwhile()
        output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"benchmarks.recipe failed. {output}")
    ready, speed = map(float, output.split()[-2:])
    return Speed(speed, ready - start)


def _ours(scratch: Path, steps: int, batch_size: int, fused: bool) -> Speed:
    folder, start, samples = Path(tempfile.mkdtemp(dir=scratch)) / "run", time.time(), steps * batch_size
    line = "+experiment=pcam_rotaflip", "data.root=pcam", "task.eight_views=false", "trainer.calibrate=false"
    with _empty_caches(scratch):
        train(scratch, folder, *line, f"data.batch_size={batch_size}", f"trainer.fused={fused}")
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
    meanwhile: Callable[[], object] = lambda: None, steps: int = 100 if GPU else 4, batch_size: int = 128
) -> Iterator[Row]:
    """`meanwhile` runs while the stock recipe compiles, which takes minutes, and ends before any step is timed."""
    peer = "torchvision, compiled, one CUDA graph" if GPU else "torchvision, a bare channels-last loop"
    with tempfile.TemporaryDirectory() as name:
        scratch, samples = Path(name), steps * batch_size
        stock = _stock(scratch, batch_size, meanwhile)
        write_pcam(scratch / "pcam", samples, round(SCORED * samples))
        for fused in (False, True) if GPU else (False,):
            ours = _ours(scratch, steps, batch_size, fused)
            job, cost = f"PCam, DenseNet-121, batch {batch_size}" + ", fused" * fused, 1e3 / ours.images_per_second
            yield Row(job, cost, 1e3 / stock.images_per_second, "ms an image", peer)
            yield Row(f"{job}, with scoring and saving", 1e3 / ours.overall, cost, "ms an image", "its steps alone")
            if GPU:
                yield Row(f"{job}, until ready to train", ours.ready, stock.ready, "s", peer)
