"""What a dataset function returns: the samples, and where their pixels are. Nothing is decoded yet."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rfgabor.data.store import Store

SPLITS = ("train", "val", "test")
UNLABELLED = 255  # in a packed mask: a pixel outside the region, kept out of loss and scores

Background = Literal["black", "white"] | None


@dataclass(frozen=True)
class Box:
    """A finding's outline in one sample, in fractions of the source image's width and height."""

    sample: int
    label: int
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Manifest:
    """N samples. Every list has an entry a sample, except that `images` has one an image where there are `bags`."""

    ids: list[str]
    images: list[Path] | Store  # files to decode, or pixels that already lie in arrays
    classes: list[str]  # with masks, background first; may then be empty, to be read from the masks
    labels: NDArray[np.int64] | NDArray[np.float32] | None = None  # (N,) a class each, or (N, L) of 0, 1, NaN (missing)
    groups: list[str] | None = None  # patients
    splits: list[str] | None = None  # one of SPLITS, or "" where we are to draw it
    bags: NDArray[np.int64] | None = None  # (N + 1,): sample i owns images bags[i]:bags[i + 1]
    masks: list[Path] | None = None
    rois: list[Path | None] | None = None
    mask_kind: Literal["classes", "edges"] = "classes"  # edges: thin lines, in either polarity
    boxes: list[Box] = field(default_factory=list)
    origins: list[str] | None = None  # such as "labels.csv row 12", for messages
    problems: list[str] = field(default_factory=list)  # found while listing; reported together with the data check's
    trusted_splits: bool = False  # a publisher's splits: identical images across them are logged, not refused
    background: Background = None  # of grey masks; None is black, unless the masks look otherwise
