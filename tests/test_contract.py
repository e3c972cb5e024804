"""Every backbone × conv × regularizer, and every experiment and sweep that ships."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rfgabor.cli import CONF
from rfgabor.data.augment import DRAWS
from rfgabor.data.preprocess import Preprocess
from rfgabor.errors import InputError
from rfgabor.runs import checkpoint
from rfgabor.runs.model import Spec, build, restore

BACKBONES = {  # narrow where they can be, to be quick
    "densenet121": "backbone.depths=[1,1,1,1] backbone.growth=4",
    "densenet_small": "backbone.depths=[1,2] task=mil",
    "resnet18": "backbone.widths=[4,4,8,8] backbone.stem=imagenet conv.width=matched",
    "resnet18_narrow": "backbone.widths=[2,2,2,2] conv.width=stages conv.orientations=3 conv.scales=2",
    "alexnet": "",
    "timm": "backbone.model=test_resnet",
    "unet": "task=segmentation backbone.widths=[4,8]",
    "denseunet": "task=segmentation backbone.depths=[1,2] backbone.growth=4",
}
SPEC = Spec(["a", "b"], False, Preprocess((64, 64), 1))


def options(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def test_every_backbone_is_covered():
    assert sorted(BACKBONES) == options("backbone")


@pytest.mark.parametrize(("backbone", "conv"), list(itertools.product(BACKBONES, options("conv"))))
def test_builds_steps_and_survives_a_checkpoint(configure, tmp_path, backbone, conv):
    base = configure(f"backbone={backbone}", *BACKBONES[backbone].split(), f"conv={conv}")
    target = torch.randint(2, (2, 64, 64), dtype=torch.uint8) if "unet" in backbone else torch.arange(2)
    batch = {"image": torch.randint(256, (2, 64, 64, 1), dtype=torch.uint8), "draws": torch.rand(2, DRAWS)}
    for regularizer in options("regularizer"):
        settings = base.model_copy(update={"regularizer": base.regularizer.model_copy(update={"name": regularizer})})
        task = build(settings, SPEC)
        task.use_channels_last()
        task.training_step(batch | {"target": target})["loss"].backward()
        assert [name for name, p in task.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []
        task.configure_optimizers().step()
        content = {"config": settings.plain(), "spec": SPEC.to_dict(), "state_dict": checkpoint.weights(task)}
        checkpoint.save(tmp_path / "best.ckpt", content)
        restored, images = restore(checkpoint.load(tmp_path / "best.ckpt"), tmp_path)[0], torch.rand(1, 1, 64, 64)
        torch.testing.assert_close(restored(images), task.eval()(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("experiment", "parameters"),
    [
        ("pcam_rotaflip", 6.95e6),
        ("endothelium_unet backbone.norm=false", 1_836_802),
        ("endothelium_denseunet", 7.12e6),
        ("cifar10_dgfn", 3.4e6),
    ],
)
def test_the_papers_networks_have_their_sizes(configure, experiment, parameters):
    count = sum(p.numel() for p in build(configure(*f"+experiment={experiment}".split()), SPEC).parameters())
    assert count == pytest.approx(parameters, rel=0 if isinstance(parameters, int) else 0.005)


@pytest.mark.parametrize("experiment", options("experiment"))
def test_every_experiment_builds(configure, experiment):
    task = build(configure(f"+experiment={experiment}"), Spec(["a", "b"], False, Preprocess((32, 32), 3)))
    assert np.allclose(task.eval().probabilities(torch.rand(1, 3, 32, 32)).sum(1).detach(), 1)


@pytest.mark.parametrize("choice", ["conv=dconv", "regularizer=rotaflip"])
def test_a_choice_that_changes_no_layer_is_refused(configure, monkeypatch, choice):
    monkeypatch.setitem(sys.modules, "deaf", SimpleNamespace(net=lambda **_: torch.nn.Conv2d(1, 2, 3)))
    with pytest.raises(InputError, match=f"{choice} changes no layer"):
        build(configure(choice, "backbone._target_=deaf.net"), SPEC)
