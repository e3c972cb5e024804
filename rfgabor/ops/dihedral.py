"""The eight rotations and reflections of the square, each named by three bits.

Bit 2 transposes; then bit 1 mirrors top to bottom and bit 0 left to right. Codes 0 to 3 keep any shape.
"""

import functools

import torch
from torch import Tensor


def view_count(x: Tensor) -> int:
    """How many of the transforms keep the shape of `x` (..., H, W)."""
    return 8 if x.shape[-2] == x.shape[-1] else 4


def view(x: Tensor, code: int, inverse: bool = False) -> Tensor:
    """One transform of all of `x` (..., H, W)."""
    mirrored = [dim for bit, dim in ((2, -2), (1, -1)) if code & bit]
    if not code & 4:
        return x.flip(mirrored) if mirrored else x
    return x.flip(mirrored).mT if inverse else x.mT.flip(mirrored)


def invert(codes: Tensor) -> Tensor:
    """Codes that undo `codes`: only the two quarter turns, 5 and 6, are not their own inverse."""
    return torch.where((codes == 5) | (codes == 6), 11 - codes, codes)


def dihedral(x: Tensor, codes: Tensor) -> Tensor:
    """Transform `x` (B, C, H, W) by `codes`, (B, C) or (B, 1). Shapes are static, so it compiles and is captured."""
    codes = codes[..., None, None]
    for bit in (4, 2, 1) if view_count(x) == 8 else (2, 1):
        x = torch.where(codes & bit == 0, x, view(x, bit))
    return x


@functools.lru_cache(16)
def _orders(height: int, width: int, device: torch.device) -> Tensor:
    """For each transform, where each pixel comes from."""
    pixels = torch.arange(height * width, device=device).view(height, width)
    return torch.stack([view(pixels, code).flatten() for code in range(view_count(pixels))])


def dihedral_sparse(x: Tensor, codes: Tensor) -> Tensor:
    """`dihedral` for few non-zero `codes` (B, C): one copy, then only those maps move. Waits for the device."""
    height, width = x.shape[2:]
    orders, picked = _orders(height, width, x.device), codes.nonzero(as_tuple=True)
    out = x.clone()
    moved = x[picked].flatten(1).gather(1, orders.index_select(0, codes[picked].int()))
    out[picked] = moved.view(-1, height, width)
    return out
