"""Rotaflip as one Triton kernel each way. Codes are those of `dihedral`."""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = 2048  # elements a program


@triton.jit
def move_maps(
    x: tl.tensor,
    out: tl.tensor,
    codes: tl.tensor,
    draws: tl.tensor,  # None in the backward pass, which reads `codes`; the forward pass writes them
    rate: tl.tensor,
    C: tl.constexpr,
    H: tl.constexpr,
    W: tl.constexpr,
    CHANNELS_LAST: tl.constexpr,
    BP: tl.constexpr,
    BC: tl.constexpr,
) -> None:
    pixel_blocks: tl.constexpr = (H * W + BP - 1) // BP
    channel_blocks: tl.constexpr = (C + BC - 1) // BC
    block = tl.program_id(0)
    sample = (block // (pixel_blocks * channel_blocks)).to(tl.int64)
    first = block // channel_blocks % pixel_blocks * BP
    pixel = first + tl.arange(0, BP)[:, None]
    channel = block % channel_blocks * BC + tl.arange(0, BC)[None, :]
    real = channel < C

    if draws is None:
        code = tl.load(codes + sample * C + channel, real, 0).to(tl.int32)
        code = tl.where((code == 5) | (code == 6), 11 - code, code)
    else:
        count: tl.constexpr = 8 if H == W else 4
        draw, limit = tl.load(draws + sample * C + channel, real, 1.0), tl.load(rate).to(tl.float32)
        code = tl.where(draw < limit, tl.minimum(draw / tl.maximum(limit, 1e-30) * count, count - 1), 0.0).to(tl.int32)
        tl.store(codes + sample * C + channel, code.to(tl.uint8), real & (first == 0))

    row = tl.where((code & 2) != 0, H - 1 - pixel // W, pixel // W)
    column = tl.where((code & 1) != 0, W - 1 - pixel % W, pixel % W)
    source = tl.where((code & 4) != 0, column * W + row, row * W + column)
    if C * H * W >= 2**31:
        pixel, source, channel = pixel.to(tl.int64), source.to(tl.int64), channel.to(tl.int64)
    if CHANNELS_LAST:
        here, there = pixel * C + channel, source * C + channel
    else:
        here, there = channel * (H * W) + pixel, channel * (H * W) + source
    start = sample * (C * H * W)
    live = (pixel < H * W) & real
    same = tl.load(x + start + here, live)  # one wide load serves the maps that stay
    moved = tl.load(x + start + there, live & (code != 0))
    tl.store(out + start + here, tl.where(code != 0, moved, same), live)


def _launch(x: Tensor, codes: Tensor, draws: Tensor | None, rate: Tensor | None) -> Tensor:
    batch, channels, height, width = x.shape
    channels_last = x.stride(1) == 1 and channels > 1
    x = x.contiguous(memory_format=torch.channels_last if channels_last else torch.contiguous_format)
    out = torch.empty_like(x)
    wide = min(triton.next_power_of_2(channels), 64 if channels_last else 8)
    tall = min(triton.next_power_of_2(height * width), TILE // wide)
    grid = (batch * triton.cdiv(height * width, tall) * triton.cdiv(channels, wide),)
    with torch.cuda.device_of(x):
        move_maps[grid](x, out, codes, draws, rate, channels, height, width, channels_last, tall, wide)
    return out


def forward(x: Tensor, draws: Tensor, rate: float | Tensor) -> tuple[Tensor, Tensor]:
    codes = torch.empty_like(draws, dtype=torch.uint8)
    limit = rate.to(x.device) if isinstance(rate, Tensor) else draws.new_full((), rate)
    return _launch(x, codes, draws, limit), codes


def backward(grad: Tensor, codes: Tensor) -> Tensor:
    return _launch(grad, codes, None, None)
