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


def _row(job: str, scratch: Path, name: str, *overrides: str) -> Row:
    ours = last_epoch(scratch, *overrides, f"data.root={name}", "task.eight_views=false", "task.variants=[]")
    peer = float(run(scratch, "-m", "benchmarks.usual", name, name).output.split()[-1])
    return Row(job, 1e3 / ours, 1e3 / peer, "ms an image", "usual Lightning script")


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_pcam(scratch / "pcam", 25_600 if GPU else 384, 16)
        yield _row("PCam, DenseNet-121, batch 128", scratch, "pcam", "+experiment=pcam_rotaflip")

        for seed, (split, count) in enumerate((("train", 400 if GPU else 8), ("test", 1))):
            write_images(scratch / "unet" / split / "images", count, (528, 240), seed)
            (masks := scratch / "unet" / split / "masks").mkdir()
            for image in (scratch / "unet" / split / "images").iterdir():
                Image.fromarray((np.indices((528, 240)) % 20 == 0).any(0)).save(masks / image.name)
        yield _row("endothelium, U-net, batch 4", scratch, "unet", "+experiment=endothelium_unet")

        for seed, folder in enumerate(f"{split}/{label}" for split in ("train", "val", "test") for label in "01"):
            write_images(scratch / "inbreast" / folder, (128 if GPU else 16) if seed < 2 else 2, (224, 224), seed)
        yield _row(
            "INbreast, DGFN, batch 16",
            scratch,
            "inbreast",
            "+experiment=inbreast_dgfn",
            "data=folder",
            "data.batch_size=16",
        )
