"""Deformable convolution (Dai et al. 2017, arXiv 1703.06211; masks from Zhu et al. 2019, arXiv 1811.11168)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rfgabor.errors import InputError
from rfgabor.ops.deform_geometry import Axis
from rfgabor.ops.deform_grid import exportable_deform_conv
from rfgabor.ops.deform_op import deform_conv
from rfgabor.ops.kernels import is_exporting

Pair = int | tuple[int, ...] | list[int]

# What it costs to sample one channel, in multiply-adds of a matrix product.
CPU_SAMPLING, GPU_SAMPLING = 30, 1000
CPU_FOLDED = 32  # up to this many channels × masks, a wider product costs less than mixing the taps


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """`torchvision.ops.deform_conv2d`, faster, and also in bfloat16 and under autocast.

    Shapes: input (B, C, H, W); offset (B, 2·G·kh·kw, h, w), a (dy, dx) pair for each offset group and tap; weight
    (O, C/groups, kh, kw); bias (O,); mask (B, G·kh·kw, h, w). The result is (B, O, h, w), laid out like the input.
    Points outside the image read zero, however far; a NaN offset gives NaN.
    """
    geometry = _geometry(input, offset, mask, weight, stride, padding, dilation)
    if bias is not None and bias.shape != weight.shape[:1]:
        raise InputError(f"deform_conv2d: bias is {tuple(bias.shape)}, but must be ({weight.shape[0]},).")
    out = _convolve(input, offset, mask, weight, None, geometry)
    return like(input, out if bias is None else out + bias.to(out.dtype)[:, None, None])


def modulated_deform_conv2d(
    input: Tensor, offset: Tensor, weight: Tensor, masks: Tensor, stride: Pair, padding: Pair, dilation: Pair
) -> Tensor:
    """`deform_conv2d` with the kernel weight[m] ∘ masks[v] for channel m·V + v, at about the cost of `weight` alone.

    `masks` is (V, kh, kw). The result has channels last.
    """
    geometry, mix = _geometry(input, offset, None, weight, stride, padding, dilation), masks.flatten(1)
    if not (mix.requires_grad and torch.is_grad_enabled()):
        return _convolve(input, offset, None, weight, mix, geometry)
    taps = _convolve(input, offset, None, weight, torch.eye(mix.shape[1], device=mix.device), geometry)
    taps = taps.permute(0, 2, 3, 1).unflatten(3, (-1, mix.shape[1]))
    return F.linear(taps, mix).flatten(3).permute(0, 3, 1, 2)


def like(input: Tensor, out: Tensor) -> Tensor:
    """`out` in the memory format of `input`, as a convolution would return it."""
    if is_exporting():
        return out
    last = input.stride(1) == 1 and not input.is_contiguous()
    return out.contiguous(memory_format=torch.channels_last if last else torch.contiguous_format)


def _pair(value: Pair) -> tuple[int, ...]:
    return (value, value) if isinstance(value, int) else tuple(value)


def _geometry(
    input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, stride: Pair, padding: Pair, dilation: Pair
) -> tuple[Axis, Axis]:
    """The two axes, once all shapes are known to agree: the kernels trust them."""
    if not input.ndim == offset.ndim == weight.ndim == 4:
        raise InputError("deform_conv2d: input, offset and weight must each have 4 dimensions.")
    if any(tensor is not None and tensor.device != input.device for tensor in (offset, mask, weight)):
        raise InputError("deform_conv2d: move all tensors to one device.")
    stride, padding, dilation = _pair(stride), _pair(padding), _pair(dilation)
    if not len(stride) == len(padding) == len(dilation) == 2 or min(*stride, *dilation) < 1 or min(padding) < 0:
        raise InputError("deform_conv2d: stride, dilation (from 1) and padding (from 0) take one or two integers.")
    y, x = (
        Axis(size, k, s, p, d, (size + 2 * p - d * (k - 1) - 1) // s + 1)
        for size, k, s, p, d in zip(input.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
    )
    channels, taps = input.shape[1], y.kernel * x.kernel
    if y.outputs < 1 or x.outputs < 1 or 0 in input.shape[1:] or 0 in weight.shape:
        raise InputError(f"deform_conv2d: input {tuple(input.shape)} is too small for weight {tuple(weight.shape)}.")
    if channels % weight.shape[1] or weight.shape[0] % (channels // weight.shape[1]):
        raise InputError(
            f"deform_conv2d: weight {tuple(weight.shape)} does not divide {channels} channels into groups."
        )
    groups = max(offset.shape[1] // (2 * taps), 1)
    if channels % groups:
        raise InputError(f"deform_conv2d: {groups} offset groups do not divide {channels} channels.")
    for name, tensor, planes in (("offset", offset, 2 * groups * taps), ("mask", mask, groups * taps)):
        shape = (input.shape[0], planes, y.outputs, x.outputs)
        if tensor is not None and tensor.shape != shape:
            raise InputError(f"deform_conv2d: {name} is {tuple(tensor.shape)}, but must be {shape}.")
    return y, x


def _multiply_first(channels: int, maps: int, y: Axis, x: Axis, cpu: bool) -> bool:
    sampling, inputs, outputs = CPU_SAMPLING if cpu else GPU_SAMPLING, y.size * x.size, y.outputs * x.outputs
    return bool(
        maps * (inputs * channels + sampling * (inputs + outputs) // 2) < outputs * channels * (maps + sampling)
    )


def _convolve(
    input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, mix: Tensor | None, geometry: tuple[Axis, Axis]
) -> Tensor:
    (y, x), device, channels = geometry, input.device.type, input.shape[1]
    if device != "meta" and torch.is_autocast_enabled(device) and input.dtype != torch.float64:
        input, weight = input.to(torch.get_autocast_dtype(device)), weight.to(torch.get_autocast_dtype(device))
    if input.dtype != weight.dtype or not input.is_floating_point():
        raise InputError(f"deform_conv2d: input ({input.dtype}) and weight ({weight.dtype}) need one floating type.")
    taps = y.kernel * x.kernel
    single = weight.shape[1] == channels and offset.shape[1] == 2 * taps
    exporting = is_exporting()
    multiply_first = single and not exporting and _multiply_first(channels, weight.shape[0], y, x, device == "cpu")
    # Folding the mix into the kernel gives one wide product, which takes groups and suits tensor cores.
    fold = exporting or device != "cpu" or not single
    if multiply_first and mix is None:
        mix = weight.new_ones(1, taps)
    elif mix is not None and not multiply_first and (fold or channels * mix.shape[0] <= CPU_FOLDED):
        weight, mix = (weight[:, None] * mix.to(weight.dtype).view(-1, 1, y.kernel, x.kernel)).flatten(0, 1), None
    if exporting:
        return exportable_deform_conv(input, offset, mask, weight, y, x)
    if input.dtype == torch.float64:
        offset = offset.double()
    elif offset.dtype == torch.float64:
        offset = offset.float()
    mix = None if mix is None else mix.to(input.dtype)
    out, _ = deform_conv(input.permute(0, 2, 3, 1), offset, mask, weight, mix, [*y, *x], multiply_first)
    return out.permute(0, 3, 1, 2)
