"""DenseNet (Huang et al. 2017, arXiv 1608.06993), with torchvision's parameter names."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, Literal

import torch
from torch import Tensor, nn

from rfgabor.errors import InputError
from rfgabor.nn.plan import ConvFactory, RegularizerFactory, converted_stages, stage_plans
from rfgabor.ops.dense_block import dense_block, dense_layer, fusable
from rfgabor.ops.norm_relu import Chain


def _named(**layers: nn.Module) -> nn.Sequential:
    return Chain(OrderedDict(layers))


def _chain(layers: Sequence[nn.Module], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


class DenseBlock(nn.ModuleDict):
    """Each layer reads all the maps so far, and adds its own."""

    fused = False

    def forward(self, x: Tensor) -> Tensor:
        return dense_block(x, list(self.values()), self.fused and self.training)


def fuse(model: nn.Module) -> int:
    """Have the dense blocks of `model`, which is in training mode, train in few kernels. Gives how many can."""
    blocks = [each for each in model.modules() if isinstance(each, DenseBlock) and all(map(fusable, each.values()))]
    for block in blocks:
        block.fused = True
    return len(blocks)


class DenseNet(nn.Module):
    """Gives the last feature map, or logits if `num_classes` is set. The defaults are DenseNet-121.

    `conv` builds the 3×3 convolutions; a stage is a dense block. `regularizer` follows each dense layer and transition.
    The `imagenet` stem shrinks the image fourfold, `cifar` keeps its size, and `auto` keeps it up to 64 pixels.
    """

    _between_blocks: Callable[[Sequence[nn.Module], Tensor], Tensor] | None = None

    def __init__(
        self,
        in_channels: int = 3,
        conv: ConvFactory | None = None,
        regularizer: RegularizerFactory | None = None,
        depths: Sequence[int] = (6, 12, 24, 16),
        growth: int = 32,
        stem: Literal["auto", "cifar", "imagenet"] = "imagenet",
        image_size: Sequence[int] | None = None,
        pretrained: bool | str = False,
        num_classes: int | None = None,
    ) -> None:
        super().__init__()
        if not depths or min(*depths, growth) < 1:
            raise InputError("backbone.depths and backbone.growth must be positive, such as [6,12,24,16] and 32.")
        if stem not in ("auto", "cifar", "imagenet"):
            raise InputError(f"backbone.stem={stem}: choose auto, cifar or imagenet.")
        regularizer = regularizer or nn.Identity
        plans = stage_plans(conv, len(depths), [len(depths)] if pretrained else None)
        self.stages = converted_stages(plans)

        small = stem == "cifar" or (stem == "auto" and image_size is not None and max(image_size) <= 64)
        width, kernel = 2 * growth, 3 if small else 7
        self.features = _named(
            conv0=nn.Conv2d(in_channels, width, kernel, 1 if small else 2, kernel // 2, bias=False),
            norm0=nn.BatchNorm2d(width),
            relu0=nn.ReLU(inplace=True),
            pool0=nn.Identity() if small else nn.MaxPool2d(3, 2, 1),
        )
        for stage, (depth, plan) in enumerate(zip(depths, plans, strict=True), 1):
            block, new, neck = DenseBlock(), plan.widen(growth), 4 * growth
            for number in range(1, depth + 1):
                middle = partial(plan, neck, new, 3, padding=1, bias=False)
                block[f"denselayer{number}"] = dense_layer(width, neck, middle, regularizer)
                width += new
            self.features.add_module(f"denseblock{stage}", block)
            if stage < len(depths):
                transition = _named(
                    norm=nn.BatchNorm2d(width),
                    relu=nn.ReLU(inplace=True),
                    pool=nn.AvgPool2d(2),  # commutes with the 1×1 convolution, which then costs a quarter
                    conv=nn.Conv2d(width, width // 2, 1, bias=False),
                    regularizer=regularizer(),
                )
                self.features.add_module(f"transition{stage}", transition)
                width //= 2
        self.features.add_module("norm5", nn.BatchNorm2d(width))
        self.out_channels = width
        self.classifier = nn.Linear(width, num_classes) if num_classes else None

        for name, module in self.features.named_modules():
            if type(module) is nn.Conv2d and name.rpartition(".")[2] in ("conv", "conv0", "conv1", "conv2"):
                nn.init.kaiming_normal_(module.weight)
        if pretrained:
            from rfgabor.backbones.pretrained import load_pretrained

            load_pretrained(self, pretrained, "timm/densenet121.tv_in1k")

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """With fused blocks, only what lies between them is compiled, and only for training."""
        if any(isinstance(part, DenseBlock) and part.fused for part in self.features):
            kwargs.setdefault("dynamic", False)  # each stretch has shapes of its own, but keeps them
            self._between_blocks = torch.compile(_chain, *args, **kwargs)
        else:
            super().compile(*args, **kwargs)

    def forward(self, x: Tensor) -> Tensor:
        if self._between_blocks and self.training:
            for blocks, parts in groupby(self.features, lambda part: isinstance(part, DenseBlock)):
                x = (_chain if blocks else self._between_blocks)(tuple(parts), x)
        else:
            x = self.features(x)
        x = x.relu()
        return self.classifier(x.mean((2, 3))) if self.classifier else x
