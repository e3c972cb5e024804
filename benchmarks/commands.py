"""Running a command as a user would, and synthetic files in the real datasets' formats for it to read."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from PIL import Image

# A child's peak memory starts from its parent's, so a small process stands between.
_PEAK = (
    "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run(scratch: Path, *arguments: object) -> Cost:
    """Python with `arguments`, in `scratch`, with a cache of its own."""
    environment = os.environ | {"RFGABOR_CACHE": str(scratch / "cache"), "PYTHONPATH": str(Path(__file__).parents[1])}
    start = time.perf_counter()
    line = [sys.executable, "-c", _PEAK, sys.executable, *map(str, arguments)]
    done = subprocess.run(line, cwd=scratch, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    output, _, peak = done.stdout.rstrip().rpartition("\n")
    return Cost(time.perf_counter() - start, int(peak) / (1e6 if sys.platform == "darwin" else 1e3), output)


def train(scratch: Path, folder: Path, *overrides: str) -> Cost:
    """Two epochs. A kernel that fails its self-test is an error, so that it is not timed as if it ran."""
    line = *overrides, "trainer.max_epochs=2", "logger=none", f"hydra.run.dir={folder}"
    return run(scratch, "-W", "error:rfgabor.ops", "-m", "rfgabor.train", *line)


def last_epoch(scratch: Path, *overrides: str) -> tuple[float, float]:
    """The milliseconds an image in the second epoch of a run, and the run's peak megabytes."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    cost = train(scratch, folder, *overrides)
    with (folder / "history.csv").open() as file:
        return 1e3 / float(list(csv.DictReader(file))[-1]["images_per_second"]), cost.megabytes


def write_pcam(root: Path, train: int, held_out: int) -> None:
    """Noise in PCam's files."""
    random = np.random.default_rng(0)
    root.mkdir(parents=True)
    for split, count in (("train", train), ("valid", held_out), ("test", held_out)):
        with h5py.File(root / f"camelyonpatch_level_2_split_{split}_x.h5", "w") as file:
            pixels = file.create_dataset("x", (count, 96, 96, 3), np.uint8)
            for start in range(0, count, 1024):
                shape = (min(1024, count - start), 96, 96, 3)
                pixels[start : start + 1024] = np.frombuffer(random.bytes(int(np.prod(shape))), np.uint8).reshape(shape)
        with h5py.File(root / f"camelyonpatch_level_2_split_{split}_y.h5", "w") as file:
            file["y"] = (np.arange(count) % 2).astype(np.uint8).reshape(-1, 1, 1, 1)


def write_images(folder: Path, count: int, shape: tuple[int, ...], seed: int = 0, suffix: str = ".png") -> None:
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    for number in range(count):
        Image.fromarray(random.integers(256, size=shape, dtype=np.uint8)).save(folder / f"{seed}_{number}{suffix}")
