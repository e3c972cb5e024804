"""Predicting a large image in overlapping tiles, without seams."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

GRID = 32  # tiles start on multiples of this, so that poolings fall where they would in the whole image


def tiled(predict: Callable[[Tensor], Tensor], images: Tensor, tile: int) -> Tensor:
    """`predict` (B, C, H, W) -> (B, K, H, W), seeing at most `tile` pixels a side. The result is on the CPU.

    Tiles overlap by a third. The outer third of an overlap, where a tile lacks context, is dropped, and the middle
    third fades from one tile to the next.
    """
    height, width = images.shape[2:]
    if max(height, width) <= tile:
        return predict(images).cpu()
    total, weight = torch.zeros(0), torch.zeros(height, width)
    for (rows, down), (columns, across) in itertools.product(_spans(height, tile), _spans(width, tile)):
        part, share = predict(images[:, :, rows, columns]).cpu(), down[:, None] * across
        if not total.numel():
            total = torch.zeros(*part.shape[:2], height, width)
        total[:, :, rows, columns] += part * share
        weight[rows, columns] += share
    return total.div_(weight)


def _spans(length: int, tile: int) -> list[tuple[slice, Tensor]]:
    stride = max(2 * tile // 3 // GRID, 1) * GRID
    margin, spans = (tile - stride) / 3, []
    for start in range(0, max(length - tile, 0) + stride, stride):
        end = min(start + tile, length)
        at, share = torch.arange(start, end) + 0.5, torch.ones(end - start)
        if start > 0:
            share = share.minimum((at - start) / margin - 1)
        if end < length:
            share = share.minimum((end - at) / margin - 1)
        spans.append((slice(start, end), share.clamp(min=0)))
    return spans
