"""The rest, through the command line: other networks beside our own plain path, packing, and the small commands."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import last_epoch, run, write_images
from benchmarks.rows import Row

SMALL = "data.samples=320 data.batch_size=64 backbone=resnet18_narrow conv.width=stages"
NETWORKS = {
    "ResNet-18, GConv, 32×32": f"{SMALL} conv=gconv",
    "ResNet-18, DConv, both regularizers, 32×32": f"{SMALL} conv=dconv regularizer=both",
    "AlexNet, attention pooling, 224×224": "data=synthetic_mil data.samples=80 data.side=224 data.batch_size=16 "
    "backbone=alexnet task.pooling=attention",
}
LOOP = """
import pathlib, numpy
from PIL import Image
files = sorted(pathlib.Path("files").glob("*/*"))
numpy.save("packed.npy", [numpy.array(Image.open(file).resize((224, 224), Image.BILINEAR)) for file in files])
"""


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for job, line in NETWORKS.items():
            costs = (last_epoch(scratch, *line.split(), f"trainer={path}")[0] for path in ("fast", "plain"))
            yield Row(job, *costs, "ms an image", "ours, `trainer=plain`")

        for label in (0, 1):
            write_images(scratch / "files" / str(label), 1000, (512, 768), label)
        check = "-m", "rfgabor.check", "data=folder", "data.root=files"
        cold, warm, loop = run(scratch, *check), run(scratch, *check), run(scratch, "-c", LOOP)
        yield Row("check and pack 2,000 PNGs of 512×768", cold.seconds, loop.seconds, "s", "a Pillow loop, no checks")
        yield Row("the same again, from the cache", warm.seconds, loop.seconds, "s", "a Pillow loop, no checks")

        start = run(scratch, "-c", "import pytorch_lightning").seconds
        small = "data.samples=100", "trainer.max_epochs=1", "conv=dgconv", "hydra.run.dir=run"
        for command, *line in (("train", *small), ("evaluate", "run=run"), ("export", "run=run", "output=a.onnx")):
            cost = run(scratch, "-m", f"rfgabor.{command}", *line)
            yield Row(f"{command}, a tiny DGConv run, start to end", cost.seconds, start, "s", "importing Lightning")
