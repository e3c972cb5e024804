import pytest
import torch
from torch import nn

from rfgabor.backbones.resnet import ResNet18
from rfgabor.errors import InputError
from rfgabor.nn import DConv2d, DGConv2d, GConv2d, Rotaflip, SpecialConv2d
from rfgabor.nn.plan import ConvPlan

PLANS = [None, ConvPlan(DConv2d, None, "stages"), *(ConvPlan(kind, None, "stages", 4) for kind in (GConv2d, DGConv2d))]


def size(model):
    return sum(parameter.numel() for parameter in model.parameters()) + 10 * (model.out_channels + 1)


@pytest.mark.parametrize(
    ("first", "counts"), [(8, [176_402, 239_906, 728_498, 982_642]), (16, [701_466, 828_474, 2_899_290, 3_407_146])]
)
def test_parameter_counts_with_a_head_of_ten_classes(first, counts):
    assert [size(ResNet18(3, plan, widths=[first * n for n in (1, 2, 4, 8)], stem="cifar")) for plan in PLANS] == counts


def test_matched_width_is_about_the_plain_size():
    plain, gabor = (
        ResNet18(3, plan, widths=(16, 32, 64, 128)) for plan in (None, ConvPlan(GConv2d, None, "matched", 4))
    )
    assert size(gabor) == pytest.approx(size(plain), rel=0.1)


@pytest.mark.parametrize(("image", "side"), [(32, 4), (64, 8), (96, 3)])
def test_stem_stages_and_regularizers(image, side):
    model = ResNet18(1, DGConv2d, Rotaflip, widths=(4, 4, 6, 8), image_size=(image, image))
    out = model(torch.randn(2, 1, image, image))
    out.square().mean().backward()
    assert out.shape == (2, model.out_channels, side, side) and model.stages == [2, 3, 4]
    assert [sum(isinstance(m, kind) for m in model.modules()) for kind in (SpecialConv2d, Rotaflip)] == [12, 8]
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_the_regularizer_spares_the_shortcut():
    block, x = ResNet18(3, None, lambda: nn.Dropout(1), widths=(4, 4, 4, 4)).layer1[0], torch.rand(2, 4, 5, 5)
    assert torch.equal(block(x), x)


@pytest.mark.parametrize("options", [{"widths": [8, 16]}, {"widths": 8}, {"stem": "tiny"}])
def test_wrong_options_are_named(options):
    with pytest.raises(InputError, match=f"backbone.{next(iter(options))}"):
        ResNet18(3, **options)


@pytest.mark.parametrize("options", [{"stages": [5]}, {"stages": 4}, {"width": "wide"}, {"orientations": 0}])
def test_wrong_plans_are_named(options):
    with pytest.raises(InputError, match=f"conv.{next(iter(options))}"):
        ResNet18(3, ConvPlan(GConv2d, **options))
