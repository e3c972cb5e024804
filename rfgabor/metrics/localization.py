"""A heat map against a finding's box."""

import numpy as np

from rfgabor.data.manifest import Box


def box_scores(heat: np.ndarray, box: Box) -> dict[str, float]:
    """`pointing`: the hottest pixel is in the box; `pointing_chance`: a random one would be; `box_iou` of the map's
    upper half, between its own lowest and highest values.
    """
    down, across = ((np.arange(side) + 0.5) / side for side in heat.shape)
    inside = ((down >= box.top) & (down <= box.bottom))[:, None] & (across >= box.left) & (across <= box.right)
    hot = heat >= (heat.min() + heat.max()) / 2
    return {
        "pointing": float(inside[heat == heat.max()].mean()),  # ties share the credit
        "pointing_chance": float(inside.mean()),
        "box_iou": float((hot & inside).sum() / (hot | inside).sum()),
    }
