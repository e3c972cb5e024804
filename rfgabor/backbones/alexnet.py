"""AlexNet's convolutions (Krizhevsky 2014, arXiv 1404.5997), with torchvision's parameter names."""

from collections.abc import Sequence

from torch import Tensor, nn

from rfgabor.backbones.pretrained import load_pretrained
from rfgabor.errors import InputError
from rfgabor.nn.plan import ConvFactory, RegularizerFactory, converted_stages, stage_plans

WEIGHTS = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"  # torchvision's
LAYERS = ((64, 11, True), (192, 5, True), (384, 3, False), (256, 3, False), (256, 3, True))  # width, kernel, pooled
SMALLEST = {4: 63, 2: 35, 1: 21}  # for each first stride, the smallest image that leaves a map


class AlexNet(nn.Module):
    """Gives the last feature map: 256×6×6 for an image of 224 pixels.

    A stage is one of the five convolutions. `conv` builds the 3×3 ones, 3 to 5, or only 5 if pretrained.
    `regularizer` follows each activation. The first stride shrinks if `image_size` is under 63 pixels.
    """

    def __init__(
        self,
        in_channels: int = 3,
        conv: ConvFactory | None = None,
        regularizer: RegularizerFactory | None = None,
        image_size: Sequence[int] | None = None,
        pretrained: bool | str = False,
    ) -> None:
        super().__init__()
        stride = next((s for s, least in SMALLEST.items() if image_size is None or min(image_size) >= least), None)
        if stride is None:
            raise InputError(f"AlexNet needs images of {SMALLEST[1]} pixels or more: enlarge them, or use resnet18.")
        plans = stage_plans(conv, 5, [5] if pretrained else [3, 4, 5])
        self.stages, self.features, inputs = converted_stages(plans), nn.Sequential(), in_channels
        for stage, (plan, (maps, kernel, pooled)) in enumerate(zip(plans, LAYERS, strict=True), 1):
            width, layer = plan.widen(maps), plan if stage - 1 in self.stages else plan.lifting()
            self.features.append(layer(inputs, width, kernel, stride if stage == 1 else 1, min(kernel // 2, 2)))
            self.features.append(nn.Sequential(nn.ReLU(inplace=True), (regularizer or nn.Identity)()))
            if pooled:
                self.features.append(nn.MaxPool2d(3, 2))
            inputs = width
        self.out_channels = inputs
        load_pretrained(self, pretrained, WEIGHTS)

    def forward(self, x: Tensor) -> Tensor:
        return self.features(x)
