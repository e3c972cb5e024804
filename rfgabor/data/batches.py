"""What a batch holds, for whole images, bags of files and crops. No per-item Python: only index arithmetic."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rfgabor.data.augment import DRAWS
from rfgabor.data.feed import Batch, Feed
from rfgabor.data.manifest import UNLABELLED
from rfgabor.data.order import epoch_order, stream


class ImageBatches:
    """A training batch has `image` (B, H, W, C), `target` and the augmentation's `draws`."""

    draws = DRAWS
    repeats = 1

    def __init__(self, feed: Feed) -> None:
        self.feed, self.dataset = feed, feed.dataset
        self.labels = None if self.dataset.labels is None else feed.tensor(self.dataset.labels)

    def steps(self, batch_size: int) -> int:
        return math.ceil(len(self.dataset.rows("train")) * self.repeats / batch_size)

    def training(
        self, seed: int, epoch: int, batch_size: int, balanced: bool = False, rank: int = 0, ranks: int = 1
    ) -> Iterator[Batch]:
        """One epoch. The ranks share out each batch, so that together they see what one process would."""
        rows, labels = np.repeat(self.dataset.rows("train"), self.repeats), self.dataset.labels
        classes = labels[rows].astype(np.int64) if balanced and labels is not None else None
        order = epoch_order(rows, batch_size, stream(seed, "order", epoch), classes)
        draws = stream(seed, "augment", epoch).random((*order.shape, self.draws), np.float32)
        mine = (self.feed.tensor(array[:, rank::ranks]) for array in (order, draws))
        return self.feed.batches(lambda key: self.gather(*key), zip(*mine, strict=True))

    def gather(self, rows: Tensor, draws: Tensor) -> Batch:
        assert self.labels is not None
        return {"image": self.feed.pixels[rows], "target": self.labels[rows], "draws": draws}

    def scoring_keys(self, rows: NDArray[np.int64], batch_size: int) -> list[Tensor]:
        """Every image of `rows` once, in order and in batches; `scoring_batch` fetches one."""
        return list(self.feed.tensor(rows).split(batch_size))

    def scoring_batch(self, key: Tensor) -> Batch:
        return {"image": self.feed.pixels[key], "row": key}


class BagBatches(ImageBatches):
    """`bag_size` files of each bag, one after another in `image`; `present` (B, bag_size) is false for repeats."""

    def __init__(self, feed: Feed, bag_size: int) -> None:
        super().__init__(feed)
        assert self.dataset.bags is not None
        self.offsets, self.bags = self.dataset.bags, feed.tensor(self.dataset.bags)
        self.bag_size = min(bag_size, int(np.diff(self.offsets).max()))
        self.draws = self.bag_size * (DRAWS + 1)

    def gather(self, rows: Tensor, draws: Tensor) -> Batch:
        assert self.labels is not None
        draws = draws.unflatten(1, (self.bag_size, -1))
        start = self.bags[rows, None]
        count, slot = self.bags[rows + 1, None] - start, torch.arange(self.bag_size, device=rows.device)
        # A large bag is cut into as many stretches as there are slots, and each gives one file.
        low, high = slot * count // self.bag_size, (slot + 1) * count // self.bag_size
        file = torch.where(count > self.bag_size, low + (draws[..., -1].double() * (high - low)).long(), slot % count)
        return {
            "image": self.feed.pixels[(start + file).flatten()],
            "target": self.labels[rows],
            "draws": draws.flatten(0, 1),
            "present": slot < count,
        }

    def scoring_keys(self, rows: NDArray[np.int64], batch_size: int) -> list[Tensor]:
        files = np.concatenate([np.arange(self.offsets[row], self.offsets[row + 1]) for row in rows])
        return super().scoring_keys(files, batch_size)


class CropBatches(ImageBatches):
    """Random squares from the labelled part of each image, with their masks as `target`. Scoring is at native size."""

    draws = DRAWS + 2

    def __init__(self, feed: Feed, crop: int, crops_per_image: int) -> None:
        super().__init__(feed)
        assert self.dataset.sizes is not None
        sizes = self.dataset.sizes
        self.crop, self.repeats = min(crop, int(sizes[self.dataset.rows("train")].max(initial=1))), crops_per_image
        self.starts, self.sizes = feed.tensor(np.cumsum(sizes.prod(1)) - sizes.prod(1)), feed.tensor(sizes)
        # The corner ranges between lining a crop up with the labelled part's start and with its end.
        ends = np.zeros((len(sizes), 2, 2), np.int64)
        for row in self.dataset.rows("train"):
            labelled = self.scoring_batch(torch.tensor(row))["target"][0] != UNLABELLED
            for axis in (0, 1):
                if len(found := labelled.any(1 - axis).nonzero()):
                    ends[row, axis] = sorted((int(found[0]), int(found[-1]) + 1 - self.crop))
        self.corners = feed.tensor(ends.clip(0, (sizes - self.crop).clip(0)[..., None]))

    def gather(self, rows: Tensor, draws: Tensor) -> Batch:
        assert self.feed.masks is not None
        (low, high), size = self.corners[rows].unbind(2), self.sizes[rows][..., None]
        corner = low + (draws[:, -2:].double() * (high - low + 1)).long()
        along = corner[..., None] + torch.arange(self.crop, device=rows.device)  # (B, 2, crop): rows, then columns
        outside, (down, across) = along >= size, along.minimum(size - 1).unbind(1)
        index = self.starts[rows, None, None] + down[:, :, None] * size[:, 1:] + across[:, None, :]
        target = self.feed.masks[index].masked_fill(outside[:, 0, :, None] | outside[:, 1, None, :], UNLABELLED)
        return {"image": self.feed.pixels[index], "target": target, "draws": draws}

    def scoring_keys(self, rows: NDArray[np.int64], batch_size: int) -> list[Tensor]:
        return list(torch.from_numpy(rows))

    def scoring_batch(self, key: Tensor) -> Batch:
        assert self.feed.masks is not None
        row = int(key)
        height, width = self.sizes[row].tolist()
        index = self.starts[row] + torch.arange(height * width, device=self.feed.home).view(1, height, width)
        return {"image": self.feed.pixels[index], "target": self.feed.masks[index]}
