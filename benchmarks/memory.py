"""A whole run on files of PCam's full size (9 GB on disk), beside one on a sixteenth of it.

Every training patch is read. On a CPU, the network is cut down to its stem, so that the epoch takes minutes.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.commands import run, write_pcam
from benchmarks.rows import Row

GPU = torch.cuda.is_available()


def measure() -> Iterator[Row]:
    line = ["-m", "rfgabor.train", "+experiment=pcam_rotaflip", "trainer.max_epochs=1", "logger=none"]
    line += [] if GPU else ["backbone.depths=[1]", "backbone.growth=2", "task.eight_views=false", "augment=none"]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_pcam(scratch / "small", 16_384, 2048)
        write_pcam(scratch / "full", 262_144, 32_768)
        small = run(scratch, *line, "data.root=small", "data.resident=false", "hydra.run.dir=small_run")
        for resident in ("auto", "false") if GPU else ("auto",):
            full = run(scratch, *line, "data.root=full", f"data.resident={resident}", f"hydra.run.dir={resident}")
            place = "read from disk" if "read from disk" in full.output else "resident"
            yield Row(
                f"full-size PCam, {place}, peak host memory",
                full.megabytes,
                small.megabytes,
                "MB",
                "ours on a sixteenth",
            )
