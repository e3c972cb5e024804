"""A sweep's own costs: from one small job's end to the next one's training, and rerunning a finished sweep."""

import json
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from benchmarks.commands import run
from benchmarks.rows import Row
from rfgabor.runs.identity import Identity

SMALL = "-m", "rfgabor.train", "-m", "data.samples=60", "trainer.max_epochs=1", "hydra.sweep.dir=sweep"
ALLOWED = "the time allowed"


def _began(folder: Path) -> float:
    """When the run logged its device, the last thing before Lightning's loop."""
    line = next(line for line in (folder / "train.log").read_text().splitlines() if "Device:" in line)
    return datetime.strptime(line[:23], "%Y-%m-%d %H:%M:%S,%f").timestamp()


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run(scratch, *SMALL, "seed=0,1,2,3", "hydra.launcher.cpu_jobs=1", "trainer.accelerator=cpu")
        runs = sorted((path.parent for path in scratch.glob("sweep/*/metrics.json")), key=_began)
        gaps = [_began(b) - (a / "metrics.json").stat().st_mtime for a, b in pairwise(runs)]
        yield Row("sweep, one job's end to the next one's training", statistics.median(gaps), 10, "s", ALLOWED)

        record = json.loads((runs[0] / "run.json").read_text())
        for seed in range(4, 100):  # copies stand for the other finished runs
            twin = Identity(record["settings"] | {"seed": seed}, record["data"], record["code"])
            folder = shutil.copytree(runs[0], scratch / "sweep" / twin.name)
            (folder / "run.json").write_text(json.dumps(record | {"settings": twin.settings, "axes": twin.axes}))
        again = run(scratch, *SMALL, "seed=range(100)")
        if "100 of them finished" not in again.output:
            raise AssertionError(again.output)
        yield Row("sweep, rerunning 100 finished jobs, with the report", again.seconds, 10, "s", ALLOWED)
        yield Row("train --help", run(scratch, "-m", "rfgabor.train", "--help").seconds, 2, "s", ALLOWED)
