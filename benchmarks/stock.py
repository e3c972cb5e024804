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

from benchmarks.commands import run, write_pcam
from benchmarks.rows import Row

GPU = torch.cuda.is_available()
# A run this short is not compiled unless it asks.
OURS = {
    "": [],
    ", fused": ["trainer.fused=true"],
    ", fused and compiled": ["trainer.fused=true", "trainer.compile=true"],
}


class Speed(NamedTuple):
    images_per_second: float
    ready: float  # seconds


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


def _ours(scratch: Path, samples: int, *overrides: str) -> Speed:
    folder, start = Path(tempfile.mkdtemp(dir=scratch)) / "run", time.time()
    line = (
        "+experiment=pcam_rotaflip",
        "data.root=pcam",
        "trainer.max_epochs=2",
        "task.eight_views=false",
        "logger=none",
    )
    with _empty_caches(scratch):  # -W: a kernel that fails its self-test must not be timed as if it ran
        run(scratch, "-W", "error:rfgabor.ops", "-m", "rfgabor.train", *line, *overrides, f"hydra.run.dir={folder}")
    with (folder / "history.csv").open() as file:
        first, second = csv.DictReader(file)
    cold, warm = (float(epoch["images_per_second"]) for epoch in (first, second))
    logged = next(each for each in (folder / "train.log").read_text().splitlines() if "epoch 1/" in each)
    began = datetime.strptime(logged[:23], "%Y-%m-%d %H:%M:%S,%f").timestamp() - float(first["seconds"])
    return Speed(warm, began - start + samples / cold - samples / warm)


def measure(
    meanwhile: Callable[[], object] = lambda: None, steps: int = 100 if GPU else 4, batch_size: int = 128
) -> Iterator[Row]:
    """`meanwhile` runs while the stock recipe compiles, which takes minutes, and ends before any step is timed."""
    peer = "torchvision, compiled, one CUDA graph" if GPU else "torchvision, a bare channels-last loop"
    with tempfile.TemporaryDirectory() as name:
        scratch, samples = Path(name), steps * batch_size
        stock = _stock(scratch, batch_size, meanwhile)
        write_pcam(scratch / "pcam", samples, 16)
        for variant in OURS if GPU else [""]:
            ours = _ours(scratch, samples, f"data.batch_size={batch_size}", *OURS[variant])
            job = f"PCam, DenseNet-121, batch {batch_size}{variant}"
            yield Row(job, 1e3 / ours.images_per_second, 1e3 / stock.images_per_second, "ms an image", peer)
            if GPU:
                yield Row(f"{job}, until ready to train", ours.ready, stock.ready, "s", peer)
