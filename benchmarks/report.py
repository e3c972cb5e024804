"""The report's time over 1,000 synthetic runs, and its memory over runs with PCam's 65,536 predictions."""

import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from benchmarks.report_runs import regularized, write_run
from benchmarks.rows import Row, show

# A child's peak memory starts from its parent's, so a small process stands between.
_PEAK = (
    "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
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
    peak = subprocess.check_output([sys.executable, "-c", _PEAK, sys.executable, *arguments]).split()[-1]
    return time.perf_counter() - start, int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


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
