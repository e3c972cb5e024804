"""`predict` on small files beside a plain loop over the same model, start-up included, and at a tenth of the size."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import run, write_images
from benchmarks.rows import Row

LOOP = """
import csv, pathlib, numpy, rfgabor, torch
from PIL import Image
device = "cuda" if torch.cuda.is_available() else "cpu"
model = rfgabor.load("run", device)
with open("loop.csv", "w") as file, torch.no_grad():
    for path in sorted(pathlib.Path("10000").iterdir()):
        image = torch.from_numpy(numpy.array(Image.open(path))).to(device).permute(2, 0, 1)[None] / 255
        csv.writer(file).writerow([path.name, *model(image)[0].tolist()])
"""


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        scratch, costs = Path(name), {}
        run(
            scratch,
            "-m",
            "rfgabor.train",
            "data.samples=100",
            "trainer.max_epochs=1",
            "logger=none",
            "hydra.run.dir=run",
        )
        for count in (1000, 10_000):
            write_images(scratch / str(count), count, (32, 32, 3))
            costs[count] = run(scratch, "-m", "rfgabor.predict", "run=run", f"input={count}", f"output=out{count}")
        job, tenth = "predict, 10,000 files of 32×32, densenet_small", costs[1000]
        yield Row(job, costs[10_000].seconds, run(scratch, "-c", LOOP).seconds, "s", "a plain loop")
        yield Row(f"{job}, peak memory", costs[10_000].megabytes, tenth.megabytes, "MB", "ours on 1,000 files")
