"""ResNet-18 (He et al. 2016, arXiv 1512.03385), with torchvision's parameter names and any stage widths."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn

from rfgabor.backbones.pretrained import load_pretrained
from rfgabor.errors import InputError
from rfgabor.nn.plan import ConvFactory, ConvPlan, RegularizerFactory, converted_stages, stage_plans
from rfgabor.ops.norm_relu import norm_relu


class Block(nn.Module):
    def __init__(
        self, inputs: int, width: int, stride: int, first: ConvPlan, second: ConvPlan, regularizer: nn.Module
    ) -> None:
        super().__init__()
        self.conv1, self.bn1 = first(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = second(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.regularizer = regularizer
        self.downsample = nn.Sequential()
        if stride != 1 or inputs != width:
            self.downsample.extend([nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)])

    def forward(self, x: Tensor) -> Tensor:
        branch = self.bn2(self.conv2(norm_relu(self.bn1, self.conv1(x))))
        return (self.regularizer(branch) + self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """Gives the last feature map. `widths` are DGFN's kernel stages.

    `conv` builds the 3×3 convolutions of stages 2 to 4, or of stage 4 if pretrained. `regularizer` ends each residual
    branch. The `imagenet` stem shrinks the image fourfold, `cifar` keeps its size, and `auto` keeps it up to 64 pixels.

    With a `trunk`, only the stem and that many stages are pretrained, and they are frozen. The later stages get `conv`
    and start fresh at any width, so that no conv type has a head start.
    """

    def __init__(
        self,
        in_channels: int = 3,
        conv: ConvFactory | None = None,
        regularizer: RegularizerFactory | None = None,
        widths: Sequence[int] = (64, 128, 256, 512),
        stem: Literal["auto", "cifar", "imagenet"] = "auto",
        image_size: Sequence[int] | None = None,
        pretrained: bool | str = False,
        trunk: Literal[0, 1, 2, 3] = 0,
    ) -> None:
        super().__init__()
        if not isinstance(widths, Sequence) or len(widths) != 4 or not all(type(w) is int and w > 0 for w in widths):
            raise InputError(f"backbone.widths={widths}: give four positive integers, such as [16,32,64,128].")
        if stem not in ("auto", "cifar", "imagenet"):
            raise InputError(f"backbone.stem={stem}: choose auto, cifar or imagenet.")
        regularizer = regularizer or nn.Identity
        plans = stage_plans(conv, 4, [4] if pretrained and not trunk else list(range(max(trunk, 1) + 1, 5)))
        self.stages = converted_stages(plans)
        if any(stage <= trunk for stage in self.stages):
            raise InputError(f"backbone.trunk={trunk} freezes a stage that conv.stages converts. Change either.")

        small = stem == "cifar" or (stem == "auto" and image_size is not None and max(image_size) <= 64)
        inputs, kernel = widths[0], 3 if small else 7
        self.conv1 = nn.Conv2d(in_channels, inputs, kernel, 1 if small else 2, kernel // 2, bias=False)
        self.bn1 = nn.BatchNorm2d(inputs)
        self.maxpool = nn.Identity() if small else nn.MaxPool2d(3, 2, 1)
        for stage, (plan, maps) in enumerate(zip(plans, widths, strict=True), 1):
            width, first = plan.widen(maps), plan if stage - 1 in self.stages else plan.lifting()
            blocks = nn.Sequential(
                Block(inputs, width, 1 if stage == 1 else 2, first, plan, regularizer()),
                Block(width, width, 1, plan, plan, regularizer()),
            )
            self.add_module(f"layer{stage}", blocks)
            inputs = width
        self.out_channels = inputs
        frozen = nn.ModuleDict(dict(list(self.named_children())[: 3 + trunk if trunk else 0])).requires_grad_(False)
        load_pretrained(frozen or self, pretrained, "timm/resnet18.a1_in1k")

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(norm_relu(self.bn1, self.conv1(x)))
        for stage in range(1, 5):
            x = getattr(self, f"layer{stage}")(x)
        return x
