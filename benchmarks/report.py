"""The report's time over 1,000 synthetic runs, and its memory over runs with PCam's 65,536 predictions."""

import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.commands import run
from benchmarks.report_runs import regularized, write_run
from benchmarks.rows import Row

_ALL_AT_ONCE = (
    "import sys, pathlib, pandas; "
    "pandas.concat([pandas.read_csv(path) for path in pathlib.Path(sys.argv[1]).glob('*/predictions.csv')])"
)


def _sweep(folder: Path, settings: int, seeds: int, folds: int, rows: int) -> Path:
    for setting, seed, fold in product(range(settings), range(seeds), range(folds)):
        changes = regularized(("dropout", "rotaflip")[setting % 2], (setting + 1) // 2 / 50)
        write_run(folder, changes | {"seed": seed, "data.fold": fold}, rows=rows)
    return folder


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        large = _sweep(scratch / "large", 20, 2, 1, 65_536)
        ours, peer = run(scratch, "-m", "rfgabor.report", large), run(scratch, "-c", _ALL_AT_ONCE, large)
        yield Row("report, 40 runs of 65,536 rows", ours.megabytes, peer.megabytes, "MB", "pandas, only loading them")
        many = run(scratch, "-m", "rfgabor.report", _sweep(scratch / "many", 40, 5, 5, 2000))
        yield Row("report, 1,000 runs of 2,000 rows", many.seconds, 30, "s", "the time allowed")
