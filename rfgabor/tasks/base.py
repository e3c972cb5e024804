"""What all tasks share: normalization, augmentation, a float32 head, and the shape of a step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pytorch_lightning as pl
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rfgabor.data.augment import Augment, to_float
from rfgabor.data.batches import ImageBatches
from rfgabor.data.dataset import Dataset
from rfgabor.data.feed import Batch, Feed
from rfgabor.errors import InputError
from rfgabor.ops.kernels import fusing
from rfgabor.ops.winograd import WinogradMode

Outputs = Mapping[str, NDArray[Any]]  # what `predict_step` gave, joined over the batches


class Task(pl.LightningModule, ABC):
    """Calling a task on images (B, C, H, W) from 0 to 1 gives its logits."""

    monitors: ClassVar[tuple[str, ...]]  # validation scores that may pick the best epoch, the default first
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module, channels: int, classes: list[str], multilabel: bool) -> None:
        super().__init__()
        self.backbone, self.classes, self.multilabel = backbone, classes, multilabel
        self.width: int = backbone.out_channels  # type: ignore[assignment]
        self.augment, self.summary = Augment(), ""
        self.memory_format, self.winograd, self.fused = torch.contiguous_format, False, False
        self.make_optimizer: Callable[[nn.Module], torch.optim.Optimizer] = lambda task: torch.optim.AdamW(
            task.parameters()
        )
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("std", torch.ones(channels, 1, 1))

    @property
    def device(self) -> torch.device:
        """Lightning's own record goes stale when a plain module that holds the task is moved."""
        return self.mean.device

    @property
    def trainable(self) -> int:
        """The number of parameters that learn."""
        return sum(parameter.numel() for parameter in self.parameters() if parameter.requires_grad)

    def forward(self, images: Tensor) -> Tensor:
        # Scoring passes a compiled backbone by: each of its shapes and precisions would compile again, for minutes.
        backbone = self.backbone if self.training else self.backbone.forward
        with WinogradMode() if self.winograd else nullcontext(), fusing() if self.fused else nullcontext():
            features = backbone(((images - self.mean) / self.std).contiguous(memory_format=self.memory_format))
        with torch.autocast(images.device.type, enabled=False):  # bf16 logits would tie
            return self.read(features.to(self.mean.dtype), images)

    def training_step(self, batch: Batch, batch_idx: int = 0) -> dict[str, Tensor]:
        """`loss` and `accuracy`, with static shapes and no wait for the device, so that a CUDA graph can hold it."""
        masks = batch["target"] if batch["target"].ndim == 3 else None
        images, masks = self.augment(to_float(batch["image"]), batch["draws"], masks)
        logits = self(images)
        loss, accuracy = self.loss(logits, batch if masks is None else batch | {"target": masks})
        return {"loss": loss, "accuracy": accuracy.detach()}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.make_optimizer(self)

    def use_channels_last(self) -> None:
        self.memory_format = torch.channels_last
        self.backbone.to(memory_format=torch.channels_last)
        # In this layout a CPU's gradient of a narrow, strided 1×1 convolution overruns memory (oneDNN issue 6035).
        # Thinning its input first is the same sum.
        for layer in self.backbone.modules():
            pointwise = type(layer) is nn.Conv2d and (layer.kernel_size, layer.padding) == ((1, 1), (0, 0))
            if pointwise and layer.stride != (1, 1) and layer.weight.shape[1] < 16:  # type: ignore[index]
                layer.register_forward_pre_hook(partial(_thin, layer.stride))
                layer.stride = (1, 1)  # type: ignore[assignment]

    def check(self, dataset: Dataset) -> None:
        """Refuse data that is for another task."""
        if dataset.masks is not None:
            raise InputError("This data has masks. Add task=segmentation.")
        if dataset.bags is not None:
            raise InputError("This data has bags of several files. Add task=mil.")

    def adapt(self, dataset: Dataset) -> None:
        """Take what the task needs to know from the training part, before the first step."""

    def batches(self, feed: Feed) -> ImageBatches:
        return ImageBatches(feed)

    @abstractmethod
    def read(self, features: Tensor, images: Tensor) -> Tensor:
        """The head: logits from the backbone's feature map."""

    @abstractmethod
    def loss(self, logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean loss and accuracy of a training batch."""

    @abstractmethod
    def probabilities(self, images: Tensor) -> Tensor:
        """(B, classes), or (B, classes, H, W) for segmentation. This is what is exported."""

    @abstractmethod
    def predict_step(self, batch: Batch, *, views: bool = False, final: bool = False) -> dict[str, NDArray[Any]]:
        """A row an image. `views` adds the eight views, and `final` the measures that are too slow for each epoch."""

    @abstractmethod
    def scores(self, outputs: Outputs, dataset: Dataset, rows: NDArray[np.int64]) -> dict[str, float]:
        """The scores of the samples `rows`, from the outputs of their images."""


def _thin(stride: Any, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][:, :, :: stride[0], :: stride[1]]


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """0 where nothing has weight, as in a crop outside the labelled region."""
    return (values * weights).sum() / weights.expand_as(values).sum().clamp(min=1)
