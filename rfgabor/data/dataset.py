"""A dataset that is checked, packed and split: all that training sees of the data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rfgabor.data.manifest import Box
from rfgabor.data.preprocess import Preprocess
from rfgabor.data.store import Store


@dataclass(frozen=True)
class Dataset:
    """N samples. Pixels are uint8 or uint16, and white is the dtype's maximum.

    Without masks, a row of `pixels` is an (H, W, C) image. With masks, images keep their own `sizes` and lie end to
    end: a row of `pixels` is one pixel (C,), and the same row of `masks` is its class () or UNLABELLED.
    """

    ids: NDArray[np.str_]
    groups: NDArray[np.str_]  # what splits and bootstraps keep together: the patient, else the image
    grouped_by: Literal["patient", "image"]
    splits: NDArray[np.str_]  # one of SPLITS, or "" for a sample that `limit` or an evaluation leaves out
    classes: list[str]
    pixels: Store
    preprocess: Preprocess
    fingerprint: str  # of pixels, labels, ids, patients and given splits; not of paths, times, fold or drawn splits
    labels: NDArray[np.int64] | NDArray[np.float32] | None = None
    bags: NDArray[np.int64] | None = None
    masks: Store | None = None
    sizes: NDArray[np.int64] | None = None  # (N, 2): height and width, with masks
    boxes: list[Box] = field(default_factory=list)  # in fractions of the packed image
    # Each image's sample and the digest of its pixels, less blank tiles: what shows that two datasets overlap.
    digests: tuple[NDArray[np.int64], NDArray[np.uint64]] | None = None
    edges: bool = False  # the masks are thin cell edges

    @property
    def about_classes(self) -> str:
        binary = self.labels is not None and self.labels.ndim == 1 and len(self.classes) == 2
        positive = f", of which {self.classes[-1]} is the positive one"
        return f"{len(self.classes)} classes{positive * binary}"

    def rows(self, split: str) -> NDArray[np.int64]:
        return np.flatnonzero(self.splits == split)

    def image(self, row: int) -> NDArray[Any]:
        """One sample's (H, W, C) pixels; of a bag, the first image's."""
        if self.sizes is not None:
            return next(self._unflatten(self.pixels, [row]))
        return self.pixels.take(np.array([row if self.bags is None else self.bags[row]]))[0]

    def masks_of(self, rows: Iterable[int]) -> Iterator[NDArray[np.uint8]]:
        assert self.masks is not None
        return self._unflatten(self.masks, rows)

    def _unflatten(self, store: Store, rows: Iterable[int]) -> Iterator[NDArray[Any]]:
        assert self.sizes is not None
        starts = np.r_[0, self.sizes.prod(axis=1).cumsum()]
        for row in rows:
            yield store.take(np.arange(starts[row], starts[row + 1]).reshape(self.sizes[row]))
