"""A trained model, or several as an ensemble, opened from run folders alone."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rfgabor.data.augment import to_float
from rfgabor.data.feed import as_tensor
from rfgabor.errors import InputError
from rfgabor.runs import checkpoint
from rfgabor.runs.folder import RunFolder
from rfgabor.runs.hardware import exact_float32
from rfgabor.runs.model import restore
from rfgabor.tasks.base import Outputs, Task
from rfgabor.tasks.classification import ClassificationTask
from rfgabor.tasks.mil import MILTask
from rfgabor.tasks.segmentation import SegmentationTask

Files = str | Path | Iterable[str | Path]
log = logging.getLogger(__name__)


class Trained(nn.Module):
    """Maps images (B, C, H, W) from 0 to 1 to probabilities. If it learned from bags, the batch is one bag."""

    def __init__(self, runs: Sequence[Path], trust: bool = False) -> None:
        super().__init__()
        self.tasks: list[Any] = []
        for path in [member for run in runs for member in members(run)]:
            content = checkpoint.load(path)
            task, _, spec = restore(content, path, trust)
            if not self.tasks:
                self.spec, self.thresholds = spec, content.get("thresholds")
            elif type(task) is not type(self.task) or (spec.classes, spec.preprocess) != (
                self.classes,
                self.spec.preprocess,
            ):
                raise InputError(f"{path} has another task, other classes or another image size than the first run.")
            else:
                self.thresholds = None  # a threshold belongs to one model
            task.use_channels_last()
            self.tasks.append(task)
        self.members = nn.ModuleList(self.tasks)
        self.eval().requires_grad_(False)

    @property
    def task(self) -> Task:
        return self.tasks[0]

    @property
    def classes(self) -> list[str]:
        return self.spec.classes

    def forward(self, images: Tensor) -> Tensor:
        images = images.to(self.task.device)
        each = [task.bag_probabilities(images) if self.spec.bags else task.probabilities(images) for task in self.tasks]
        return torch.stack(each).mean(0)

    def read(self, files: Files) -> Tensor:
        """Files as one batch, sized and scaled as the training images were."""
        images = [self.spec.preprocess.load(file) for file in _paths(files)]
        if len({image.shape for image in images}) != 1:
            raise InputError("A batch takes one or more images of one size. Read images of mixed sizes one at a time.")
        return to_float(as_tensor(np.stack(images)))

    def predict(self, file: Files, eight_views: bool = False) -> NDArray[Any]:
        """The probabilities (classes,) of a file, or of a bag's files; with segmentation, (classes, H, W)."""
        files = _paths(file)
        if len(files) != 1 and not self.spec.bags:
            raise InputError("This model takes one file a sample. Call predict for each, or model(model.read(files)).")
        if isinstance(self.task, SegmentationTask):
            return self.segment(self.read(files), eight_views)[0].numpy()
        return self.probabilities([self.outputs(self.read(each), eight_views) for each in files], bag=True)[0]

    @torch.no_grad()
    def outputs(self, images: Tensor, views: bool) -> list[Outputs]:
        """A classifier's raw outputs, one for each member."""
        with exact_float32():
            return [task.predict_step({"image": images.to(self.task.device)}, views=views) for task in self.tasks]

    def probabilities(self, batches: Sequence[list[Outputs]], bag: bool = False) -> NDArray[np.float64]:
        """(N, classes) from the `outputs` of some batches, averaged over views and members; one row if a `bag`."""
        each = []
        for task, parts in zip(self.tasks, zip(*batches, strict=True), strict=True):
            assert isinstance(task, ClassificationTask)
            joined = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
            logits = torch.from_numpy(joined["logits"]).double()
            if bag and isinstance(task, MILTask):
                logits = task.pool_files(joined, [len(logits)])
            each.append(task.activate(logits).mean(1))
        return torch.stack(each).mean(0).numpy()

    @torch.no_grad()
    def segment(self, images: Tensor, views: bool) -> Tensor:
        with exact_float32():
            return sum(task.segment(images, views) for task in self.tasks) / len(self.tasks)  # type: ignore[return-value]

    @torch.no_grad()
    def heat_maps(self, images: Tensor) -> Tensor:
        with exact_float32():
            return torch.stack([task.heat_maps(images.to(task.device)) for task in self.tasks]).mean(0).cpu()


def _paths(files: Files) -> list[Path]:
    return [Path(files)] if isinstance(files, str | Path) else list(map(Path, files))


def members(path: Path) -> list[Path]:
    """The checkpoints that `path` stands for: itself, a run's best, or those of a sweep's best setting."""
    if path.is_file():
        return [path]
    if RunFolder(path).record():
        if not RunFolder(path).finished:
            log.warning("%s has not finished: this is its best epoch so far", path)
        return [RunFolder(path).best]
    if not any(path.glob("*/metrics.json")):
        raise InputError(f"run={path} is not a run, nor a sweep with a finished run. Give the folder that train named.")
    from rfgabor.reports.study import best_setting

    setting = best_setting(path)
    runs = [run.folder for run in setting.runs.values()]
    log.info("Using %d run(s) of %s (%s): %s", len(runs), path, setting.label, ", ".join(run.name for run in runs))
    return [RunFolder(run).best for run in runs]
