"""`offsets.damp` in one kernel each way. Rows of the raw prediction are LD wide, and the first C count."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from rfgabor.ops.kernels import matrix

BLOCK = 2048


@triton.jit
def _elements(count: tl.tensor, LD: tl.constexpr, C: tl.constexpr, BLOCK: tl.constexpr) -> tl.tuple:
    """Each one's place in the raw prediction and in the offsets, and whether it has the latter."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    return at, at // LD * C + at % LD, (at < count) & (at % LD < C)


@triton.jit
def _damp(
    raw: tl.tensor,
    out: tl.tensor,
    mean: tl.tensor,
    share: tl.tensor,
    gain: tl.tensor,
    bound: tl.tensor,
    count: tl.tensor,
    LD: tl.constexpr,
    C: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at, place, live = _elements(count, LD, C, BLOCK)
    value = tl.load(raw + at, live, 0.0).to(tl.float32)
    decay = tl.exp(tl.abs(value) * (-2 * gain / bound))
    size = bound * (1 - decay) / (1 + decay)
    tl.store(out + place, tl.where(value < 0, -size, size), live)
    tl.atomic_add(mean, tl.sum(size) * share, sem="relaxed")


@triton.jit
def _damp_backward(
    out: tl.tensor,
    grad: tl.tensor,
    draw: tl.tensor,
    gain: tl.tensor,
    bound: tl.tensor,
    count: tl.tensor,
    LD: tl.constexpr,
    C: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    at, place, live = _elements(count, LD, C, BLOCK)
    tanh = tl.load(out + place, live, 0.0) / bound
    tl.store(draw + at, tl.load(grad + place, live, 0.0) * gain * (1 - tanh * tanh), at < count)


class Damp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, raw: Tensor, planes: int, gain: float, bound: float, mean: Tensor) -> Tensor:
        out = torch.empty_like(raw[:, :planes], dtype=torch.float32, memory_format=torch.channels_last)
        ctx.grid, ctx.shape, ctx.dtype = (triton.cdiv(raw.numel(), BLOCK),), raw.shape, raw.dtype
        ctx.numbers = float(gain), float(bound), raw.numel(), raw.shape[1], planes, BLOCK
        with torch.cuda.device_of(raw):
            _damp[ctx.grid](matrix(raw), out, mean.zero_(), 1 / out.numel(), *ctx.numbers)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        draw = torch.empty(ctx.shape, dtype=ctx.dtype, device=grad.device, memory_format=torch.channels_last)
        _damp_backward[ctx.grid](*ctx.saved_tensors, matrix(grad), draw, *ctx.numbers)
        return draw, None, None, None, None
