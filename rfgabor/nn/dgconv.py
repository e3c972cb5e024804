"""Deformable Gabor convolution (Gong et al. 2020, arXiv 2012.04109)."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from rfgabor.errors import InputError
from rfgabor.nn.dconv import DeformingConv2d
from rfgabor.nn.gconv import OrientedConv2d
from rfgabor.nn.special import Size, check_count
from rfgabor.ops.deform import modulated_deform_conv2d
from rfgabor.ops.gabor import gabor_stage
from rfgabor.ops.norm_relu import norm_relu


class DGConv2d(OrientedConv2d, DeformingConv2d):
    """A drop-in for `nn.Conv2d`, with learned kernels C (`weight`), V learned `masks` S and U Gabor filters G.

    1. E[m, v] is the deformable convolution of the input with C[m] ∘ S[v].
    2. With `inner_norm`, E passes through batch normalization and a ReLU.
    3. Channel m·U + u is Σ_v E[m, v] ⊗ (S[v] ∘ G[u]).

    With `mask_gradient="paper"`, S learns through step 3 only; `"exact"` gives its true gradient.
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
        scales: int = 4,
        lift: bool = False,
        inner_norm: bool = True,
        mask_gradient: Literal["paper", "exact"] = "paper",
        offset_gain: float = 0.1,
        offset_bound: float | None = 2.0,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode)
        check_count("scales", scales)
        if mask_gradient not in ("paper", "exact"):
            raise InputError(f"mask_gradient={mask_gradient!r}: use paper or exact.")
        self.scales, self.mask_gradient = scales, mask_gradient
        self._add_maps(orientations, lift)
        self._add_offsets(offset_gain, offset_bound)
        self.masks = nn.Parameter(torch.empty(scales, *self.kernel_size))
        self.norm = nn.BatchNorm2d(len(self.weight) * scales) if inner_norm else None
        self.to(device=device, dtype=dtype or torch.get_default_dtype()).reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.normal_(self.masks)

    @torch.no_grad()
    def load_kernel(self, kernel: Tensor) -> bool:
        """Each map starts from the mean of its channels' kernels, which the first mask lets through unchanged."""
        self._fit(kernel, torch.ones_like(self.bank))
        self.masks[0] = 1
        return False

    def _convolve(self, input: Tensor, padding: tuple[int, int]) -> Tensor:
        input = input.contiguous(memory_format=torch.channels_last)
        masks = self.masks if self.mask_gradient == "exact" else self.masks.detach()
        offsets = self._offsets(input, padding)
        maps = modulated_deform_conv2d(input, offsets, self._learned(), masks, self.stride, padding, self.dilation)
        if self.norm is not None:
            maps = norm_relu(self.norm, maps)
        out = self._keep(gabor_stage(maps, self.bank[:, None] * self.masks), 1)
        return out if self.bias is None else out + self.bias.to(out.dtype)[:, None, None]


def parameter_groups(model: nn.Module, mask_lr: float) -> list[dict[str, Any]]:
    """Optimizer groups: all but the DGConv masks, at the optimizer's own rate, and then the masks at `mask_lr`."""
    masks = {layer.masks for layer in model.modules() if isinstance(layer, DGConv2d)}
    return [
        {"params": [parameter for parameter in model.parameters() if parameter not in masks]},
        {"params": [parameter for parameter in model.parameters() if parameter in masks], "lr": mask_lr},
    ]
