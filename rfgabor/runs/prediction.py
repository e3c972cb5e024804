"""Folder in, folder out: streams in bounded memory, and one bad file costs only its own row."""

import csv
import itertools
import logging
import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from rfgabor.data.augment import to_float
from rfgabor.data.feed import as_tensor, read_ahead
from rfgabor.data.geometry import Window
from rfgabor.data.images import find_images, image_size
from rfgabor.data.preprocess import Preprocess
from rfgabor.errors import InputError
from rfgabor.files import atomic, escape
from rfgabor.metrics.cells import biomarkers
from rfgabor.reports import overlays
from rfgabor.runs.hardware import device_kind, reuse_memory
from rfgabor.runs.identity import safe_name
from rfgabor.runs.trained import Trained
from rfgabor.settings import PredictSettings
from rfgabor.tasks.classification import ClassificationTask
from rfgabor.tasks.mil import MILTask
from rfgabor.tasks.segmentation import SegmentationTask, classes_of

MARK = ".rfgabor-predictions"  # in an output folder that we may write over
WRITTEN = ("predictions.csv", "masks", "overlays", "heatmaps")
BATCH_PIXELS = {"cpu": 2**17, "cuda": 2**23}  # a CPU is quickest when a batch's maps stay in its cache
LISTED = 5

Record = dict[str, Any]
log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    name: str  # relative to the input
    pixels: NDArray[Any] = np.empty(0)
    window: Window = Window()
    error: str = ""


def predict(settings: PredictSettings) -> None:
    source, output = Path(settings.input).expanduser(), Path(settings.output).expanduser()
    root, names = _inputs(source, output)
    kind = device_kind(settings.accelerator)
    model = Trained(settings.runs, settings.trust).to(kind)
    if kind == "cpu":
        reuse_memory()
        for task in model.tasks:
            task.winograd = True
    size = model.spec.preprocess.size
    batch_size = settings.batch_size or max(BATCH_PIXELS[kind] // math.prod(size), 1) if size else 1
    predictor, failures, rows = Predictor(model, root, output, settings, batch_size), [], 0
    output.mkdir(parents=True, exist_ok=True)
    (output / MARK).touch()
    with atomic(output / "predictions.csv") as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer, header = csv.writer(file), ["id", *predictor.header(), "error"]
        writer.writerow(map(escape, header))
        for record in predictor.records(names):
            writer.writerow(escape(record.get(key)) for key in header)
            rows += 1
            failures += [record["error"]] if "error" in record else []
    log.info("Predicted %d of %d into %s", rows - len(failures), rows, output / "predictions.csv")
    if failures:
        sys.exit(f"Error: {len(failures)} could not be made, as the `error` column says. {' '.join(failures[:LISTED])}")


def _inputs(source: Path, output: Path) -> tuple[Path, list[str]]:
    if not source.exists():
        raise InputError(f"input={source} does not exist. Give an image, or a folder of them.")
    if not (output / MARK).exists() and (taken := [name for name in WRITTEN if (output / name).exists()]):
        raise InputError(f"{output / taken[0]} exists, and predict did not write it. Choose another output.")
    if source.is_file():
        return source.parent, [source.name]
    ours = tuple(f"{(output / name).resolve()}/" for name in WRITTEN)  # the output may lie inside the input
    base = source.resolve()
    names = [
        name
        for file in find_images(source)
        if not f"{base}/{(name := file.relative_to(source).as_posix())}".startswith(ours)
    ]
    if not names:
        raise InputError(f"input={source} holds no PNG, JPEG, TIFF or DICOM files.")
    return source, names


def _load(preprocess: Preprocess, root: Path, name: str) -> Loaded:
    try:
        return Loaded(name, *preprocess.locate(root / name))
    except InputError as error:
        return Loaded(name, error=str(error))


class Predictor:
    def __init__(self, model: Trained, root: Path, output: Path, settings: PredictSettings, batch_size: int) -> None:
        self.model, self.task, self.root, self.output, self.batch_size = model, model.task, root, output, batch_size
        self.views, self.pictures = settings.eight_views, settings.pictures
        # Thresholds were chosen on single views.
        self.thresholds = None if self.views else model.thresholds

    def header(self) -> list[str]:
        if isinstance(self.task, SegmentationTask):
            shares = [f"share_{name}" for name in self.model.classes[1:]]
            return ["mask", *shares, *(("cells", "density", "cv", "hex") if self.task.edges else ())]
        return list(self._columns(np.zeros((1, len(self.model.classes)))))

    def records(self, names: list[str]) -> Iterator[Record]:
        """A record a file; or, for a model that learned from bags, a folder."""
        self.names = set(names)
        with tqdm(total=len(names), unit="file", leave=False, disable=None) as self.bar:
            if isinstance(self.task, SegmentationTask):
                for item in itertools.chain.from_iterable(self._batches(names)):
                    yield {"id": item.name} | ({"error": item.error} if item.error else self._segment(item))
            elif self.model.spec.bags:
                for bag, files in itertools.groupby(sorted(names, key=self._bag), self._bag):
                    yield {"id": bag} | self._classify_bag(list(files))
            else:
                for batch in self._batches(names):
                    yield from self._classify(batch)

    def _bag(self, name: str) -> str:
        return name.rpartition("/")[0] or self.root.resolve().name

    def _batches(self, names: list[str]) -> Iterable[list[Loaded]]:
        def load(start: int) -> list[Loaded]:
            return [
                _load(self.model.spec.preprocess, self.root, name) for name in names[start : start + self.batch_size]
            ]

        for batch in read_ahead(load, range(0, len(names), self.batch_size), self.task.device, ahead=2):
            yield batch
            self.bar.update(len(batch))

    def _outputs(self, batch: list[Loaded]) -> Any:
        images = to_float(as_tensor(np.stack([item.pixels for item in batch])))
        if self.pictures and isinstance(self.task, MILTask):
            for item, heat in zip(batch, self.model.heat_maps(images).numpy(), strict=True):
                self._draw_heat(item, heat)
        return self.model.outputs(images, self.views)

    def _classify(self, batch: list[Loaded]) -> Iterator[Record]:
        good = [item for item in batch if not item.error]
        columns = self._columns(self.model.probabilities([self._outputs(good)])) if good else {}
        rows = zip(*columns.values(), strict=True)
        for item in batch:
            yield {"id": item.name} | (
                {"error": item.error} if item.error else dict(zip(columns, next(rows), strict=True))
            )

    def _classify_bag(self, names: list[str]) -> Record:
        """No answer from part of a bag: the file that is missing may be the one with the lesion."""
        outputs, errors = [], []
        for batch in self._batches(names):
            errors += [item.error for item in batch if item.error]
            outputs += [] if errors else [self._outputs(batch)]
        if errors:
            return {"error": errors[0]}
        return {name: cells[0] for name, cells in self._columns(self.model.probabilities(outputs, bag=True)).items()}

    def _columns(self, probabilities: NDArray[np.float64]) -> dict[str, list[Any]]:
        assert isinstance(self.task, ClassificationTask)
        columns = self.task.columns(probabilities)
        for name, cut in zip(self.model.classes[::-1], (self.thresholds or [])[::-1], strict=False):
            if not math.isnan(cut):
                columns[f"called_{name}"] = [int(p >= cut) for p in columns[f"p_{name}"]]
        return columns

    def _segment(self, item: Loaded) -> Record:
        assert isinstance(self.task, SegmentationTask)
        images, classes = to_float(as_tensor(item.pixels[None])), self.model.classes
        probabilities = self.model.segment(images, self.views)
        mask = classes_of(probabilities)[0]
        if self.pictures:
            self._save("overlays", item.name, overlays.with_mask(images[0].permute(1, 2, 0).numpy(), mask))
        record: Record = {}
        if self.task.edges:
            record |= biomarkers(probabilities[0, 1].numpy(), np.ones(mask.shape, bool), self.task.pixel_size)
        if self.model.spec.preprocess.size:
            mask = item.window.restore(mask, image_size(self.root / item.name))
        shares = np.bincount(mask.ravel(), minlength=len(classes)) / mask.size
        record |= {f"share_{name}": float(share) for name, share in zip(classes[1:], shares[1:], strict=True)}
        return record | {"mask": self._save("masks", item.name, mask * np.uint8(255 if len(classes) == 2 else 1))}

    def _draw_heat(self, item: Loaded, heat: NDArray[np.float32]) -> None:
        """Over the image as the model saw it, for the label that is hottest."""
        label = int(heat.max((1, 2)).argmax())
        name = self.model.classes[len(self.model.classes) - len(heat) + label]
        folder = "heatmaps" if len(heat) == 1 else f"heatmaps/{safe_name(name)}"
        self._save(folder, item.name, overlays.with_heat(item.pixels.astype(np.float32), heat[label], absolute=True))

    def _save(self, folder: str, name: str, picture: NDArray[Any]) -> str:
        """`a.png` keeps its name and `a.tif` becomes `a.tif.png`, so that no two files meet."""
        keeps = name.endswith(".png") and name.removesuffix(".png") not in self.names
        relative = f"{folder}/{name}" + ("" if keeps else ".png")
        (path := self.output / relative).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture if picture.dtype == np.uint8 else (picture * 255).astype(np.uint8)).save(
            path, compress_level=1
        )
        return relative
