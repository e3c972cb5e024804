"""From the codes in mask files to class indices that mean the same throughout a dataset."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfgabor.data.manifest import UNLABELLED
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

OUTSIDE = -1  # a code: no label here
ON = {1, 255, 65535}  # how binary masks say "yes"
EXCLUDED = (127, 128)  # mid-grey in an edge mask
MANY = 24  # more levels than this, mostly near the two ends, are a binary mask's compression noise or soft outline


def read_codes(mask: Path, roi: Path | None, size: tuple[int, int], kind: str) -> NDArray[np.int32]:
    """A mask's codes, OUTSIDE where it has no label. Edges become 1 on 0."""
    codes = _read(mask, size)
    inside = np.ones(size, bool) if roi is None else _denoise(_read(roi, size), roi) > 0
    if not inside.any():
        raise InputError(f"{roi} is empty, so no pixel of its image has a label: draw the region, or drop the image.")
    if kind == "edges":
        return _edges(codes, inside)
    return np.where(inside, _denoise(codes, mask), OUTSIDE).astype(np.int32)


def _read(path: Path, size: tuple[int, int]) -> NDArray[np.int32]:
    from rfgabor.data.images import read_mask

    codes = read_mask(path)
    if codes.shape != size:
        raise InputError(
            f"{path} is {codes.shape[1]}×{codes.shape[0]} but its image is {size[1]}×{size[0]}: save it at that size."
        )
    return codes.astype(np.int32)


def _denoise(codes: NDArray[np.int32], path: Path) -> NDArray[np.int32]:
    return codes


def _edges(codes: NDArray[np.int32], inside: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Lines are the rarer of the two levels."""
    levels = np.unique(codes[inside])
    if len(levels) == 3 and levels[1] in EXCLUDED:
        inside = inside & (codes != levels[1])
    bright = codes > (int(levels[0]) + int(levels[-1])) / 2
    edges = bright if bright[inside].mean() <= 0.5 else ~bright
    return np.where(inside, edges, OUTSIDE).astype(np.int32)


def class_table(found: list[list[int]], names: list[str], kind: str) -> tuple[dict[int, int], list[str]]:
    """Each code's class, and the classes' names, given the codes found in each mask."""
    marks = [set(codes) - {OUTSIDE} for codes in found]
    codes = sorted(set().union(*marks))
    table = {OUTSIDE: UNLABELLED}
    if kind == "edges" or (set(codes) <= ON | {0} and all(len(mark - {0}) < 2 for mark in marks) and len(names) < 3):
        names = names or ["background", "edge" if kind == "edges" else "foreground"]
        return table | {code: int(code > 0) for code in codes}, names
    return table | {code: index for index, code in enumerate(codes)}, names or ["background", *map(str, codes[1:])]


def to_classes(codes: NDArray[Any], table: dict[int, int]) -> NDArray[np.uint8]:
    keys = sorted(table)
    return np.array([table[key] for key in keys], np.uint8)[np.searchsorted(keys, codes)]
