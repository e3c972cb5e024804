"""Masks and heat maps drawn over images. An image is (H, W, 1 or 3) from 0 to 1; a picture is (H, W, 3)."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array

from rfgabor.data.manifest import Box
from rfgabor.reports.style import COLOURS, saved

BOTH, MISSED, EXTRA = (0.1, 0.8, 0.3), (0.1, 0.5, 1.0), (1.0, 0.25, 0.1)


def backdrop(image: np.ndarray) -> np.ndarray:
    """Stretched to its own range, which is for looking only."""
    low, high = image.min(), image.max()
    return np.broadcast_to((image - low) / max(high - low, 1e-6), (*image.shape[:2], 3)).astype(np.float32)


def with_mask(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    colours = to_rgba_array(COLOURS)[mask % len(COLOURS), :3]
    return _blend(backdrop(image), colours, 0.55 * (mask > 0))


def with_errors(image: np.ndarray, said: np.ndarray, true: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Green where both masks mark a pixel alike, blue where the label's mark is missed, red for a wrong one."""
    colours = np.array([BOTH, MISSED, EXTRA])[np.where(said == true, 0, np.where(said == 0, 1, 2))]
    picture = _blend(backdrop(image), colours, 0.75 * (inside & ((said > 0) | (true > 0))))
    return picture * np.where(inside, 1, 0.45)[..., None]


def with_heat(image: np.ndarray, heat: np.ndarray, boxes: Sequence[Box] = (), absolute: bool = False) -> np.ndarray:
    """`heat` (H, W) is shown from 0 to 1 if `absolute`, else from its own lowest value to its highest."""
    level = heat if absolute else (heat - heat.min()) / max(np.ptp(heat), 1e-12)
    picture = _blend(backdrop(image), colormaps["inferno"](0.25 + 0.75 * level)[..., :3], 0.6 * level**2)
    height, width = heat.shape
    for box in boxes:
        top, bottom = (round(share * (height - 1)) for share in (box.top, box.bottom))
        left, right = (round(share * (width - 1)) for share in (box.left, box.right))
        picture[[top, bottom], left : right + 1] = picture[top : bottom + 1, [left, right]] = BOTH
    return picture


def save_sheet(
    panels: Sequence[tuple[str, np.ndarray]], path: Path, title: str, columns: int = 4, inches: float = 2.6
) -> None:
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    shape = float(np.clip(np.mean([picture.shape[0] / picture.shape[1] for _, picture in panels]), 0.4, 2))
    with saved(path, max(inches * columns, 6), (inches * shape + 0.45) * rows + 0.3) as figure:
        figure.suptitle(title, fontsize=10)
        for number, (caption, picture) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, number)
            axes.imshow(picture, cmap="gray")
            axes.set_title(caption, fontsize=8)
            axes.axis("off")


def _blend(below: np.ndarray, above: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return below + (above - below) * opacity[..., None]
