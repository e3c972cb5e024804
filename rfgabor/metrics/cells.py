"""Corneal endothelium: from an edge map to cells by watershed, and from cells to the three clinical biomarkers."""

import numpy as np

BLUR = 0.20  # σ, in cell spacings
INSIDE = 0.75  # the least share of a cell that must lie in the region
FEWEST_ACROSS = 4  # cells; lower frequencies are the region's shape and the lighting


def cell_frequency(edges: np.ndarray, inside: np.ndarray) -> float:
    """The peak of the ring-averaged spectrum, in cycles a pixel."""
    from scipy import fft, ndimage

    box = ndimage.find_objects(inside.astype(np.uint8))[0]
    centred = ((edges - edges[inside].mean()) * inside)[box]
    side = fft.next_fast_len(max(*centred.shape, 256))
    rings = np.rint(np.hypot(fft.fftfreq(side)[:, None], fft.rfftfreq(side)) * side).astype(int).ravel()
    profile = np.bincount(rings, np.abs(fft.rfft2(centred, (side, side))).ravel()) / np.bincount(rings)
    lowest = min(max(round(FEWEST_ACROSS * side / max(centred.shape)), 1), side // 4)
    return (lowest + int(ndimage.gaussian_filter1d(profile, 1)[lowest : side // 2].argmax())) / side


def find_cells(edges: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The watershed basins of an edge map (H, W), numbered from 1, and whether each number is a whole cell."""
    from scipy import ndimage
    from skimage.segmentation import watershed

    if not inside.any() or edges[inside].max() <= 0.5:  # a map without edges has minima too, but they are no cells
        return np.zeros(edges.shape, int), np.zeros(1, bool)
    basins = watershed(
        ndimage.gaussian_filter(edges.astype(float), BLUR / cell_frequency(edges, inside)), connectivity=2
    )
    areas = np.bincount(basins.ravel())
    kept = (np.bincount(basins.ravel(), inside.ravel()) >= INSIDE * areas) & (areas > 0)
    kept[np.concatenate([basins[0], basins[-1], basins[:, 0], basins[:, -1]])] = False
    return basins, kept


def biomarkers(edges: np.ndarray, inside: np.ndarray, pixel_size: float | None = None) -> dict[str, float]:
    """`cells`, their `density` (a mm², or a megapixel), `cv` of their areas and `hex`, the share with six neighbours.

    `hex` counts only cells that whole cells surround: at the rim the neighbours are not all known.
    """
    basins, kept = find_cells(edges, inside)
    areas = np.bincount(basins.ravel(), minlength=len(kept))[kept]
    if not len(areas):
        return {"cells": 0, "density": np.nan, "cv": np.nan, "hex": np.nan}
    first = np.concatenate([basins[1:].ravel(), basins[:, 1:].ravel()]).astype(np.int64)
    second = np.concatenate([basins[:-1].ravel(), basins[:, :-1].ravel()]).astype(np.int64)
    first, second = first[first != second], second[first != second]
    cell, neighbour = np.divmod(np.unique([first * len(kept) + second, second * len(kept) + first]), len(kept))
    inner = kept & (np.bincount(cell, ~kept[neighbour], len(kept)) == 0)
    sides = np.bincount(cell, minlength=len(kept))[inner]
    return {
        "cells": len(areas),
        "density": 1e6 / (areas.mean() * (pixel_size or 1) ** 2),
        "cv": 100 * areas.std() / areas.mean(),
        "hex": 100 * np.mean(sides == 6) if len(sides) else np.nan,
    }


def cell_scores(said: np.ndarray, true: np.ndarray, inside: np.ndarray, pixel_size: float | None) -> dict[str, float]:
    """The biomarkers of both edge maps, and the absolute errors: density's in percent, the others' in points."""
    ours, theirs = biomarkers(said, inside, pixel_size), biomarkers(true, inside, pixel_size)
    errors = {f"{name}_error": abs(ours[name] - theirs[name]) for name in ("cv", "hex")}
    # Finding no cell is a density of 0, not an image to leave out of the mean.
    errors["density_error"] = 100 * abs(np.nan_to_num(ours["density"]) / theirs["density"] - 1)
    return ours | {f"{name}_label": value for name, value in theirs.items()} | errors
