"""Multi-instance learning (Zhu et al. 2017, arXiv 1705.08550; Ilse et al. 2018, arXiv 1802.04712).

Each position of the last feature map is an instance. A bag is an image, or all the files of a sample.
"""

from typing import Literal, get_args

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from rfgabor.data.batches import BagBatches, ImageBatches
from rfgabor.data.dataset import Dataset
from rfgabor.data.feed import Batch, Feed
from rfgabor.errors import InputError
from rfgabor.tasks.base import Outputs
from rfgabor.tasks.classification import ClassificationTask

Pooling = Literal["max", "sparse", "label_assignment", "attention"]
ABSENT = -1e4  # a logit that no pooling picks; -inf would turn gradients into NaN


class GatedAttention(nn.Module):
    def __init__(self, width: int, labels: int, hidden: int = 128) -> None:
        super().__init__()
        self.both, self.score = nn.Linear(width, 2 * hidden), nn.Linear(hidden, labels, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        value, gate = self.both(features).chunk(2, -1)
        return self.score(value.tanh() * gate.sigmoid())


class MILTask(ClassificationTask):
    """Calling it gives (B, 2, L, h, w): each instance's logit, and its claim to speak for the bag.

    The claim is the attention score, or else the logit again. Two classes are one label, the second class.
    """

    positive_share: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        channels: int,
        classes: list[str],
        multilabel: bool = False,
        pooling: Pooling = "max",
        sparsity: float = 1e-4,
        top_k: int = 4,
        bag_size: int = 32,
    ) -> None:
        super().__init__(backbone, channels, classes, multilabel)
        if pooling not in get_args(Pooling):
            raise InputError(f"task.pooling={pooling}: choose one of {', '.join(get_args(Pooling))}.")
        if min(top_k, bag_size) < 1 or sparsity < 0:
            raise InputError("task.top_k and task.bag_size must be at least 1, and task.sparsity at least 0.")
        self.pooling, self.sparsity, self.top_k, self.bag_size = pooling, sparsity, top_k, bag_size
        # The largest of many random logits is high for every bag, and undoing that silences the features first.
        nn.init.normal_(self.head.weight, std=0.01 / self.width**0.5)
        nn.init.zeros_(self.head.bias)
        self.attention = GatedAttention(self.width, self.logit_count()) if pooling == "attention" else None
        self.register_buffer("positive_share", torch.full((self.logit_count(),), 0.5))

    def logit_count(self) -> int:
        return 1 if len(self.classes) == 2 and not self.multilabel else len(self.classes)

    def check(self, dataset: Dataset) -> None:
        if dataset.bags is None:
            super().check(dataset)

    def adapt(self, dataset: Dataset) -> None:
        assert dataset.labels is not None
        truth = self._truth(torch.from_numpy(dataset.labels[dataset.rows("train")]))
        self.positive_share.copy_(truth.nanmean(0).nan_to_num(0.5))

    def batches(self, feed: Feed) -> ImageBatches:
        return ImageBatches(feed) if feed.dataset.bags is None else BagBatches(feed, self.bag_size)

    def read(self, features: Tensor, images: Tensor) -> Tensor:
        features = features.permute(0, 2, 3, 1)
        logits = self.head(features)
        return torch.stack([logits, self.attention(features) if self.attention else logits], 1).permute(0, 1, 4, 2, 3)

    def pool(self, logits: Tensor, claims: Tensor) -> tuple[Tensor, Tensor]:
        """One logit and claim for all those along the last axis. Pooling parts and then their results is the same.

        The head is linear, so weighting instances' logits equals weighting their features.
        """
        if self.attention:
            return (logits * claims.softmax(-1)).sum(-1), claims.logsumexp(-1)
        return logits.amax(-1), claims.amax(-1)

    def activate(self, logits: Tensor) -> Tensor:
        if self.multilabel:
            return logits.sigmoid()
        if self.logit_count() == 1:
            return torch.cat([-logits, logits], -1).sigmoid()
        return F.logsigmoid(logits).softmax(-1)  # each class against the rest, scaled to sum to one

    def image_outputs(self, images: Tensor) -> dict[str, Tensor]:
        logits, claims = self.pool(*self(images).flatten(3).unbind(1))
        return {"logits": logits, "claims": claims}

    def probabilities(self, images: Tensor) -> Tensor:
        return self.activate(self.image_outputs(images)["logits"])

    def bag_probabilities(self, files: Tensor) -> Tensor:
        """(1, classes) for a batch that is one bag."""
        outputs = self.image_outputs(files)
        return self.activate(self.pool(outputs["logits"].T, outputs["claims"].T)[0][None])

    def heat_maps(self, images: Tensor) -> Tensor:
        """(B, L, H, W) from 0 to 1: instances' probabilities, times their attention as a share of the highest."""
        logits, claims = self(images).unbind(1)
        heat = logits.sigmoid()
        if self.attention:
            heat = heat * (claims - claims.amax((2, 3), keepdim=True)).exp()
        return F.interpolate(heat, images.shape[2:], mode="bilinear")

    def sample_logits(self, outputs: Outputs, dataset: Dataset, rows: NDArray[np.int64]) -> Tensor:
        if dataset.bags is None:
            return super().sample_logits(outputs, dataset, rows)
        return self.pool_files(outputs, np.diff(dataset.bags)[rows].tolist())

    def pool_files(self, outputs: Outputs, counts: list[int]) -> Tensor:
        """Logits (N, views, L) of bags that have `counts` files each."""
        logits, claims = (torch.from_numpy(outputs[key]).double().movedim(0, -1) for key in ("logits", "claims"))
        bags = zip(logits.split(counts, -1), claims.split(counts, -1), strict=True)
        return torch.stack([self.pool(*bag)[0] for bag in bags])

    def sample_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        truth = self._truth(target).to(logits.dtype)
        return self._weigh(F.binary_cross_entropy_with_logits(logits, truth.nan_to_num(), reduction="none"), truth)

    def loss(self, logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        target = batch["target"]
        instances = logits.flatten(3).unflatten(0, (len(target), -1))  # (B, files, 2, L, positions)
        present = torch.ones_like(instances, dtype=torch.bool)
        if "present" in batch:
            present = present & batch["present"][:, :, None, None, None]
        instances, present = (x.permute(2, 0, 3, 1, 4).flatten(3) for x in (instances.where(present, ABSENT), present))
        bag = self.pool(*instances)[0]
        if self.pooling == "label_assignment":
            return self._assigned_loss(instances[0], present[0], self._truth(target)), self.accuracy(bag, target)
        loss = self.sample_loss(bag, target)
        if self.pooling == "sparse":
            known = ~self._truth(target).isnan()
            loss = loss + self.sparsity * (instances[0].sigmoid().sum(2) * known).sum(1).mean()
        return loss, self.accuracy(bag, target)

    def _assigned_loss(self, logits: Tensor, present: Tensor, truth: Tensor) -> Tensor:
        """The top k instances take the bag's label, and all others 0."""
        top = logits.topk(min(self.top_k, logits.shape[2]), 2).indices
        labels = torch.zeros_like(logits).scatter(2, top, truth.nan_to_num()[..., None].expand_as(top).to(logits.dtype))
        # Instances are weighted by their own rarity: k of a positive bag's many, or nothing would ever be positive.
        count = present.sum(2, keepdim=True)
        share = self.positive_share[:, None] * (top.shape[2] / count).clamp(max=1)
        weights = torch.where(labels > 0, 1 - share, share) * present * ~truth.isnan()[..., None]
        each = F.binary_cross_entropy_with_logits(logits, labels, weights, reduction="none")
        return (each.sum(2) / top.shape[2]).sum(1).mean()

    def _truth(self, target: Tensor) -> Tensor:
        """(B, L) of 0, 1 and NaN."""
        if self.multilabel:
            return target
        asked = torch.arange(len(self.classes) - self.logit_count(), len(self.classes), device=target.device)
        return (target[:, None] == asked).float()

    def _weigh(self, losses: Tensor, truth: Tensor) -> Tensor:
        """Positives count 1 - π and negatives π; labels are summed, and bags averaged."""
        weights = torch.where(truth == 1, 1 - self.positive_share, self.positive_share) * ~truth.isnan()
        return (losses * weights).sum(1).mean()
