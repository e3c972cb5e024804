import pytest
import timm
import torch

from rfgabor.backbones.timm import Timm
from rfgabor.data.prepare import prepare
from rfgabor.errors import InputError
from rfgabor.nn import DConv2d, DGConv2d, GConv2d, Rotaflip, SpecialConv2d
from rfgabor.nn.plan import ConvPlan
from rfgabor.runs.model import new_task


@pytest.mark.parametrize(
    ("name", "side"), [("test_resnet", 2), ("test_efficientnet", 2), ("test_convnext", 2), ("test_vit", 4)]
)
def test_every_parameter_learns(name, side):
    model = Timm(1, DGConv2d, Rotaflip, name, (64, 64))
    out = model(torch.randn(2, 1, 64, 64))
    out.square().mean().backward()
    assert out.shape == (2, model.out_channels, side, side)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert all(any(isinstance(m, kind) for m in model.modules()) for kind in (SpecialConv2d, Rotaflip))


def test_pretrained_weights_get_the_statistics_that_they_expect(configure, tmp_path):
    torch.save(timm.create_model("test_resnet").state_dict(), weights := tmp_path / "w.pth")
    settings = configure(
        "backbone=timm", "backbone.model=test_resnet", f"backbone.pretrained={weights}", "data.samples=60"
    )
    assert new_task(settings, prepare(settings.data))[0].mean.flatten().tolist() == [0.5] * 3


def test_a_channels_last_model_gives_channels_first():
    model = Timm(3, model="mambaout_femto", image_size=(64, 64))
    assert model(torch.randn(1, 3, 64, 64)).shape == (1, 288, 2, 2) and model.stages == []


def test_local_weights_load_for_grey_input_and_the_model_reopens_without_them(tmp_path):
    theirs, grey = timm.create_model("test_resnet", zero_init_last=False).eval(), torch.randn(2, 1, 64, 64)
    torch.save(theirs.state_dict(), tmp_path / "w.pth")
    ours = Timm(1, DConv2d, None, "test_resnet", (64, 64), str(tmp_path / "w.pth")).eval()
    torch.testing.assert_close(ours(grey), theirs.forward_features(grey.expand(-1, 3, -1, -1)))
    again = Timm(1, ConvPlan(DConv2d, ours.stages), Rotaflip, "test_resnet", (64, 64))
    again.load_state_dict(ours.state_dict())
    assert len(ours.stages) == 1


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_the_weights_of_another_model_are_refused(name, tmp_path):
    torch.save({"other.weight": torch.ones(1)}, tmp_path / "w.pth")
    with pytest.raises(InputError, match="weights"):
        Timm(3, model=name, image_size=(32, 32), pretrained=str(tmp_path / "w.pth"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "resnet19"}, "not a timm model"),
        ({"model": "hf-hub:timm/resnet18.a1_in1k"}, "not a timm model"),
        ({"model": "resnet18.wrong"}, "tag"),
        ({"model": "test_convnext", "image_size": (8, 8)}, "cannot take 8×8"),
        ({"model": "test_resnet", "conv": ConvPlan(GConv2d, None, "stages", 4)}, "use physical"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Timm(3, **options)
