"""The registered operator behind `deform_conv2d`: matrix products around a sampler, a few images at a time.

Sampling is linear, so it commutes with each tap's matrix. *Sampling first* gathers the input's channels and keeps
nothing for the backward pass; *multiplying first* gathers the output's, and keeps the products.
Tensors come in and go out with channels last: (B, H, W, C).
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from rfgabor.ops.deform_geometry import Axis, axes
from rfgabor.ops.deform_grid import GridSampler
from rfgabor.ops.deform_portable import PortableSampler
from rfgabor.ops.kernels import use_kernel

# Elements of scratch space for one chunk of images: within the last-level cache, and enough to keep a GPU busy.
CPU_CHUNK, GPU_CHUNK = 2**21, 2**23
NARROW = 4  # on a CPU, this many channels are sampled faster a plane at a time; twice as many, if multiplied first


def _self_test(device: torch.device) -> None:
    from rfgabor.ops.deform_triton import self_test

    self_test(device)


def _sampler_class(source: Tensor, depth: float) -> Any:
    # The kernels add with atomics, in an order that varies, and compute in float32.
    exact = torch.are_deterministic_algorithms_enabled() or source.dtype == torch.float64
    if exact or not use_kernel(_self_test, source.device):
        return GridSampler if source.is_cpu and depth <= NARROW else PortableSampler
    from rfgabor.ops.deform_triton import TritonSampler

    return TritonSampler


def _chunks(source: Tensor, weight: Tensor, y: Axis, x: Axis, multiply_first: bool) -> Iterator[slice]:
    pixels = max(y.outputs * x.outputs, y.size * x.size if multiply_first else 0)
    scratch = pixels * y.kernel * x.kernel * (len(weight) if multiply_first else source.shape[-1])
    # Each chunk reads all the weights, so it must not be smaller than they are.
    budget = max(CPU_CHUNK if source.device.type == "cpu" else GPU_CHUNK, 2 * weight.numel())
    count = min(-(-len(source) * scratch // budget), len(source))
    return (slice(i * len(source) // count, (i + 1) * len(source) // count) for i in range(count))


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    # A batched product does not split a long inner dimension over the GPU, as a single one does.
    return (a[0] @ b[0])[None] if len(a) == 1 else a @ b


class _Product:
    """A kernel (O, C/groups, kh, kw) as a batch of matrices, and its products with columns (P, K, C) of samples."""

    def __init__(self, weight: Tensor, mix: Tensor | None, channels: int) -> None:
        self.mix, self.groups, self.shape = mix, channels // weight.shape[1], weight.shape
        taps = weight.permute(0, 2, 3, 1).flatten(1, 2)
        # One matrix a group; or one a tap, if the taps are to be mixed.
        self.matrices = taps.reshape(self.groups, len(taps) // self.groups, -1) if mix is None else taps.transpose(0, 1)
        self.matrices = self.matrices.contiguous()

    def _split(self, columns: Tensor) -> Tensor:
        if self.mix is not None:
            return columns.flatten(2).transpose(0, 1)
        return columns.view(*columns.shape[:2], self.groups, -1).permute(2, 0, 1, 3).flatten(2)

    def forward(self, columns: Tensor) -> Tensor:
        out = _matmul(self._split(columns), self.matrices.mT)
        return out.transpose(0, 1) if self.mix is None else (self.mix @ out.flatten(1)).T

    def backward(self, columns: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of the columns and of the kernel."""
        pixels, taps, *_ = shape = columns.shape
        if self.mix is None:
            grad = grad.view(pixels, self.groups, -1).transpose(0, 1)
        else:
            grad = (self.mix.T @ grad.view(-1, len(self.mix)).T).view(taps, pixels, -1)
        kernel = _matmul(grad.mT, self._split(columns))
        del columns  # its gradient takes its place in memory
        grad = _matmul(grad, self.matrices)
        if self.mix is None:
            grad = grad.unflatten(2, (taps, -1)).permute(1, 2, 0, 3)
        else:
            grad, kernel = grad.transpose(0, 1), kernel.transpose(0, 1)
        return grad.reshape(shape), kernel.reshape(self.shape[0], *self.shape[2:], -1).permute(0, 3, 1, 2)


def _tap_matrix(weight: Tensor) -> Tensor:
    return weight.permute(2, 3, 0, 1).flatten(0, 2)


def _outputs(
    source: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    mix: Tensor | None,
    geometry: list[int],
    multiply_first: bool,
) -> tuple[Tensor, Tensor]:
    y, x = axes(geometry)
    channels = weight.shape[0] * (1 if mix is None else mix.shape[0])
    kept = (*source.shape[:3], y.kernel * x.kernel, weight.shape[0]) if multiply_first else (0,)
    return source.new_empty(source.shape[0], y.outputs, x.outputs, channels), source.new_empty(kept)


@torch.library.custom_op("rfgabor::deform_conv", mutates_args=())
def deform_conv(
    source: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    mix: Tensor | None,
    geometry: list[int],
    multiply_first: bool,
) -> tuple[Tensor, Tensor]:
    """The output, and the products kept for the backward pass.

    `mix` (V, K) gives output m·V + v the kernel weight[m] ∘ mix[v], and gets no gradient. It needs a single group;
    multiplying first needs `mix` and a single offset group.
    """
    out, products = _outputs(source, offset, mask, weight, mix, geometry, multiply_first)
    (y, x), channels = axes(geometry), source.shape[-1]
    groups = offset.shape[1] // (2 * y.kernel * x.kernel)
    with torch.autocast(source.device.type, enabled=False):
        sampler_class = _sampler_class(source, len(weight) / 2 if multiply_first else channels // groups)
        if multiply_first:
            torch.mm(source.flatten(0, 2), _tap_matrix(weight).T, out=products.flatten(3).flatten(0, 2))
        else:
            product = _Product(weight, mix, channels)
        for part in _chunks(source, weight, y, x, multiply_first):
            weights = None if mask is None else mask[part]
            sampler = sampler_class(offset[part], weights, mix if multiply_first else None, y, x)
            if multiply_first:
                result = sampler.sample(products[part])
            else:
                result = product.forward(sampler.sample(source[part].contiguous().unflatten(3, (groups, -1))))
            out[part].view(result.shape).copy_(result)
    return out, products


def _gradients(
    grad: Tensor, products: Tensor, source: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, *_: object
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    grad_mask = offset.new_empty(0) if mask is None else torch.empty_like(mask)
    grad_weight = torch.zeros_like(weight, dtype=torch.promote_types(weight.dtype, torch.float32))
    return source.new_empty(source.shape), torch.empty_like(offset), grad_mask, grad_weight


@torch.library.custom_op("rfgabor::deform_conv_backward", mutates_args=())
def deform_conv_backward(
    grad: Tensor,
    products: Tensor,
    source: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    mix: Tensor | None,
    geometry: list[int],
    multiply_first: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of the source, the offsets, the mask and the weight."""
    grad_source, grad_offset, grad_mask, grad_weight = _gradients(grad, products, source, offset, mask, weight)
    (y, x), channels = axes(geometry), source.shape[-1]
    groups = offset.shape[1] // (2 * y.kernel * x.kernel)
    with torch.autocast(source.device.type, enabled=False):
        sampler_class = _sampler_class(source, len(weight) / 2 if multiply_first else channels // groups)
        if multiply_first:
            matrix = _tap_matrix(weight)
        else:
            product = _Product(weight, mix, channels)
        for part in _chunks(source, weight, y, x, multiply_first):
            weights = None if mask is None else mask[part]
            sampler = sampler_class(offset[part], weights, mix if multiply_first else None, y, x)
            images, upstream = source[part].contiguous(), grad[part].contiguous()
            if multiply_first:
                taps, grad_offset[part], weights = sampler.backward(products[part], upstream)
                taps = taps.view(-1, len(matrix))
                torch.mm(taps, matrix, out=grad_source[part].flatten(0, 2))
                kernel = (taps.T @ images.flatten(0, 2)).view(y.kernel, x.kernel, -1, channels).permute(2, 3, 0, 1)
            else:
                table = images.unflatten(3, (groups, -1))
                taps, kernel = product.backward(sampler.sample(table), upstream)
                table, grad_offset[part], weights = sampler.backward(table, taps)
                grad_source[part] = table.flatten(3)
            del taps  # before the next chunk allocates its own
            grad_weight += kernel
            if mask is not None:
                grad_mask[part] = weights
    return grad_source, grad_offset, grad_mask, grad_weight


def _setup_context(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(output[1], *inputs[:5])
    ctx.settings = inputs[5:]
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 7
    saved = ctx.saved_tensors
    source, offset, mask, weight = deform_conv_backward(grad, *saved, *ctx.settings)
    return source, offset, None if saved[3] is None else mask, weight.to(grad.dtype), None, None, None


deform_conv.register_fake(_outputs)
deform_conv_backward.register_fake(_gradients)
deform_conv.register_autograd(_backward, setup_context=_setup_context)
