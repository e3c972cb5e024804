"""The report's time over 1,000 synthetic runs, and its memory over runs with PCam's 65,536 predictions."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from benchmarks.report_runs import regularized, write_run
from benchmarks.rows import Row, show

_ALL_AT_ONCE = (
    "import sys, pathlib, pandas; "
    "pandas.concat([pandas.read_csv(path) for path in pathlib.Path(sys.argv[1]).glob('*/predictions.csv')])"
)


def _sweep(folder: Path, settings: int, seeds: int, folds: int, rows: int) -> Path:
    for setting, seed, fold in product(range(settings), range(seeds), range(folds)):
        changes = regularized(("dropout", "rotaflip")[setting % 2], (setting + 1) // 2 / 50)
        write_run(folder, changes | {"seed": seed, "data.fold": fold}, rows=rows)
    return folder


def _cost(*arguments: str | Path) -> tuple[float, float]:
    """Seconds, and peak megabytes, of a Python process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        large = _sweep(Path(scratch, "large"), 20, 2, 1, 65_536)
        memory, peer = _cost("-m", "rfgabor.report", large)[1], _cost("-c", _ALL_AT_ONCE, large)[1]
        seconds = _cost("-m", "rfgabor.report", _sweep(Path(scratch, "many"), 40, 5, 5, 2000))[0]
    return [
        Row("report, 1,000 runs of 2,000 rows", seconds, 30, "s", "the time allowed"),
        Row("report, 40 runs of 65,536 rows", memory, peer, "MB", "pandas, only loading them all"),
    ]


if __name__ == "__main__":
    show(measure())
