"""A dataset that is checked, packed and split: all that training sees of the data."""

from dataclasses import dataclass, field
from typing import Literal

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
    splits: NDArray[np.str_]
    classes: list[str]
    pixels: Store
    preprocess: Preprocess
    fingerprint: str  # of pixels, labels, ids, patients and given splits; not of paths, times, fold or drawn splits
    labels: NDArray[np.int64] | NDArray[np.float32] | None = None
    bags: NDArray[np.int64] | None = None
    masks: Store | None = None
    sizes: NDArray[np.int64] | None = None  # (N, 2): height and width, with masks
    boxes: list[Box] = field(default_factory=list)  # in fractions of the packed image

    def rows(self, split: str) -> NDArray[np.int64]:
        return np.flatnonzero(self.splits == split)
