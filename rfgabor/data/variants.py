"""The DGFN paper's harder test sets, made on the fly from a fixed seed, so that every run meets the same images."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rfgabor.data.augment import warp


class Variant(NamedTuple):
    copies: int
    change: Callable[[Tensor, list[np.random.Generator]], Tensor]

    def __call__(self, images: Tensor, rows: Tensor, copy: int) -> Tensor:
        """Draws depend on the image's row and the copy alone, not on batches or devices."""
        return self.change(images, [np.random.default_rng([row, copy]) for row in rows.tolist()])


def _deform(images: Tensor, randoms: list[np.random.Generator]) -> Tensor:
    angle, scale = images.new_tensor(np.array([random.random(2) for random in randoms])).T
    return warp(images, 2 * math.pi * angle, 0.5 + scale)


def _noise(images: Tensor, randoms: list[np.random.Generator]) -> Tensor:
    hit = torch.from_numpy(np.stack([random.random((1, *images.shape[2:])) < 0.01 for random in randoms]))
    return images.masked_fill(hit.to(images.device), 1)


VARIANTS = {"deform": Variant(50, _deform), "noise": Variant(1, _noise)}
