"""Bilinear sampling as Triton kernels. `PortableSampler` defines what they compute."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from rfgabor.ops.deform_geometry import INT32_LIMIT, Axis
from rfgabor.ops.deform_portable import PortableSampler

TILE = 1024  # table elements that a program reads for each corner
MIXED_TILE = 4096  # the most accumulators a program holds

# A geometry `y` or `x` is an Axis as a plain tuple. A table has MAPS maps of D channels at each pixel.


@triton.jit
def _neighbours(shift: tl.tensor, output: tl.tensor, tap: tl.tensor, axis: tl.tuple) -> tl.tuple:
    """Along one axis: the pixel before each point, the fraction beyond it, and whether it and the next exist."""
    size, kernel, stride, padding, dilation, outputs = axis
    reach = (size + outputs * stride + kernel * dilation + padding) * 1.0
    shift = shift.to(tl.float32)
    shift = tl.where(shift > reach, reach, tl.where(shift < -reach, -reach, shift))
    whole = tl.floor(shift)  # a NaN offset stays in the fraction, and never reaches an address
    low = output * stride + tap * dilation - padding + tl.where(whole == whole, whole, 0.0).to(output.dtype)
    return low, shift - whole, (low >= 0) & (low < size), (low >= -1) & (low < size - 1)


@triton.jit
def _locate(
    offset: tl.tensor,
    slot: tl.tensor,
    pixel: tl.tensor,
    tap: tl.tensor,
    layer: tl.tensor,
    live: tl.tensor,
    y: tl.tuple,
    x: tl.tuple,
    MAPS: tl.constexpr,
) -> tl.tuple:
    """The table row of each point's upper left corner, its two fractions, and which of its corners exist."""
    row, fy, top, bottom = _neighbours(tl.load(offset + 2 * slot, live, 0.0), pixel // x[5] % y[5], tap // x[1], y)
    column, fx, left, right = _neighbours(tl.load(offset + 2 * slot + 1, live, 0.0), pixel % x[5], tap % x[1], x)
    top, bottom = top & live, bottom & live
    first = ((pixel // x[5] // y[5] * y[0] + row) * x[0] + column) * MAPS + layer
    return first, fy, fx, (top & left, top & right, bottom & left, bottom & right)


@triton.jit
def _corners(at: tl.tensor, exist: tl.tuple, real: tl.tensor, across: tl.tensor, down: tl.tensor) -> tl.tuple:
    a, b = tl.load(at, exist[0] & real, 0.0), tl.load(at + across, exist[1] & real, 0.0)
    c, d = tl.load(at + down, exist[2] & real, 0.0), tl.load(at + down + across, exist[3] & real, 0.0)
    return a.to(tl.float32), b.to(tl.float32), c.to(tl.float32), d.to(tl.float32)


@triton.jit
def _blend(
    table: tl.tensor,
    mask: tl.tensor,
    slot: tl.tensor,
    live: tl.tensor,
    place: tl.tuple,
    channel: tl.tensor,
    steps: tl.tuple,
    D: tl.constexpr,
) -> tl.tensor:
    first, fy, fx, exist = place
    a, b, c, d = _corners(table + first * D + channel, exist, channel < D, steps[0], steps[1])
    upper, lower = a + (b - a) * fx, c + (d - c) * fx
    value = upper + (lower - upper) * fy
    if mask is not None:
        value *= tl.load(mask + slot, live, 0.0).to(tl.float32)
    return value


@triton.jit
def sample_forward(
    table: tl.tensor,
    offset: tl.tensor,
    mask: tl.tensor,
    mix: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,  # of points; with `mix`, of output pixels
    y: tl.tuple,
    x: tl.tuple,
    K: tl.constexpr,
    G: tl.constexpr,
    D: tl.constexpr,
    V: tl.constexpr,
    INDEX: tl.constexpr,
    BP: tl.constexpr,
    BD: tl.constexpr,
    BV: tl.constexpr,
) -> None:
    MAPS: tl.constexpr = G if mix is None else K
    item = tl.program_id(0).to(INDEX) * BP + tl.arange(0, BP)[:, None]
    channel = tl.program_id(1) * BD + tl.arange(0, BD)[None, :]
    live = item < count
    steps = (MAPS * D, tl.full((), MAPS * D, INDEX) * x[0])
    if mix is None:
        pixel, tap, group = item // (K * G), item // G % K, item % G
        slot = (pixel * G + group) * K + tap
        place = _locate(offset, slot, pixel, tap, group, live, y, x, MAPS)
        value = _blend(table, mask, slot, live, place, channel, steps, D)
        tl.store(out + item * D + channel, value, live & (channel < D))
    else:
        v = tl.arange(0, BV)[None, None, :]
        total = tl.zeros((BP, BD, BV), tl.float32)
        for k in range(K):
            place = _locate(offset, item * K + k, item, k, k, live, y, x, MAPS)
            value = _blend(table, mask, item * K + k, live, place, channel, steps, D)
            total += value[:, :, None] * tl.load(mix + v * K + k, v < V, 0.0).to(tl.float32)
        tl.store(out + (item * D + channel)[:, :, None] * V + v, total, (live & (channel < D))[:, :, None] & (v < V))


@triton.jit
def sample_backward(
    table: tl.tensor,
    offset: tl.tensor,
    mask: tl.tensor,
    mix: tl.tensor,
    grad: tl.tensor,
    grad_table: tl.tensor,
    grad_offset: tl.tensor,
    grad_mask: tl.tensor,
    count: tl.tensor,  # of points
    y: tl.tuple,
    x: tl.tuple,
    K: tl.constexpr,
    G: tl.constexpr,
    D: tl.constexpr,
    V: tl.constexpr,
    INDEX: tl.constexpr,
    BP: tl.constexpr,
    BD: tl.constexpr,
    BV: tl.constexpr,
) -> None:
    MAPS: tl.constexpr = G if mix is None else K
    point = tl.program_id(0).to(INDEX) * BP + tl.arange(0, BP)[:, None]
    live, pixel, tap, group = point < count, point // (K * G), point // G % K, point % G
    slot = (pixel * G + group) * K + tap
    first, fy, fx, exist = _locate(offset, slot, pixel, tap, group if mix is None else tap, live, y, x, MAPS)
    across, down = MAPS * D, tl.full((), MAPS * D, INDEX) * x[0]
    weight = tl.full((BP, 1), 1.0, tl.float32) if mask is None else tl.load(mask + slot, live, 0.0).to(tl.float32)
    dy, dx, dmask = tl.zeros((BP, BD), tl.float32), tl.zeros((BP, BD), tl.float32), tl.zeros((BP, BD), tl.float32)
    for start in range(0, D, BD):
        channel = start + tl.arange(0, BD)[None, :]
        real = live & (channel < D)
        if mix is None:
            g = tl.load(grad + point * D + channel, real, 0.0).to(tl.float32)
        else:
            v = tl.arange(0, BV)[None, None, :]
            mixed = tl.load(grad + (pixel * D + channel)[:, :, None] * V + v, real[:, :, None] & (v < V), 0.0)
            shares = tl.load(mix + v * K + tap[:, :, None], v < V, 0.0)
            g = tl.sum(mixed.to(tl.float32) * shares.to(tl.float32), 2)
        at = first * D + channel
        a, b, c, d = _corners(table + at, exist, real, across, down)
        upper, lower = a + (b - a) * fx, c + (d - c) * fx
        dmask += g * (upper + (lower - upper) * fy)
        g *= weight
        dy += g * (lower - upper)
        dx += g * ((b - a) * (1 - fy) + (d - c) * fy)
        tl.atomic_add(grad_table + at, g * ((1 - fy) * (1 - fx)), exist[0] & real, sem="relaxed")
        tl.atomic_add(grad_table + at + across, g * ((1 - fy) * fx), exist[1] & real, sem="relaxed")
        tl.atomic_add(grad_table + at + down, g * (fy * (1 - fx)), exist[2] & real, sem="relaxed")
        tl.atomic_add(grad_table + at + down + across, g * (fy * fx), exist[3] & real, sem="relaxed")
    tl.store(grad_offset + 2 * slot, tl.sum(dy, 1)[:, None], live)
    tl.store(grad_offset + 2 * slot + 1, tl.sum(dx, 1)[:, None], live)
    if mask is not None:
        tl.store(grad_mask + slot, tl.sum(dmask, 1)[:, None], live)


class TritonSampler:
    """`PortableSampler`'s interface. The table's gradient is added up with atomics, in an order that varies."""

    def __init__(self, offset: Tensor, mask: Tensor | None, mix: Tensor | None, y: Axis, x: Axis) -> None:
        self.offset = offset.permute(0, 2, 3, 1).contiguous()
        self.mask = None if mask is None else mask.permute(0, 2, 3, 1).contiguous()
        self.mix = None if mix is None else mix.contiguous()
        self.axes, self.taps = (tuple(y), tuple(x)), y.kernel * x.kernel
        self.pixels, self.points = self.offset.shape[:3].numel(), offset.numel() // 2

    def _constants(self, table: Tensor, samples: Tensor) -> dict[str, Any]:
        depth, mixes = table.shape[-1], 1 if self.mix is None else len(self.mix)
        block_v = triton.next_power_of_2(mixes)
        tile = max(min(TILE, MIXED_TILE // block_v), 1)
        block_d = min(triton.next_power_of_2(depth), 64, tile)
        small = max(table.numel(), samples.numel(), self.offset.numel()) < INT32_LIMIT
        shape = {"K": self.taps, "G": self.points // (self.pixels * self.taps), "D": depth, "V": mixes}
        tiles = {"BP": min(tile // block_d, 128), "BD": block_d, "BV": block_v}
        return {**shape, "INDEX": tl.int32 if small else tl.int64, **tiles}

    def sample(self, table: Tensor) -> Tensor:
        if self.mix is None:
            count, out = self.points, table.new_empty(self.pixels, self.taps, *table.shape[-2:])
        else:
            count, out = self.pixels, table.new_empty(self.pixels, table.shape[-1], len(self.mix))
        constants = self._constants(table, out)
        grid = (triton.cdiv(count, constants["BP"]), triton.cdiv(constants["D"], constants["BD"]))
        with torch.cuda.device_of(table):
            sample_forward[grid](table, self.offset, self.mask, self.mix, out, count, *self.axes, **constants)
        return out

    def backward(self, table: Tensor, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        grad_table, grad_offset = torch.zeros_like(table, dtype=torch.float32), torch.empty_like(self.offset)
        grad_mask = None if self.mask is None else torch.empty_like(self.mask)
        tensors = (table, self.offset, self.mask, self.mix, grad.contiguous(), grad_table, grad_offset, grad_mask)
        constants = self._constants(table, grad)
        with torch.cuda.device_of(table):
            sample_backward[(triton.cdiv(self.points, constants["BP"]),)](
                *tensors, self.points, *self.axes, **constants
            )
        grad_mask = None if grad_mask is None else grad_mask.permute(0, 3, 1, 2)
        return grad_table.to(table.dtype), grad_offset.permute(0, 3, 1, 2), grad_mask


def self_test(device: torch.device) -> None:
    """Raise unless both forms of both kernels agree with the portable sampler in float64 on the CPU."""
    y, x = Axis(5, 3, 1, 1, 1, 5), Axis(6, 2, 2, 1, 1, 4)
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu")

    def there(tensor: Tensor | None) -> Any:
        return None if tensor is None else tensor.to(device, torch.float32)

    for groups, maps, mask, mix in ((2, 2, draw(2, 12, 5, 4), None), (1, 6, None, draw(3, 6))):
        table, offset = draw(2, 5, 6, maps, 12), draw(2, 12 * groups, 5, 4)
        portable = PortableSampler(offset, mask, mix, y, x)
        kernels = TritonSampler(there(offset), there(mask), there(mix), y, x)
        samples = portable.sample(table)
        got = kernels.sample(there(table)), *kernels.backward(there(table), there(samples))
        want = [there(tensor) for tensor in (samples, *portable.backward(table, samples))]
        torch.testing.assert_close(list(got), want, rtol=1e-3, atol=1e-3)
