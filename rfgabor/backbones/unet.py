"""The Rotaflip paper's U-net (after Ronneberger et al. 2015, arXiv 1505.04597)."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rfgabor.errors import InputError
from rfgabor.nn.plan import ConvFactory, RegularizerFactory, stage_plans
from rfgabor.nn.regularizer import inside_and_after
from rfgabor.ops.kernels import is_exporting
from rfgabor.ops.norm_relu import Chain


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Repeat the bottom and right edges, so that every pooling halves exactly."""
    height, width = x.shape[2:]
    below, beside = ((side + multiple - 1) // multiple * multiple - side for side in (height, width))
    if not is_exporting() and below == beside == 0:
        return x
    return F.pad(x, (0, beside, 0, below), "replicate")


class UNet(nn.Module):
    """Gives features at the image's size. A stage is a resolution, both on the way down and up."""

    def __init__(
        self,
        in_channels: int = 1,
        conv: ConvFactory | None = None,
        regularizer: RegularizerFactory | None = None,
        widths: Sequence[int] = (32, 64, 96, 128),
        kernel_size: int = 4,
        norm: bool = True,
        pretrained: Literal[False] = False,
    ) -> None:
        super().__init__()
        if not widths or min(*widths, kernel_size) < 1:
            raise InputError("backbone.widths and backbone.kernel_size must be positive, such as [32,64,96,128] and 4.")
        plans = stage_plans(conv, len(widths))
        widths = [plan.widen(width) for plan, width in zip(plans, widths, strict=True)]
        reads, rising = [in_channels, *widths], range(len(widths) - 2, -1, -1)

        def block(level: int, channels: int) -> nn.Module:
            plan, width, (inside, after) = plans[level], widths[level], inside_and_after(regularizer)
            # An even kernel cannot keep the size. Growing by one, then shrinking by one, is centred and copies nothing.
            paddings = (kernel_size // 2, (kernel_size - 1) // 2) if plan.layer is nn.Conv2d else ("same", "same")
            first, second = (
                Chain(
                    plan(inputs, width, kernel_size, padding=padding, bias=not norm),
                    nn.BatchNorm2d(width) if norm else nn.Identity(),
                    nn.ReLU(inplace=True),
                )
                for inputs, padding in zip((channels, width), paddings, strict=True)
            )
            return nn.Sequential(first, inside, second, after)

        self.down = nn.ModuleList(block(level, reads[level]) for level in range(len(widths)))
        self.lift = nn.ModuleList(nn.ConvTranspose2d(widths[level + 1], widths[level], 4, 2, 1) for level in rising)
        self.up = nn.ModuleList(block(level, 2 * widths[level]) for level in rising)
        self.out_channels = widths[0]

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        x, skips = pad_to_multiple(x, 2 ** len(self.up)), []
        for level, block in enumerate(self.down):
            x = block(F.max_pool2d(x, 2) if level else x)
            skips.append(x)
        for lift, block, skip in zip(self.lift, self.up, reversed(skips[:-1]), strict=True):
            x = block(torch.cat([lift(x), skip], 1))
        return x[:, :, :height, :width]
