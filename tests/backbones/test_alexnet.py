import pytest
import torch
import torchvision

from rfgabor.backbones.alexnet import WEIGHTS, AlexNet
from rfgabor.errors import InputError
from rfgabor.nn import DGConv2d, Rotaflip, SpecialConv2d


def test_it_is_torchvisions_network(tmp_path):
    theirs, x = torchvision.models.alexnet().features, torch.randn(1, 3, 96, 96)
    torch.save(theirs.state_dict(prefix="features."), tmp_path / "w.pth")
    ours = AlexNet(3, regularizer=Rotaflip, pretrained=str(tmp_path / "w.pth")).eval()
    torch.testing.assert_close(ours(x), theirs(x))
    assert torchvision.models.AlexNet_Weights.IMAGENET1K_V1.url == WEIGHTS


@pytest.mark.parametrize("side", [21, 35, 63])
def test_the_smallest_image_of_each_stride(side):
    model = AlexNet(1, DGConv2d, Rotaflip, image_size=(side, side))
    assert model(torch.randn(2, 1, side, side)).shape == (2, model.out_channels, 1, 1)
    assert [sum(isinstance(m, kind) for m in model.modules()) for kind in (SpecialConv2d, Rotaflip)] == [3, 5]


def test_too_small_an_image_is_refused():
    with pytest.raises(InputError, match="21 pixels"):
        AlexNet(3, image_size=(20, 64))
