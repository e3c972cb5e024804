"""Convolution by Winograd's minimal filtering (Lavin and Gray 2016, arXiv 1509.09308), for a CPU in float32.

On 8×8 tiles, a 3×3 kernel takes 5 times fewer products and a 4×4 one 6 times. Cutting tiles, padding and transforming
along one axis are together one sparse matrix, which `embedding_bag` applies to rows of channels in a single pass.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

TILE = 8
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity: the choice that rounds least
CHUNK = 2**19  # transformed values at a time for each thread, so that they stay in the cache
PIECE_TILES = 128  # at a time, or reading the transformed kernels costs too much
MIN_TILES = 32  # in all, to repay transforming them
# Products saved for each channel transformed. Measured with AVX2; AVX-512 doubles the speed of products alone.
BREAK_EVEN = {"AVX2": 160, "AVX512": 320}.get(torch.backends.cpu.get_cpu_capability(), math.inf)
DOUBLING = [(2, 2), (1, 1), (0, 0), 1, (1, 1)]  # stride, padding, output padding, groups and dilation

Index = tuple[slice, slice]  # images and rows


class Sparse(NamedTuple):
    """A matrix in the compressed rows that `embedding_bag` takes."""

    columns: Tensor
    starts: Tensor
    values: Tensor

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, values: Tensor, count: int) -> "Sparse":
        rows, columns, values = (each.flatten() for each in torch.broadcast_tensors(rows, columns, values))
        order = rows.argsort(stable=True)
        starts = torch.searchsorted(rows[order], torch.arange(count + 1))
        return cls(columns[order].int(), starts.int(), values[order])

    def __call__(self, table: Tensor) -> Tensor:
        table = table.detach()  # or `embedding_bag` prepares for a gradient
        return F.embedding_bag(
            self.columns, table, self.starts, mode="sum", per_sample_weights=self.values, include_last_offset=True
        )


class Tiling:
    """Images (N, H, W, C) to their transformed tiles (TILE², tiles, C), and the adjoint."""

    def __init__(self, count: int, down: Tensor, across: Tensor) -> None:
        """`down` and `across` (TILE, tiles, side) transform one axis."""
        (tall, height), (wide, width) = down.shape[1:], across.shape[1:]
        self.shape, image = (count, height, width), torch.arange(count)[:, None]
        self.bands = bands = TILE * count * tall

        a, tile, y = down.nonzero(as_tuple=True)
        first = (a * count + image) * tall + tile, image * height + y
        self.down = Sparse.of(*first, down[a, tile, y], bands)
        self.up = Sparse.of(*first[::-1], down[a, tile, y], count * height)

        b, tile, x = across.nonzero(as_tuple=True)
        band = torch.arange(bands)[:, None]
        a, rest = band // (count * tall), band % (count * tall)
        second = ((a * TILE + b) * count * tall + rest) * wide + tile, band * width + x
        self.across = Sparse.of(*second, across[b, tile, x], TILE * bands * wide)
        self.back = Sparse.of(*second[::-1], across[b, tile, x], bands * width)

    def tiles(self, images: Tensor) -> Tensor:
        channels = images.shape[3]
        bands = self.down(images.reshape(-1, self.shape[2] * channels))
        return self.across(bands.view(-1, channels)).view(TILE**2, -1, channels)

    def images(self, tiles: Tensor) -> Tensor:
        bands = self.back(tiles.flatten(0, 1))
        return self.up(bands.view(self.bands, -1)).view(*self.shape, -1)


@functools.cache
def _transforms(kernel: int) -> tuple[Tensor, Tensor, Tensor]:
    """For the input (TILE, TILE), the output (TILE, TILE - kernel + 1) and the whole kernel (TILE², kernel²)."""

    def evaluation(terms: int) -> Tensor:
        finite = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
        return torch.cat([finite, torch.eye(terms)[-1:]])

    inputs = torch.linalg.inv(evaluation(TILE)).T
    scale = inputs.abs().amax(1, keepdim=True)
    inputs, weights = inputs / scale, evaluation(kernel) * scale
    inputs[inputs.abs() < 1e-9] = 0
    return inputs.float(), evaluation(TILE - kernel + 1).float(), torch.kron(weights, weights).float()


class Axis(NamedTuple):
    inputs: int
    padding: int  # before the first input
    outputs: int

    def tiles(self, kernel: int) -> int:
        return -(-self.outputs // (TILE - kernel + 1))


def _axes(size: Sequence[int], kernel: int, padding: tuple[int, int]) -> list[Axis]:
    return [Axis(side, pad, side + 2 * pad - kernel + 1) for side, pad in zip(size, padding, strict=True)]


@functools.lru_cache(256)
def _tilings(count: int, y: Axis, x: Axis, kernel: int) -> tuple[Tiling, Tiling]:
    """Of the input and of the output."""
    step, (reading, writing, _) = TILE - kernel + 1, _transforms(kernel)

    def laid_out(transform: Tensor, axis: Axis, start: int, side: int) -> Tensor:
        whole = torch.zeros(TILE, axis.tiles(kernel), axis.outputs + 2 * TILE)
        for tile in range(whole.shape[1]):
            whole[:, tile, tile * step : tile * step + transform.shape[1]] = transform
        return whole[:, :, start : start + side]

    inputs = (laid_out(reading, axis, axis.padding, axis.inputs) for axis in (y, x))
    outputs = (laid_out(writing, axis, 0, axis.outputs) for axis in (y, x))
    return Tiling(count, *inputs), Tiling(count, *outputs)


def _pieces(count: int, y: Axis, x: Axis, kernel: int, channels: int) -> Iterator[tuple[Index, Index, Tiling, Tiling]]:
    """A few images, or a strip of one: its place in the input and in the output, and the tilings of the two."""
    tiles = max(CHUNK * torch.get_num_threads() // (TILE**2 * channels), PIECE_TILES)
    bands = -(-tiles // x.tiles(kernel))
    together, rows = max(bands // y.tiles(kernel), 1), bands * (TILE - kernel + 1)
    for first, top in itertools.product(range(0, count, together), range(0, y.outputs, rows)):
        images, bottom = slice(first, min(first + together, count)), min(top + rows, y.outputs)
        start, stop = max(top - y.padding, 0), min(bottom - y.padding + kernel - 1, y.inputs)
        strip = Axis(stop - start, start - top + y.padding, bottom - top)
        yield (
            (images, slice(start, stop)),
            (images, slice(top, bottom)),
            *_tilings(images.stop - first, strip, x, kernel),
        )


class _Winograd(torch.autograd.Function):
    """On images (N, H, W, C). Tiles are cut again for the gradient, rather than kept."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, padding: tuple[int, int]) -> Tensor:
        outputs, inputs, ctx.kernel, _ = weight.shape
        down, across = _axes(x.shape[1:3], ctx.kernel, padding)
        ctx.pieces = list(_pieces(len(x), down, across, ctx.kernel, max(inputs, outputs)))
        taps = weight.permute(2, 3, 1, 0).reshape(ctx.kernel**2, -1)
        filters = (_transforms(ctx.kernel)[2] @ taps).view(-1, inputs, outputs)
        ctx.save_for_backward(x, filters)
        out = x.new_empty(len(x), down.outputs, across.outputs, outputs)
        for read, written, before, after in ctx.pieces:
            out[written] = after.images(torch.bmm(before.tiles(x[read]), filters))
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        x, filters = ctx.saved_tensors
        grad_x, sums = x.new_zeros(x.shape) if ctx.needs_input_grad[0] else None, torch.zeros_like(filters)
        for read, written, before, after in ctx.pieces:
            tiles = after.tiles(grad[written])
            if grad_x is not None:
                grad_x[read].add_(before.images(torch.bmm(tiles, filters.mT)))
            if ctx.needs_input_grad[1]:
                sums.baddbmm_(before.tiles(x[read]).mT, tiles)
        taps = (_transforms(ctx.kernel)[2].T @ sums.flatten(1)).view(ctx.kernel, ctx.kernel, *filters.shape[1:])
        return grad_x, taps.permute(3, 2, 0, 1), None


def winograd_conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, padding: tuple[int, int]) -> Tensor:
    """`F.conv2d` at stride 1, for a square kernel wider than its padding. Channels-last, and exact to about 1e-5."""
    out = _Winograd.apply(x.permute(0, 2, 3, 1), weight, padding)
    return (out if bias is None else out.add_(bias)).permute(0, 3, 1, 2)


def pays(x: Tensor, weight: Tensor, padding: tuple[int, int]) -> bool:
    """Transforms cost a pass over the channels, and tiles that hang over the edge cost as much as full ones."""
    outputs, inputs, kernel, wide = weight.shape
    if kernel != wide or kernel not in (2, 3, 4, 5) or inputs != x.shape[1] or max(padding) >= kernel:
        return False
    down, across = _axes(x.shape[2:], kernel, padding)
    tiles = down.tiles(kernel) * across.tiles(kernel)
    if min(down.outputs, across.outputs) < 1 or len(x) * tiles < MIN_TILES:
        return False
    filled = down.outputs * across.outputs / (tiles * (TILE - kernel + 1) ** 2)
    return filled >= 0.4 and filled * kernel**2 * inputs * outputs / (inputs + outputs) >= BREAK_EVEN


def _phases(weight: Tensor) -> Tensor:
    """A doubling 4×4 transposed kernel, as a 2×2 kernel for each of the four output pixels of an input pixel."""
    taps = weight.unflatten(3, (2, 2)).unflatten(2, (2, 2)).flip(2, 4)
    return taps.permute(3, 5, 1, 0, 2, 4).flatten(0, 2)


def _interleave(phases: Tensor, bias: Tensor | None) -> Tensor:
    out = phases.permute(0, 2, 3, 1).unflatten(3, (2, 2, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)[:, 1:-1, 1:-1]
    return (out.contiguous() if bias is None else out + bias).permute(0, 3, 1, 2)


def _plain(x: Tensor, weight: Tensor) -> bool:
    return x.ndim == 4 and x.is_cpu and x.dtype == weight.dtype == torch.float32


class WinogradMode(TorchFunctionMode):
    """Within it, any module's float32 convolutions on a CPU go this way where it pays."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.conv2d and len(args) == 7:  # as modules call it
            x, weight, bias, stride, padding, dilation, _ = args
            dense = stride == dilation == (1, 1) and isinstance(padding, tuple)
            if dense and _plain(x, weight) and pays(x, weight, padding):
                return winograd_conv2d(x, weight, bias, padding)
        if func is F.conv_transpose2d and len(args) == 8 and _plain(*args[:2]):
            x, weight, bias, *geometry = args
            if weight.shape[2:] == (4, 4) and geometry == DOUBLING and pays(x, phases := _phases(weight), (1, 1)):
                return _interleave(winograd_conv2d(x, phases, None, (1, 1)), bias)
        return func(*args, **(kwargs or {}))
