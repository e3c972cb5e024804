"""Segmentation: binary or multi-class masks, or thin cell edges with soft labels. Trains on crops, scores whole."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from rfgabor.data.augment import to_float
from rfgabor.data.batches import CropBatches
from rfgabor.data.dataset import Dataset
from rfgabor.data.feed import Batch, Feed
from rfgabor.data.manifest import UNLABELLED
from rfgabor.errors import InputError
from rfgabor.metrics.cells import cell_scores
from rfgabor.metrics.classification import defined_mean
from rfgabor.metrics.segmentation import boundary_score, overlap_scores
from rfgabor.ops.dihedral import view
from rfgabor.tasks.base import Outputs, Task, weighted_mean
from rfgabor.tasks.tiles import tiled

EDGE_PEAK = 0.28212  # a blurred diagonal edge's height, so that an edge at any angle reads 1


def soften(edges: Tensor) -> Tensor:
    """Edges (B, H, W) of 0 and 1, blurred with σ = 1: a straight one reads 1, 0.857, 0.191 outwards."""
    bell = (-torch.arange(-4, 5, device=edges.device).square() / 2).exp()
    bell = bell / bell.sum()
    with torch.autocast(edges.device.type, enabled=False):
        blurred = F.conv2d(edges[:, None], bell.view(1, 1, 9, 1), padding=(4, 0))
        blurred = F.conv2d(blurred, bell.view(1, 1, 1, 9), padding=(0, 4))
    return (blurred[:, 0] / EDGE_PEAK).clamp(max=1)


class SegmentationTask(Task):
    """A 1×1 convolution on the backbone's map, enlarged if that is coarser. Unlabelled pixels count nowhere."""

    monitors = ("val/dice", "val/accuracy", "val/loss")

    def __init__(
        self,
        backbone: nn.Module,
        channels: int,
        classes: list[str],
        edges: bool = False,
        crop: int = 240,
        crops_per_image: int = 2,
        tile: int = 1024,
        dice_weight: float = 1.0,
        pixel_size: float | None = None,
    ) -> None:
        super().__init__(backbone, channels, classes, multilabel=False)
        if (
            crop < 16
            or crops_per_image < 1
            or tile < 96
            or dice_weight < 0
            or (pixel_size is not None and pixel_size <= 0)
        ):
            raise InputError(
                "task.crop must be at least 16, task.tile 96, task.crops_per_image 1 and task.dice_weight 0, "
                "and task.pixel_size above 0."
            )
        self.edges, self.crop, self.crops_per_image, self.tile = edges, crop, crops_per_image, tile
        self.dice_weight, self.pixel_size = dice_weight, pixel_size
        self.head = nn.Conv2d(self.width, len(classes), 1)

    def check(self, dataset: Dataset) -> None:
        if dataset.masks is None:
            raise InputError("task=segmentation needs masks, and this data has none. Use task=classification or mil.")

    def batches(self, feed: Feed) -> CropBatches:
        return CropBatches(feed, self.crop, self.crops_per_image)

    def read(self, features: Tensor, images: Tensor) -> Tensor:
        logits = self.head(features)
        return (
            logits if logits.shape[2:] == images.shape[2:] else F.interpolate(logits, images.shape[2:], mode="bilinear")
        )

    def probabilities(self, images: Tensor) -> Tensor:
        return self(images).softmax(1)

    def segment(self, images: Tensor, views: bool = False) -> Tensor:
        """Probabilities of images of any size, on the CPU; with `views`, averaged over the eight."""

        def predict(part: Tensor) -> Tensor:
            part, codes = part.to(self.device), range(8 if views else 1)
            return torch.stack([view(self.probabilities(view(part, code)), code, True) for code in codes]).mean(0)

        return tiled(predict, images, self.tile)

    def truth(self, masks: Tensor) -> Tensor:
        """Masks (B, H, W) as probabilities (B, classes, H, W)."""
        if self.edges:
            edge = soften((masks == 1).float())
            return torch.stack([1 - edge, edge], 1)
        return (masks[:, None] == torch.arange(len(self.classes), device=masks.device)[:, None, None]).float()

    def loss(self, logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        return self._loss(logits.log_softmax(1), self.truth(batch["target"]), batch["target"] != UNLABELLED)

    def _loss(self, log_p: Tensor, truth: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
        loss = weighted_mean(-(truth * log_p).sum(1), inside)
        if self.dice_weight:
            said, true = (x[:, 1:] * inside[:, None] for x in (log_p.exp(), truth))
            dice = (2 * (said * true).sum((0, 2, 3)) + 1) / ((said.square() + true.square()).sum((0, 2, 3)) + 1)
            loss = loss + self.dice_weight * (1 - dice.mean())
        right = log_p.max(1).indices == truth.max(1).indices  # on a CPU, far quicker than argmax along this axis
        return loss, weighted_mean(right.float(), inside)

    def predict_step(self, batch: Batch, *, views: bool = False, final: bool = False) -> dict[str, NDArray[Any]]:
        """The scores of one whole image."""
        images, masks = to_float(batch["image"]), batch["target"].cpu()
        probabilities, truth = self.segment(images), self.truth(masks)
        loss = self._loss(probabilities.clamp(min=1e-30).log(), truth, masks != UNLABELLED)[0]
        said, true, inside = classes_of(probabilities)[0], classes_of(truth)[0], (masks != UNLABELLED)[0].numpy()
        scores = {"loss": float(loss)} | overlap_scores(said, true, inside, self.classes)
        if views:
            averaged = overlap_scores(classes_of(self.segment(images, views=True))[0], true, inside, self.classes)
            scores |= {f"{name}_tta": averaged[name] for name in ("dice", "accuracy")}
        if final:
            scores["boundary"] = boundary_score(said, true, inside, len(self.classes), thin=self.edges)
        if final and self.edges:
            scores |= cell_scores(probabilities[0, 1].numpy(), truth[0, 1].numpy(), inside, self.pixel_size)
        return {name: np.array([value]) for name, value in scores.items()}

    def scores(self, outputs: Outputs, dataset: Dataset, rows: NDArray[np.int64]) -> dict[str, float]:
        """Means over images, so that each counts the same whatever its size."""
        return {name: float(defined_mean(values)) for name, values in outputs.items()}


def classes_of(probabilities: Tensor) -> NDArray[np.uint8]:
    return probabilities.max(1).indices.to(torch.uint8).numpy()
