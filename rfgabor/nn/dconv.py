"""Deformable convolution as a layer (Dai et al. 2017, arXiv 1703.06211)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rfgabor.errors import InputError
from rfgabor.nn.special import Size, SpecialConv2d
from rfgabor.ops.deform import deform_conv2d
from rfgabor.ops.offsets import damp


class DeformingConv2d(SpecialConv2d):
    """A layer that predicts one offset for each tap and position, shared by all channels.

    The prediction o starts at zero and moves a tap by bound·tanh(gain·o / bound) pixels, or by gain·o with no bound.
    Raw offsets (gain 1, no bound) can run far out of the image, where the layer sees nothing and stops learning.
    `mean_offset` is the mean |offset| of the last training batch.
    """

    mean_offset: Tensor

    def _add_offsets(self, gain: float, bound: float | None) -> None:
        for name, value in (("offset_gain", gain), ("offset_bound", 1 if bound is None else bound)):
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise InputError(f"{name}={value!r}: use a positive number.")
        self.offset_gain, self.offset_bound = gain, bound
        taps = math.prod(self.kernel_size)
        self.offset_weight = nn.Parameter(torch.empty(2 * taps, self.in_channels, *self.kernel_size))
        self.register_buffer("mean_offset", torch.zeros(()), persistent=False)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.zeros_(self.offset_weight)

    def _offsets(self, input: Tensor, padding: tuple[int, int]) -> Tensor:
        kernel: Tensor = self.offset_weight
        planes = kernel.shape[0]
        if input.is_cuda:  # tensor cores take channels in eights; cuDNN would pad the maps instead
            kernel = F.pad(kernel, (0, 0, 0, 0, 0, 0, 0, -planes % 8))
        raw = F.conv2d(input, kernel, None, self.stride, padding, self.dilation)
        return damp(raw, planes, self.offset_gain, self.offset_bound, self.mean_offset if self.training else None)


class DConv2d(DeformingConv2d):
    """A drop-in for `nn.Conv2d` that learns where to put its taps. It starts out as exactly the plain layer."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        offset_gain: float = 0.1,
        offset_bound: float | None = 2.0,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode)
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels // groups, *self.kernel_size))
        self._add_offsets(offset_gain, offset_bound)
        self.to(device=device, dtype=dtype).reset_parameters()

    def _convolve(self, input: Tensor, padding: tuple[int, int]) -> Tensor:
        input = input.contiguous(memory_format=torch.channels_last)
        offsets = self._offsets(input, padding)
        return deform_conv2d(input, offsets, self.weight, self.bias, self.stride, padding, self.dilation)
