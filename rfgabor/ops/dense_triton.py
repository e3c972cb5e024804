"""What the fused dense block needs beyond `norm_triton`, whose matrices, `sums` and `table` it shares.

`owed` (C, 2) is the part of a feature's gradient that comes through its batch statistics, a + b·(x - mean), times -P.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from rfgabor.ops.norm_triton import PROGRAMS, _add, _add_moments, _columns, _row, _rows, _side, _tiles

NECK = 128  # columns of the bottleneck that one launch of `_project_backward` holds


@triton.jit
def _append_backward(
    x: tl.tensor,
    dx: tl.tensor,
    sums: tl.tensor,
    owed: tl.tensor,
    dnew: tl.tensor,
    LD: tl.tensor,
    P: tl.tensor,
    C: tl.tensor,
    BP: tl.constexpr,
    BC: tl.constexpr,
) -> None:
    p, c = _rows(tl.program_id(0), BP), _columns(BC)
    live, at = (p < P) & (c < C)[None, :], p * LD + c[None, :]
    centred = tl.load(x + at, live, 0.0).to(tl.float32) - _row(sums, 2 * c, 2 * C) / P
    through = _row(owed, 2 * c, 2 * C) + _row(owed + 1, 2 * c, 2 * C) * centred
    tl.store(dnew + p * C + c[None, :], tl.load(dx + at, live, 0.0).to(tl.float32) - through * (1.0 / P), live)


@triton.jit
def _project(
    x: tl.tensor,
    table: tl.tensor,
    w: tl.tensor,
    h: tl.tensor,
    sums: tl.tensor,
    LD: tl.tensor,
    P: tl.tensor,
    C: tl.tensor,
    N: tl.tensor,
    BP: tl.constexpr,
    BN: tl.constexpr,
    BC: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    p, n = _rows(tl.program_id(0), BP), _columns(BN)
    total = tl.zeros((BP, BN), tl.float32)
    for start in range(0, C, BC):
        c = start + tl.arange(0, BC)
        value = tl.load(x + p * LD + c[None, :], (p < P) & (c < C)[None, :], 0.0).to(tl.float32)
        value = value * _row(table, c, C) + _row(table + C, c, C)
        active = tl.where(value < 0, 0.0, value).to(h.dtype.element_ty)
        weight = tl.load(w + n[None, :] * C + c[:, None], (n < N)[None, :] & (c < C)[:, None], 0.0)
        total = tl.dot(active, weight.to(active.dtype), total, input_precision=PRECISION)
    rounded = total.to(h.dtype.element_ty)
    tl.store(h + p * N + n[None, :], rounded, (p < P) & (n < N)[None, :])
    _add_moments(sums, rounded.to(tl.float32), p, n, P, N)


@triton.jit
def _project_backward(
    x: tl.tensor,
    dx: tl.tensor,
    owed: tl.tensor,
    table: tl.tensor,
    dgamma: tl.tensor,
    dbeta: tl.tensor,
    w: tl.tensor,
    dw: tl.tensor,
    dh: tl.tensor,
    LD: tl.tensor,
    LH: tl.tensor,
    P: tl.tensor,
    C: tl.tensor,
    N: tl.tensor,
    BP: tl.constexpr,
    BN: tl.constexpr,
    BC: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    c, n = _columns(BC), tl.arange(0, BN)
    scale, shift, mean = _row(table, c, C), _row(table + C, c, C), _row(table + 2 * C, c, C)
    tap, real = n[:, None] * C + c[None, :], (n < N)[:, None] & (c < C)[None, :]
    weight = tl.load(w + tap, real, 0.0).to(dh.dtype.element_ty)
    dweight = tl.zeros((BN, BC), tl.float32)
    plain, weighted = tl.zeros((BP, BC), tl.float32), tl.zeros((BP, BC), tl.float32)
    # Stages given here, not at the launch, also fetch `dx` ahead, although it feeds no product.
    for tile in tl.range(tl.program_id(0), tl.cdiv(P, BP), tl.num_programs(0), num_stages=3):
        p = _rows(tile, BP)
        live, at = (p < P) & (c < C)[None, :], p * LD + c[None, :]
        value, earlier = tl.load(x + at, live, 0.0).to(tl.float32), tl.load(dx + at, live, 0.0).to(tl.float32)
        grad = tl.load(dh + p * LH + n[None, :], (p < P) & (n < N)[None, :], 0.0)
        active = tl.maximum(value * scale + shift, 0.0)
        dweight = tl.dot(tl.trans(grad), active.to(grad.dtype), dweight, input_precision=PRECISION)
        dactive = tl.where(active > 0, tl.dot(grad, weight, input_precision=PRECISION), 0.0)
        plain += dactive
        weighted += dactive * (value - mean)
        tl.store(dx + at, earlier + dactive * scale, live)
    _add(dw + tap, dweight, real)
    gain, inverse = tl.load(table + c, c < C, 0.0), tl.load(table + 3 * C + c, c < C, 0.0)
    dshift, dscale = tl.sum(plain, 0), tl.sum(weighted, 0) * inverse
    _add(dbeta + c, dshift, c < C)
    _add(dgamma + c, dscale, c < C)
    _add(owed + 2 * c, dshift * gain, c < C)
    _add(owed + 2 * c + 1, dscale * gain * inverse, c < C)


def _precision() -> str:
    """Of float32 products, as in the convolution that they stand for."""
    return "tf32" if torch.backends.cudnn.allow_tf32 else "ieee"


def append_backward(x: Tensor, dx: Tensor, sums: Tensor, owed: Tensor) -> Tensor:
    """The whole gradient of the columns `x`, once all their readers have added to `dx` and `owed`."""
    dnew = x.new_empty(x.shape)
    grid, *tile = _tiles(x.shape, 32, 2048)
    _append_backward[grid](x, dx, sums, owed, dnew, x.stride(0), *x.shape, *tile)
    return dnew


def project(x: Tensor, table: Tensor, w: Tensor, h: Tensor, sums: Tensor) -> None:
    """`h` = relu(norm(x)) @ w.T, with its moments added to `sums`."""
    (rows, channels), neck = x.shape, len(w)
    # Few rows take small tiles, to reach every processor.
    tall, wide, deep = (128, 128, 32) if rows > 10_000 else (64, 64, 64) if rows > 2000 else (32, 32, 128)
    if h.dtype == torch.float32:
        tall, wide, deep = min(tall, 64), min(wide, 64), 16
    wide = _side(neck, wide)
    _project[triton.cdiv(rows, tall), triton.cdiv(neck, wide)](
        *(x, table, w, h, sums, x.stride(0), rows, channels, neck, tall, wide, deep, _precision()),
        num_warps=8 if tall == 128 else 4,
    )


def project_backward(
    x: Tensor, dx: Tensor, owed: Tensor, table: Tensor, dgamma: Tensor, dbeta: Tensor, w: Tensor, dw: Tensor, dh: Tensor
) -> None:
    """Add what follows from `dh` to `dx`, `owed`, `dgamma`, `dbeta` and `dw`."""
    rows, channels = x.shape
    tall, wide = (32, 32) if dh.dtype == torch.float32 else (64, 64)
    across = triton.cdiv(channels, wide)
    grid = min(triton.cdiv(rows, 2 * tall), max(PROGRAMS // across, 1)), across
    # All of it is linear in `dh`, so a wide bottleneck is taken in parts.
    for part, dpart, grad in zip(w.split(NECK), dw.split(NECK), dh.split(NECK, 1), strict=True):
        _project_backward[grid](
            *(x, dx, owed, table, dgamma, dbeta, part, dpart, grad, x.stride(0), dh.stride(0)),
            *(rows, channels, len(part), tall, _side(len(w), NECK), wide, _precision()),
            num_warps=8,
        )
