"""The DenseUnet for corneal endothelium that the Rotaflip paper replicates (arXiv 2108.02704, section 2.2.2)."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rfgabor.backbones.densenet import DenseBlock
from rfgabor.backbones.unet import pad_to_multiple
from rfgabor.errors import InputError
from rfgabor.nn.plan import ConvFactory, ConvPlan, RegularizerFactory, stage_plans
from rfgabor.ops.kernels import is_exporting


def _unit(conv: nn.Module, width: int, *rest: nn.Module) -> nn.Sequential:
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ELU(inplace=True), *rest)


def _same(plan: ConvPlan, reads: int, width: int, kernel: int) -> nn.Module:
    if kernel % 2 or plan.layer is not nn.Conv2d:
        return plan(reads, width, kernel, padding="same", bias=False)
    # "same" would copy the wide input to pad one side. Cropping the narrow output gives the same result.
    return nn.Sequential(plan(reads, width, kernel, padding=kernel // 2, bias=False), nn.ZeroPad2d((-1, 0, -1, 0)))


class _Block(DenseBlock):
    """A layer's convolution is a sum over the maps that it reads, so many layers' shares make one wide convolution."""

    def forward(self, x: Tensor) -> Tensor:
        firsts = [layer[0] for layer in self.values()]  # type: ignore[index]
        convs: list[Any] = [first[0] if isinstance(first, nn.Sequential) else first for first in firsts]
        if not x.is_cpu or is_exporting() or any(type(conv) is not nn.Conv2d for conv in convs):
            return super().forward(x)
        growth, kernel = convs[0].out_channels, convs[0].kernel_size[0]
        rests = [list(layer.children())[1:] for layer in self.values()]

        def shares(maps: Tensor, channel: int, layers: range) -> Tensor:
            """What `maps`, which start at `channel`, add to each of `layers`."""
            weight = torch.cat([convs[n].weight[:, channel : channel + maps.shape[1]] for n in layers])
            crop = 1 - kernel % 2
            return F.conv2d(maps, weight, None, (1, 1), (kernel // 2,) * 2, (1, 1), 1)[:, :, crop:, crop:]

        def grow(sums: Tensor, layers: range) -> list[Tensor]:
            """The maps of `layers`, given their `sums` over all earlier maps."""
            if len(layers) == 1:
                sums = sums.contiguous(memory_format=torch.channels_last)
                for module in rests[layers[0]]:
                    sums = module(sums)
                return [sums]
            early, late = layers[: len(layers) // 2], layers[len(layers) // 2 :]
            first, second = sums.split([len(early) * growth, len(late) * growth], 1)
            maps = grow(first, early)
            return maps + grow(second + shares(torch.cat(maps, 1), x.shape[1] + early[0] * growth, late), late)

        return torch.cat([x, *grow(shares(x, 0, range(len(self))), range(len(self)))], 1)


class DenseUnet(nn.Module):
    """Gives features at the image's size. A stage is a resolution, both on the way down and up."""

    def __init__(
        self,
        in_channels: int = 1,
        conv: ConvFactory | None = None,
        regularizer: RegularizerFactory | None = None,
        depths: Sequence[int] = (6, 12, 24, 48),
        growth: int = 8,
        kernel_size: int = 4,
        pretrained: Literal[False] = False,
    ) -> None:
        super().__init__()
        if not depths or min(*depths, growth - 1, kernel_size) < 1:
            raise InputError("backbone.depths and backbone.kernel_size must be positive, and backbone.growth above 1.")
        plans, extra = stage_plans(conv, len(depths)), regularizer or nn.Identity
        growths = [plan.widen(growth) for plan in plans]
        halves = [depth * new // 2 for depth, new in zip(depths, growths, strict=True)]

        def block(level: int, width: int) -> tuple[DenseBlock, int]:
            new, layers = growths[level], _Block()
            for number in range(depths[level]):
                layers[str(number)] = _unit(_same(plans[level], width + number * new, new, kernel_size), new, extra())
            return layers, width + depths[level] * new

        self.down, self.shrink, self.lift, self.up = (nn.ModuleList() for _ in range(4))
        width, skips = in_channels, []
        for level in range(len(depths)):
            if level:
                half = halves[level - 1]
                self.shrink.append(_unit(nn.Conv2d(width, half, 1, bias=False), half, nn.AvgPool2d(2)))
                width = half + in_channels
            layers, width = block(level, width)
            self.down.append(layers)
            skips.append(width)
        for level in reversed(range(len(depths) - 1)):
            half = halves[level + 1]
            self.lift.append(_unit(nn.ConvTranspose2d(width, half, 4, 2, 1, bias=False), half))
            layers, width = block(level, half + skips[level])
            self.up.append(layers)
        self.out_channels = width

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        image = pad_to_multiple(image, 2 ** len(self.up))
        skips = [self.down[0](image)]
        for shrink, block in zip(self.shrink, self.down[1:], strict=True):
            image = F.avg_pool2d(image, 2)
            skips.append(block(torch.cat([shrink(skips[-1]), image], 1)))
        x = skips.pop()
        for lift, block in zip(self.lift, self.up, strict=True):
            x = block(torch.cat([lift(x), skips.pop()], 1))
        return x[:, :, :height, :width]
