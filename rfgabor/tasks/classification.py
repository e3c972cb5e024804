"""Binary, multi-class and multi-label classification."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from rfgabor.data.augment import to_float
from rfgabor.data.dataset import Dataset
from rfgabor.data.feed import Batch
from rfgabor.errors import InputError
from rfgabor.metrics.classification import classification_scores, view_scores
from rfgabor.ops.dihedral import view, view_count
from rfgabor.tasks.base import Outputs, Task, weighted_mean


class ClassificationTask(Task):
    """A global average and a linear layer. A missing label (NaN) counts in neither loss nor scores."""

    monitors = ("val/auroc", "val/auprc", "val/accuracy", "val/loss")

    def __init__(
        self, backbone: nn.Module, channels: int, classes: list[str], multilabel: bool = False, centre: float = 1.0
    ) -> None:
        """`centre` is the share of each side of the feature map that is averaged."""
        super().__init__(backbone, channels, classes, multilabel)
        if not 0 < centre <= 1:
            raise InputError(f"task.centre={centre}: use a share above 0, up to 1.")
        self.centre = centre
        self.head = nn.Linear(self.width, self.logit_count())

    def logit_count(self) -> int:
        return len(self.classes)

    def read(self, features: Tensor, images: Tensor) -> Tensor:
        height, width = features.shape[2:]
        top, left = (min(round(int(side) * (1 - self.centre) / 2), (side - 1) // 2) for side in (height, width))
        return self.head(features[:, :, top : height - top, left : width - left].mean((2, 3)))

    def activate(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.multilabel else logits.softmax(-1)

    def probabilities(self, images: Tensor) -> Tensor:
        return self.activate(self(images))

    def sample_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """The mean loss of samples' logits (B, L)."""
        if not self.multilabel:
            return F.cross_entropy(logits, target)
        each = F.binary_cross_entropy_with_logits(logits, target.nan_to_num().to(logits.dtype), reduction="none")
        return weighted_mean(each, ~target.isnan())

    def accuracy(self, logits: Tensor, target: Tensor) -> Tensor:
        if self.multilabel:
            return weighted_mean(((logits > 0) == target).float(), ~target.isnan())
        return (self.activate(logits).argmax(1) == target).float().mean()

    def loss(self, logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.sample_loss(logits, batch["target"]), self.accuracy(logits, batch["target"])

    def image_outputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"logits": self(images)}

    def predict_step(self, batch: Batch, *, views: bool = False, final: bool = False) -> dict[str, NDArray[Any]]:
        """Each output is (B, views, ...), the image as it is coming first."""
        images = to_float(batch["image"]) if batch["image"].dtype != torch.float32 else batch["image"]
        each = [self.image_outputs(view(images, code)) for code in range(view_count(images) if views else 1)]
        return {key: torch.stack([outputs[key] for outputs in each], 1).cpu().numpy() for key in each[0]}

    def sample_logits(self, outputs: Outputs, dataset: Dataset, rows: NDArray[np.int64]) -> Tensor:
        """(N, views, L) in float64, where the probabilities of large logits still differ."""
        return torch.from_numpy(outputs["logits"]).double()

    def sample_probabilities(self, outputs: Outputs, dataset: Dataset, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """(views, N, classes)."""
        return self.activate(self.sample_logits(outputs, dataset, rows)).transpose(0, 1).numpy()

    def scores(self, outputs: Outputs, dataset: Dataset, rows: NDArray[np.int64]) -> dict[str, float]:
        assert dataset.labels is not None
        labels, views = dataset.labels[rows], self.sample_probabilities(outputs, dataset, rows)
        logits = self.sample_logits(outputs, dataset, rows)[:, 0]
        loss = self.sample_loss(logits.to(self.device), torch.as_tensor(labels, device=self.device))
        scores = {"loss": float(loss)} | classification_scores(labels, views[0], self.classes)
        return scores | view_scores(labels, views, self.classes) if len(views) > 1 else scores

    def columns(self, probabilities: NDArray[np.float64]) -> dict[str, list[Any]]:
        """Probabilities (N, classes) as the columns of a predictions.csv."""
        shares = {f"p_{name}": column.tolist() for name, column in zip(self.classes, probabilities.T, strict=True)}
        return shares if self.multilabel else {"predicted": [self.classes[n] for n in probabilities.argmax(1)]} | shares
