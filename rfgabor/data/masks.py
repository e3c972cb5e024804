"""From the codes in mask files to class indices that mean the same throughout a dataset."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfgabor.data.images import COLOUR, read_mask
from rfgabor.data.manifest import UNLABELLED
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

Codes = NDArray[np.int32]

OUTSIDE = -1  # a code: no label here
ON = {1, 255, 65535}  # how binary masks say "yes"
EXCLUDED = (127, 128)  # mid-grey in an edge mask
NOISY = 16  # more codes than this may be two, blurred by compression or a soft brush
MAX_CLASSES = 100


def read_codes(mask: Path, roi: Path | None, size: tuple[int, int], kind: str) -> Codes:
    """A mask's codes, OUTSIDE where it has no label. Edges become 1 on 0."""
    codes = _read(mask, size)
    inside = np.ones(size, bool) if roi is None else _denoise(_read(roi, size), roi) > 0
    if not inside.any():
        raise InputError(f"{roi} is empty, so no pixel of its image has a label: draw the region, or drop the image.")
    if kind == "edges":
        return _edges(codes, inside, mask)
    codes = _denoise(codes, mask)
    if (count := len(np.unique(codes[inside]))) > MAX_CLASSES:
        raise InputError(f"{mask} has {count} values, and the limit is {MAX_CLASSES}: save one value for each class.")
    return np.where(inside, codes, OUTSIDE)


def _read(path: Path, size: tuple[int, int]) -> Codes:
    codes = read_mask(path)
    if codes.shape != size:
        raise InputError(
            f"{path} is {codes.shape[1]}×{codes.shape[0]} but its image is {size[1]}×{size[0]}: save it at that size."
        )
    return codes


def _colours(codes: Codes) -> Codes:
    """(H, W, 3), or (H, W, 1) if all is grey."""
    codes = codes[..., None]
    if codes.max() < COLOUR:
        return codes
    return np.where(codes < COLOUR, codes, codes >> np.array([16, 8, 0], np.int32) & 255)


def _code(red: int, green: int, blue: int) -> int:
    return red if red == green == blue else COLOUR + (red << 16) + (green << 8) + blue


def _palette(path: Path) -> list[int]:
    """A palette file's codes in the order of their indices, which is how its author numbered the classes."""
    from PIL import Image

    try:
        with Image.open(path) as image:
            entries = image.getpalette() if image.mode == "P" else None
    except (OSError, Image.DecompressionBombError):  # a format that only our other readers know
        return []
    return [_code(*colour) for colour in np.reshape(entries or [], (-1, 3)).tolist()]


def _denoise(codes: Codes, path: Path) -> Codes:
    """Two clean codes, if the mask is one colour on black (or the reverse) but for noise along its outlines."""
    lossy = path.suffix.lower() in (".jpg", ".jpeg")
    if not codes.any() or (not lossy and len(np.unique(codes)) <= NOISY):
        return codes
    from scipy.ndimage import binary_erosion

    colours = _colours(codes)
    level = colours.max(axis=2)
    on = level > level.max() / 2
    colour = np.median(colours[on], axis=0)
    # Noise is speckled or thin. A patch of a third colour is another class.
    stray = np.abs(colours - on[..., None] * colour).max(axis=2) > 32
    if 100 <= colour.max() <= 255 and not binary_erosion(stray, np.ones((4, 4))).any():
        return on * np.int32(_code(*np.resize(np.rint(np.rint(colour / 127.5) * 127.5).astype(int), 3).tolist()))
    if lossy:
        raise InputError(f"{path}: JPEG has blurred this mask's classes into each other. Save the original as PNG.")
    return codes


def _edges(codes: Codes, inside: NDArray[np.bool_], path: Path) -> Codes:
    """Lines are the rarer of two levels."""
    level = _colours(codes).mean(axis=2, dtype=np.float32)
    levels = np.unique(level[inside])
    if len(levels) == 3 and levels[1] in EXCLUDED:
        inside = inside & (level != levels[1])
    bright = level > (levels[0] + levels[-1]) / 2
    share = bright[inside].mean()
    if 0.45 < share < 0.55:
        raise InputError(f"{path} is about half bright and half dark, so neither is the lines: is it an edge mask?")
    return np.where(inside, bright if share < 0.5 else ~bright, np.int32(OUTSIDE))


def class_table(
    found: list[list[int]], names: list[str], kind: str, first: Path, background: str | None = None
) -> tuple[dict[int, int], list[str]]:
    """Each code's class, and the classes' names, given the codes found in each mask and the `first` mask's file."""
    marks = [set(codes) - {OUTSIDE, 0} for codes in found]
    codes = sorted({code for codes in found for code in codes} - {OUTSIDE})
    table = {OUTSIDE: UNLABELLED}
    if len(codes) < 2:
        raise InputError("All masks hold one and the same value, so there is nothing to learn: check the mask files.")
    if background == "white" and kind != "edges":
        if codes[-1] >= COLOUR:
            raise InputError("data.background=white is for grey masks, and these have colours. Leave it out.")
        return _in_order(codes[::-1], names)
    if len(names) == 2 and len(codes) > 3 and codes[-1] == 255 and codes[-2] >= 32:
        log.info("Masks have two names and %d greys, as a resized outline does: they are cut at 128", len(codes))
        return table | {code: int(code > 127) for code in codes}, names
    # 1, white and one colour all say "yes", as long as no mask holds two of them.
    spellings = set(codes[:-1] if codes[-1] >= COLOUR else codes) <= ON | {0}
    if spellings and codes[0] == 0 and all(len(mark) < 2 for mark in marks) and len(names) < 3:
        names = names if len(names) == 2 else ["background", "edge" if kind == "edges" else "foreground"]
        return table | {code: int(code > 0) for code in codes}, names
    if len(codes) > 2 and codes[-1] == 255 and codes[-2] < 32 and len(names) != len(codes):
        log.info("Masks number their classes from 0, so pixels of 255 count as unlabelled")
        table[codes.pop()] = UNLABELLED
    if codes[-1] < len(names):
        return table | {code: code for code in codes}, names
    if codes[-1] >= COLOUR and set(codes) <= set(palette := _palette(first)):
        plain = codes[0] if codes[0] in (0, 255) else None  # black or white is the background at any index
        codes.sort(key=lambda code: -1 if code == plain else palette.index(code))
        if len(codes) > 2 and palette.index(codes[-1]) == 255 and len(names) != len(codes):
            log.info("The palette's last colour counts as unlabelled")
            table[codes.pop()] = UNLABELLED
    ordered, names = _in_order(codes, names)
    return table | ordered, names


def _in_order(codes: list[int], names: list[str]) -> tuple[dict[int, int], list[str]]:
    if len(codes) > MAX_CLASSES:
        raise InputError(f"The masks hold {len(codes)} values, and the limit is {MAX_CLASSES}: use one for each class.")
    if not names and len(codes) == 5 and all(abs(code - 64 * n) < 2 for n, code in enumerate(codes)):
        raise InputError(
            "The masks hold five evenly spaced greys: five classes, or two whose outline was resized. "
            "Say which by giving five or two names in data.classes."
        )
    titles = [f"#{code - COLOUR:06x}" if code >= COLOUR else str(code) for code in codes]
    if names and len(names) != len(codes):
        raise InputError(f"The data names {len(names)} classes, but its masks hold the values {', '.join(titles)}.")
    names = names or ["background", *(titles[1:] if len(codes) > 2 else ["foreground"])]
    log.info("Mask values are read as %s", ", ".join(f"{a} = {b}" for a, b in zip(titles, names, strict=True)))
    return {OUTSIDE: UNLABELLED} | {code: index for index, code in enumerate(codes)}, names


def count_white_rim(codes: NDArray[Any]) -> NDArray[np.int64]:
    """Of the first and last labelled pixel in each row and column: how many are white, and how many there are."""
    ends = []
    for lines in (codes, codes[:, ::-1], codes.T, codes.T[:, ::-1]):
        ends.append(lines[np.arange(len(lines)), (lines != OUTSIDE).argmax(1)])
    rim = np.concatenate(ends)
    return np.array([(rim == 255).sum(), (rim != OUTSIDE).sum()])


def to_classes(codes: NDArray[Any], table: dict[int, int]) -> NDArray[np.uint8]:
    keys = sorted(table)
    return np.array([table[key] for key in keys], np.uint8)[np.searchsorted(keys, codes)]
