"""Bilinear sampling by `grid_sample`: for exported models, and for tables of a few channels on a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rfgabor.ops.deform_geometry import Axis


def _grid(offset: Tensor, y: Axis, x: Axis, height: int, width: int) -> Tensor:
    """The points as (B·G, K, h, w, 2), in `grid_sample`'s coordinates for a canvas of `height` by `width`."""
    dtype = torch.promote_types(offset.dtype, torch.float32)

    def normalized(shift: Tensor, axis: Axis, size: int, taps: tuple[int, ...], outputs: tuple[int, ...]) -> Tensor:
        tap = torch.arange(axis.kernel, device=offset.device, dtype=dtype).view(taps) * axis.dilation
        start = torch.arange(axis.outputs, device=offset.device, dtype=dtype).view(outputs) * axis.stride
        return (shift + (start + tap - axis.padding)).clamp(-2, size + 1) * (2 / size) + (1 / size - 1)

    dy, dx = offset.contiguous().to(dtype).view(-1, y.kernel, x.kernel, 2, y.outputs, x.outputs).unbind(3)
    pair = normalized(dx, x, width, (-1, 1, 1), (-1,)), normalized(dy, y, height, (-1, 1, 1, 1), (-1, 1))
    return torch.stack(pair, -1).flatten(1, 2)


def exportable_deform_conv(
    input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, y: Axis, x: Axis
) -> Tensor:
    """Deformable convolution from operators that ONNX has, so that an exported model needs nothing of ours."""
    taps, channels, grid = y.kernel * x.kernel, input.shape[1], _grid(offset, y, x, y.size, x.size)
    images = input.to(grid.dtype).reshape(-1, channels // (offset.shape[1] // (2 * taps)), y.size, x.size)
    columns = F.grid_sample(images, grid.flatten(1, 2), align_corners=False)
    if mask is not None:
        columns = columns * mask.reshape(-1, 1, taps * y.outputs, x.outputs)
    columns = columns.to(input.dtype).reshape(-1, channels * taps, y.outputs, x.outputs)
    return F.conv2d(columns, weight.flatten(1)[..., None, None], groups=channels // weight.shape[1])


class GridSampler:
    """`PortableSampler`'s interface, vectorized over points instead of channels."""

    def __init__(self, offset: Tensor, mask: Tensor | None, mix: Tensor | None, y: Axis, x: Axis) -> None:
        # On a canvas whose sides are powers of two, a whole pixel survives normalization. Otherwise rounding would
        # pick the side of its one-sided gradient, and all offsets start out at whole pixels.
        self.canvas = height, width = 1 << (y.size - 1).bit_length(), 1 << (x.size - 1).bit_length()
        grid = _grid(offset, y, x, height, width)
        self.grid = grid.flatten(1, 2) if mix is None else grid.flatten(0, 1)
        self.images, self.taps, self.offset_shape = len(offset), y.kernel * x.kernel, offset.shape
        self.mask = None if mask is None else mask.to(grid.dtype).reshape(len(self.grid), 1, *self.grid.shape[1:3])
        self.mix = None if mix is None else mix.to(grid.dtype)

    def _planes(self, table: Tensor) -> Tensor:
        images, height, width, maps, depth = table.shape
        planes = self.grid.new_zeros(images, maps, depth, *self.canvas)
        planes[..., :height, :width] = table.permute(0, 3, 4, 1, 2)
        return planes.flatten(0, 1)

    def sample(self, table: Tensor) -> Tensor:
        samples = F.grid_sample(self._planes(table), self.grid, align_corners=False)
        if self.mask is not None:
            samples *= self.mask
        if self.mix is None:
            samples = samples.view(self.images, *table.shape[3:], self.taps, -1).permute(0, 4, 3, 1, 2)
        else:
            samples = self.mix.expand(self.images, -1, -1) @ samples.view(self.images, self.taps, -1)
            samples = samples.unflatten(2, (table.shape[4], -1)).permute(0, 3, 2, 1)
        return samples.contiguous().flatten(0, 1).to(table.dtype)

    def backward(self, table: Tensor, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        (images, height, width, maps, depth), planes, grad = table.shape, self._planes(table), grad.to(self.grid.dtype)
        if self.mix is None:
            grad = grad.reshape(images, -1, self.taps, maps, depth).permute(0, 3, 4, 2, 1)
        else:
            grad = grad.reshape(images, -1, depth, len(self.mix)).permute(0, 3, 2, 1).flatten(2)
            grad = self.mix.T.expand(images, -1, -1) @ grad
        grad, grad_mask = grad.contiguous().view(-1, depth, *self.grid.shape[1:3]), None
        if self.mask is not None:
            grad_mask = (grad * F.grid_sample(planes, self.grid, align_corners=False)).sum(1)
            grad, grad_mask = grad * self.mask, grad_mask.view(images, -1, *self.offset_shape[2:])
        planes, grid = torch.ops.aten.grid_sampler_2d_backward(grad, planes, self.grid, 0, 0, False, (True, True))
        dx, dy = grid.view(images, -1, *self.offset_shape[2:], 2).unbind(-1)
        grad_offset = torch.stack([dy * (2 / self.canvas[0]), dx * (2 / self.canvas[1])], 2).flatten(1, 2)
        grad_table = planes[..., :height, :width].unflatten(0, (images, maps)).permute(0, 3, 4, 1, 2)
        return grad_table.contiguous().to(table.dtype), grad_offset, grad_mask
