"""Gabor convolution (Luan et al. 2018, arXiv 1705.01450)."""

import math

import torch
from torch import Tensor, nn

from rfgabor.nn.special import Size, SpecialConv2d, check_count
from rfgabor.ops.gabor import gabor_bank


class OrientedConv2d(SpecialConv2d):
    """A layer whose output channel m·U + u is learned map m at orientation u. Surplus channels are dropped."""

    bank: Tensor
    kept: Tensor

    def _add_maps(self, orientations: int, lift: bool) -> None:
        check_count("orientations", orientations)
        self.orientations, self.lift = orientations, lift
        outputs, inputs = self.out_channels // self.groups, self.in_channels // self.groups
        maps = math.ceil(outputs / orientations)
        size = (self.kernel_size[0], self.kernel_size[1])
        self.weight = nn.Parameter(torch.empty(self.groups * maps, inputs * (orientations if lift else 1), *size))
        # Groups keep their own maps, and orientations keep turning across them: a depthwise layer uses all of them.
        kept = [
            (channel // outputs * maps + channel % outputs // orientations) * orientations + channel % orientations
            for channel in range(self.out_channels)
        ]
        self._in_order = kept == list(range(self.out_channels))
        self.register_buffer("kept", torch.tensor(kept), persistent=False)
        self.register_buffer("bank", gabor_bank(orientations, size).to(self.weight.device), persistent=False)

    def _learned(self) -> Tensor:
        """C. Repeating the input U times is the same as summing its weights."""
        return self.weight.unflatten(1, (-1, self.orientations)).sum(2) if self.lift else self.weight

    def _keep(self, tensor: Tensor, dim: int) -> Tensor:
        if not self._in_order:
            return tensor.index_select(dim, self.kept)
        return tensor if tensor.shape[dim] == self.out_channels else tensor.narrow(dim, 0, self.out_channels)

    def _fit(self, kernel: Tensor, filters: Tensor) -> None:
        """Set C so that C[m] ∘ filters[u] is nearest to `kernel`, damped where the filters are close to zero."""
        kernel, filters = kernel.to(self.weight), filters[self.kept % self.orientations, None]
        owner, zeros = self.kept // self.orientations, kernel.new_zeros(len(self.weight), *kernel.shape[1:])
        energy = zeros[:, :1].index_add(0, owner, filters**2).clamp(min=0.1)
        fitted = zeros.index_add(0, owner, kernel * filters) / energy
        self.weight.copy_(fitted.repeat_interleave(self.orientations, 1) / self.orientations if self.lift else fitted)


class GConv2d(OrientedConv2d):
    """A drop-in for `nn.Conv2d` whose kernels are learned ones times a bank of `orientations` Gabor filters.

    `lift` treats the input as repeated once for each orientation, as the papers' first Gabor layer does.
    """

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
        orientations: int = 4,
        lift: bool = False,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode)
        self._add_maps(orientations, lift)
        self.to(device=device, dtype=dtype or torch.get_default_dtype()).reset_parameters()

    @torch.no_grad()
    def load_kernel(self, kernel: Tensor) -> bool:
        self._fit(kernel, self.bank)
        return False

    def _kernel(self) -> Tensor:
        return self._keep((self._learned()[:, None] * self.bank[:, None]).flatten(0, 1), 0)
