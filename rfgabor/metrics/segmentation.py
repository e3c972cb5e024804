"""Scores of one predicted mask. `said` and `true` are (H, W) class indices, and only pixels `inside` count."""

from collections.abc import Sequence

import numpy as np

from rfgabor.metrics.classification import defined_mean, ratio

TOLERANCE = 2  # pixels


def overlap_scores(said: np.ndarray, true: np.ndarray, inside: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """Pixel accuracy, and Dice averaged over the foreground classes. A class in neither mask is undefined."""
    count = len(classes)
    table = np.bincount(true[inside].astype(int) * count + said[inside], minlength=count**2).reshape(count, count)
    dice = ratio(2 * table.diagonal(), table.sum(0) + table.sum(1))[1:]
    each = {f"dice/{name}": float(value) for name, value in zip(classes[1:], dice, strict=True)} if count > 2 else {}
    return {"accuracy": float(ratio(table.trace(), table.sum())), "dice": float(defined_mean(dice))} | each


def boundary_score(said: np.ndarray, true: np.ndarray, inside: np.ndarray, count: int, thin: bool = False) -> float:
    """F1 of the outlines, a point matching any within TOLERANCE. The outline of a `thin` mask is its centre line."""
    from scipy import ndimage
    from skimage.morphology import disk, skeletonize

    scores = []
    for label in range(1, count):
        masks = [(mask == label) & inside for mask in (said, true)]
        # The rim of the labelled region is no outline.
        lines = [skeletonize(m) if thin else m & ~ndimage.binary_erosion(m | ~inside, border_value=1) for m in masks]
        if any(line.any() for line in lines):
            near = [ndimage.binary_dilation(line, disk(TOLERANCE)) for line in lines]
            precision, recall = ((lines[n] & near[1 - n]).sum() / max(lines[n].sum(), 1) for n in (0, 1))
            scores.append(2 * precision * recall / max(precision + recall, 1e-12))
    return float(np.mean(scores)) if scores else np.nan
