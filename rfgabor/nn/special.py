"""What our convolutions share with `nn.Conv2d`: its arguments, its padding and its initialization."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rfgabor.errors import InputError
from rfgabor.ops.deform import like

Size = int | Sequence[int]


class SpecialConv2d(nn.Module):
    """The base of GConv2d, DConv2d and DGConv2d.

    It is not an `nn.Conv2d`, so that code which folds or re-initializes plain kernels leaves these alone.
    """

    weight: nn.Parameter

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Size | str,
        dilation: Size,
        groups: int,
        bias: bool,
        padding_mode: str,
    ) -> None:
        super().__init__()
        try:  # let the plain layer check and normalize its own arguments
            sizes = kernel_size, stride, padding, dilation
            plain = nn.Conv2d(in_channels, out_channels, *sizes, groups, bias, padding_mode, device="meta")  # type: ignore[arg-type]
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{type(self).__name__}: {error}") from error
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = plain.kernel_size, plain.stride, plain.dilation
        self.padding, self.padding_mode = plain.padding, padding_mode
        self._sides = tuple(plain._reversed_padding_repeated_twice)  # left, right, top, bottom
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.weight[0].numel())
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.uniform_(self.bias, -bound, bound)

    @torch.no_grad()
    def load_kernel(self, kernel: Tensor) -> bool:
        """Start from the weight of a plain convolution of the same size. True if that reproduces it exactly."""
        self.weight.copy_(kernel)
        return True

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == 3:
            return self.forward(input[None])[0]
        if input.ndim != 4 or input.shape[1] != self.in_channels:
            raise InputError(f"{type(self).__name__} takes (B, {self.in_channels}, H, W), not {tuple(input.shape)}.")
        left, right, top, bottom = self._sides
        if self.padding_mode == "zeros" and (left, top) == (right, bottom):
            return like(input, self._convolve(input, (top, left)))
        padded = F.pad(input, self._sides, "constant" if self.padding_mode == "zeros" else self.padding_mode)
        return like(input, self._convolve(padded, (0, 0)))

    def _convolve(self, input: Tensor, padding: tuple[int, int]) -> Tensor:
        return F.conv2d(input, self._kernel(), self.bias, self.stride, padding, self.dilation, self.groups)

    def _kernel(self) -> Tensor:
        return self.weight

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "groups", "orientations", "scales", "lift")
        options = [f"{name}={getattr(self, name)!r}" for name in names if hasattr(self, name)]
        return ", ".join([str(self.in_channels), str(self.out_channels), *options, f"bias={self.bias is not None}"])


def check_count(name: str, value: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= 256:
        raise InputError(f"{name}={value!r}: use a whole number from 1 to 256.")
