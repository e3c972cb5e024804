"""The papers' experiments through the command line, beside a usual Lightning script: the second epoch of each."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.commands import last_epoch, run, write_images, write_pcam
from benchmarks.rows import Row

GPU = torch.cuda.is_available()


def _rows(job: str, scratch: Path, name: str, *overrides: str) -> Iterator[Row]:
    line = *overrides, f"data.root={name}", "task.eight_views=false", "task.variants=[]"
    usual, peer = run(scratch, "-m", "benchmarks.usual", name, name), "usual Lightning script"
    theirs, (cost, megabytes) = 1e3 / float(usual.output.split()[-1]), last_epoch(scratch, *line)
    yield Row(job, cost, theirs, "ms an image", peer)
    yield Row(f"{job}, peak host memory", megabytes, usual.megabytes, "MB", peer)
    if GPU and name in ("unet", "inbreast"):  # `stock` fuses DenseNet
        yield Row(f"{job}, fused", last_epoch(scratch, *line, "trainer.fused=true")[0], theirs, "ms an image", peer)


def _write_cells(root: Path, count: int) -> None:
    for seed, (split, images) in enumerate((("train", count), ("test", 1))):
        write_images(root / split / "images", images, (528, 240), seed)
        (masks := root / split / "masks").mkdir()
        for image in (root / split / "images").iterdir():
            Image.fromarray((np.indices((528, 240)) % 20 == 0).any(0)).save(masks / image.name)


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        write_pcam(scratch / "pcam", 6400 if GPU else 384, 16)
        yield from _rows("PCam, DenseNet-121, batch 128", scratch, "pcam", "+experiment=pcam_rotaflip")

        for name, title, count in (("unet", "U-net", 200 if GPU else 8), ("denseunet", "DenseUnet", 20 if GPU else 4)):
            _write_cells(scratch / name, count)
            yield from _rows(f"endothelium, {title}, batch 4", scratch, name, f"+experiment=endothelium_{name}")

        for seed, part in enumerate(f"{split}/{label}" for split in ("train", "val", "test") for label in "01"):
            write_images(scratch / "inbreast" / part, (128 if GPU else 16) if seed < 2 else 2, (224, 224), seed)
        line = "+experiment=inbreast_dgfn", "data=folder", "data.batch_size=16"
        yield from _rows("INbreast, DGFN, batch 16", scratch, "inbreast", *line)
