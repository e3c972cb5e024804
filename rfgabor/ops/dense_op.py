"""The fused dense block under autograd. The convolution and regularizer in the middle of a layer stay modules.

The features share one buffer, and so do their gradients. Autograd cannot see that, so an empty tensor, `order`, goes
from each writer to the later readers and writers: the backward pass then runs all of a feature's readers first.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rfgabor.ops import dense_triton as kernels
from rfgabor.ops import norm_triton as norms
from rfgabor.ops.kernels import matrix

ALIGN = 4  # elements: Triton compiles anew for a pointer that is off a 16-byte boundary


def fused(x: Tensor, layers: Sequence[Any], dtype: torch.dtype) -> Tensor:
    """The block, with its 1×1 convolutions in `dtype`."""
    features = _Features(x, layers, dtype)
    with torch.cuda.device_of(x):
        order = _Append.apply(x, None, features)
        for number, layer in enumerate(layers):
            norm1, _, _, norm2, _, *middle = layer
            new = _Bottleneck.apply(order, features, number, norm1, norm2, *features.parameters[number])
            for module in middle:
                new = module(new)
            if new.shape != (len(x), layer.conv2.out_channels, *x.shape[2:]):
                raise ValueError(f"Dense layer {number + 1} gave {tuple(new.shape)}, which does not fit its block.")
            order = _Append.apply(new, order, features)
    return _Close.apply(order, features)


def _zeros(shapes: Sequence[Sequence[int]], dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    """Many zeroed tensors for the price of one kernel."""
    sizes = [math.prod(shape) for shape in shapes]
    padded = [size + -size % ALIGN for size in sizes]
    parts = torch.zeros(sum(padded), dtype=dtype, device=device).split(padded)
    return [part[:size].view(shape) for part, size, shape in zip(parts, sizes, shapes, strict=True)]


class _Features:
    """What one pass through one block shares."""

    def __init__(self, x: Tensor, layers: Sequence[Any], dtype: torch.dtype) -> None:
        self.pixels, self.dtype, self.filled = (len(x), *x.shape[2:]), dtype, 0
        self.parameters = [
            (each.norm1.weight, each.norm1.bias, each.conv1.weight, each.norm2.weight, each.norm2.bias)
            for each in layers
        ]
        width = x.shape[1] + sum(layer.conv2.out_channels for layer in layers)
        self.x = x.new_empty(math.prod(self.pixels), width)
        shapes = [(width, 2), *((layer.conv1.out_channels, 2) for layer in layers)]
        self.sums, *self.neck_sums = _zeros(shapes, torch.float64, x.device)

    def maps(self, rows: Tensor) -> Tensor:
        return rows.view(*self.pixels, -1).permute(0, 3, 1, 2)

    def start_backward(self, grad: Tensor) -> None:
        self.dx = torch.empty_like(self.x)
        self.maps(self.dx).copy_(grad)  # it is added to, and `grad` may have other owners
        shapes = [self.sums.shape, *(parameter.shape for own in self.parameters for parameter in own)]
        self.owed, *grads = _zeros(shapes, torch.float32, grad.device)
        parts = iter(grads)
        self.grads = {number: [next(parts) for _ in own] for number, own in enumerate(self.parameters)}


class _Append(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, new: Tensor, order: Tensor | None, features: _Features) -> Tensor:
        ctx.features, ctx.columns = features, slice(features.filled, features.filled + new.shape[1])
        features.filled += new.shape[1]
        norms.collect(matrix(new), features.sums[ctx.columns], features.x[:, ctx.columns])
        return new.new_empty(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None, None]:
        f, own = ctx.features, ctx.columns
        grad = kernels.append_backward(f.x[:, own], f.dx[:, own], f.sums[own], f.owed[own])
        if not own.start:
            del f.dx
        return f.maps(grad), None, None


class _Bottleneck(torch.autograd.Function):
    """Norm, ReLU, 1×1 convolution, norm and ReLU, on all the features so far."""

    @staticmethod
    def forward(ctx: Any, order: Tensor, f: _Features, number: int, norm1: Any, norm2: Any, *own: Tensor) -> Tensor:
        weight, rows, sums = own[2], len(f.x), f.neck_sums[number]
        if weight.shape[1] != f.filled:
            raise ValueError(f"A dense layer takes {weight.shape[1]} channels, and was given {f.filled}.")
        h, out = (f.x.new_empty(rows, len(weight), dtype=f.dtype) for _ in range(2))
        first = norms.normalize(norm1, f.sums[: f.filled], rows, None, None)
        kernels.project(f.x[:, : f.filled], first, matrix(weight), h, sums)
        ctx.save_for_backward(weight, h, first, norms.normalize(norm2, sums, rows, h, out))
        ctx.features, ctx.number = f, number
        return f.maps(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        f, (weight, h, first, second) = ctx.features, ctx.saved_tensors
        # Popped, since autograd copies a gradient that has another owner.
        dgamma1, dbeta1, dw, dgamma2, dbeta2 = f.grads.pop(ctx.number)
        dh = norms.normalize_backward(h, matrix(grad), second, dgamma2, dbeta2)
        x = f.x[:, : weight.shape[1]]
        kernels.project_backward(x, f.dx, f.owed, first, dgamma1, dbeta1, matrix(weight), dw, dh)
        dw = dw.as_strided(weight.shape, weight.stride())  # DDP compares even the strides of the two 1s
        return None, None, None, None, None, dgamma1, dbeta1, dw, dgamma2, dbeta2


class _Close(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, order: Tensor, features: _Features) -> Tensor:
        ctx.features = features
        return features.maps(features.x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None]:
        ctx.features.start_backward(grad)
        return None, None
