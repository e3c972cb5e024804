"""Batch norm with its ReLU, as Triton kernels.

Maps are matrices: a row for each of P pixels, a column for each channel. Two small arrays travel with them:
- `sums` (C, 2): Σx and Σx², in float64, where the variance survives the subtraction.
- `table` (4, C): a norm as x·scale + shift, then its mean and 1/σ.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

PROGRAMS = 264  # of a kernel that ends in atomic sums: two for each of an H100's processors


@triton.jit
def _rows(tile: tl.tensor, BP: tl.constexpr) -> tl.tensor:
    return tl.cast(tile, tl.int64) * BP + tl.arange(0, BP)[:, None]


@triton.jit
def _columns(BC: tl.constexpr) -> tl.tensor:
    return tl.program_id(1) * BC + tl.arange(0, BC)


@triton.jit
def _row(vector: tl.tensor, c: tl.tensor, C: tl.tensor) -> tl.tensor:
    return tl.load(vector + c, c < C, 0.0).to(tl.float32)[None, :]


@triton.jit
def _add(total: tl.tensor, value: tl.tensor, live: tl.tensor) -> None:
    tl.atomic_add(total, value, live, sem="relaxed")


@triton.jit
def _add_moments(sums: tl.tensor, value: tl.tensor, p: tl.tensor, c: tl.tensor, P: tl.tensor, C: tl.tensor) -> None:
    """Squares are taken about the tile's own mean, so that float32 loses nothing to a large one."""
    count = tl.minimum(P - tl.cast(tl.program_id(0), tl.int64) * value.shape[0], value.shape[0])
    mean = tl.sum(tl.where(p < P, value, 0.0), 0) / count.to(tl.float32)
    centred = tl.where(p < P, value - mean[None, :], 0.0)
    total = mean.to(tl.float64) * count.to(tl.float64)
    _add(sums + 2 * c, total, c < C)
    _add(sums + 2 * c + 1, tl.sum(centred * centred, 0).to(tl.float64) + total * mean.to(tl.float64), c < C)


@triton.jit
def _collect(
    x: tl.tensor,
    copy: tl.tensor,  # or None
    sums: tl.tensor,
    LD: tl.tensor,
    P: tl.tensor,
    C: tl.tensor,
    BP: tl.constexpr,
    BC: tl.constexpr,
) -> None:
    p, c = _rows(tl.program_id(0), BP), _columns(BC)
    live = (p < P) & (c < C)[None, :]
    value = tl.load(x + p * C + c[None, :], live, 0.0)
    if copy is not None:
        value = value.to(copy.dtype.element_ty)
        tl.store(copy + p * LD + c[None, :], value, live)
    _add_moments(sums, value.to(tl.float32), p, c, P, C)


@triton.jit
def _normalize(
    h: tl.tensor,  # None for only the table and the running statistics
    out: tl.tensor,
    sums: tl.tensor,
    table: tl.tensor,
    gamma: tl.tensor,
    beta: tl.tensor,
    running_mean: tl.tensor,
    running_var: tl.tensor,
    batches: tl.tensor,
    eps: tl.tensor,
    momentum: tl.tensor,
    P: tl.tensor,
    C: tl.tensor,
    BP: tl.constexpr,
    BC: tl.constexpr,
) -> None:
    c, share = _columns(BC), 1.0 / tl.cast(P, tl.float64)
    real = c < C
    exact = tl.load(sums + 2 * c, real, 0.0) * share
    mean, var = exact.to(tl.float32), (tl.load(sums + 2 * c + 1, real, 0.0) * share - exact * exact).to(tl.float32)
    var = tl.where(var < 0, 0.0, var)
    inverse = tl.rsqrt(var + eps)
    scale = tl.load(gamma + c, real, 0.0).to(tl.float32) * inverse
    shift = tl.load(beta + c, real, 0.0).to(tl.float32) - mean * scale
    if h is not None:
        p = _rows(tl.program_id(0), BP)
        live, at = (p < P) & real[None, :], p * C + c[None, :]
        value = tl.load(h + at, live, 0.0).to(tl.float32) * scale[None, :] + shift[None, :]
        tl.store(out + at, tl.where(value < 0, 0.0, value), live)  # unlike a maximum, this lets NaN through
    if tl.program_id(0) == 0:
        tl.store(table + c, scale, real)
        tl.store(table + C + c, shift, real)
        tl.store(table + 2 * C + c, mean, real)
        tl.store(table + 3 * C + c, inverse, real)
        old_mean = tl.load(running_mean + c, real, 0.0).to(tl.float32)
        old_var = tl.load(running_var + c, real, 0.0).to(tl.float32)
        tl.debug_barrier()  # several warps may read what one of them writes
        tl.store(running_mean + c, old_mean + momentum * (mean - old_mean), real)
        tl.store(running_var + c, old_var + momentum * (var * (P / (P - 1)) - old_var), real)
        if tl.program_id(1) == 0:
            tl.store(batches, tl.load(batches) + 1)


@triton.jit
def _normalize_backward(
    h: tl.tensor,
    dout: tl.tensor,
    table: tl.tensor,
    dgamma: tl.tensor,
    dbeta: tl.tensor,
    dh: tl.tensor,  # None in the first launch, which sums `dgamma` and `dbeta` for the second
    P: tl.tensor,
    C: tl.tensor,
    BP: tl.constexpr,
    BC: tl.constexpr,
) -> None:
    c = _columns(BC)
    scale, shift = _row(table, c, C), _row(table + C, c, C)
    mean, inverse = _row(table + 2 * C, c, C), _row(table + 3 * C, c, C)
    if dh is None:
        plain, weighted = tl.zeros((BP, BC), tl.float32), tl.zeros((BP, BC), tl.float32)
    else:
        offset, slope = _row(dbeta, c, C) / P, _row(dgamma, c, C) / P
    for tile in range(tl.program_id(0), tl.cdiv(P, BP), tl.num_programs(0)):
        p = _rows(tile, BP)
        live, at = (p < P) & (c < C)[None, :], p * C + c[None, :]
        value = tl.load(h + at, live, 0.0).to(tl.float32)
        grad = tl.where(value * scale + shift > 0, tl.load(dout + at, live, 0.0).to(tl.float32), 0.0)
        standard = (value - mean) * inverse
        if dh is None:
            plain += grad
            weighted += grad * standard
        else:
            tl.store(dh + at, (grad - offset - standard * slope) * scale, live)
    if dh is None:
        _add(dbeta + c, tl.sum(plain, 0), c < C)
        _add(dgamma + c, tl.sum(weighted, 0), c < C)


def _side(length: int, most: int) -> int:
    """A tile's side: a power of two, and no less than a matrix product takes."""
    return max(min(triton.next_power_of_2(length), most), 16)


def _tiles(shape: Sequence[int], widest: int, elements: int) -> tuple[tuple[int, int], int, int]:
    """The grid and the tile of a kernel without a product."""
    wide = _side(shape[1], widest)
    return (triton.cdiv(shape[0], elements // wide), triton.cdiv(shape[1], wide)), elements // wide, wide


def collect(x: Tensor, sums: Tensor, copy: Tensor | None = None) -> None:
    """Add the moments of `x` to `sums`, and write it to the columns `copy`."""
    grid, *tile = _tiles(x.shape, 32, 4096)
    _collect[grid](x, copy, sums, 0 if copy is None else copy.stride(0), *x.shape, *tile)


def normalize(norm: nn.BatchNorm2d, sums: Tensor, rows: int, h: Tensor | None, out: Tensor | None) -> Tensor:
    """The table of `norm`, whose running statistics move on. Given `h`, also `out` = relu(norm(h))."""
    table = sums.new_empty(4, len(sums), dtype=torch.float32)
    grid, *tile = _tiles((1 if h is None else rows, len(sums)), 128, 4096)
    state = norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.num_batches_tracked
    _normalize[grid](h, out, sums, table, *state, norm.eps, norm.momentum, rows, len(sums), *tile)
    return table


def normalize_backward(h: Tensor, dout: Tensor, table: Tensor, dgamma: Tensor, dbeta: Tensor) -> Tensor:
    """The gradient of `h`. `dgamma` and `dbeta` come as zeros, and are filled."""
    dh = torch.empty_like(h)
    (down, across), *tile = _tiles(h.shape, 64, 2048)
    for out, programs in ((None, min(down, PROGRAMS)), (dh, down)):
        _normalize_backward[programs, across](h, dout, table, dgamma, dbeta, out, *h.shape, *tile)
    return dh
