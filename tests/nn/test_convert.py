import copy
import pickle
from collections import OrderedDict
from functools import partial

import pytest
import torch
from torch import nn

from rfgabor.errors import InputError
from rfgabor.nn import DConv2d, DGConv2d, GConv2d, Rotaflip, convert


def network():
    block = nn.Sequential(nn.Conv2d(8, 8, 3, 2, 1, groups=2), nn.ReLU(inplace=True), nn.Conv2d(8, 8, 1))
    last = nn.Conv2d(8, 6, 3, padding="same", padding_mode="reflect", bias=False)
    return nn.Sequential(OrderedDict(stem=nn.Conv2d(3, 8, 5), block=block, block2=last))


def test_dconv_keeps_the_function_the_mode_and_what_is_frozen():
    model, x = network().double().eval(), torch.randn(2, 3, 12, 12, dtype=torch.float64)
    model.stem.requires_grad_(False)
    before = model(x)
    report = convert(model, DConv2d, Rotaflip)
    torch.testing.assert_close(model(x), before)
    assert list(report.converted) == report.regularized == ["stem", "block.0", "block2"]
    assert "block.0: DConv2d, weights kept; regularized" in str(report)
    assert not model.stem.weight.requires_grad and not any(layer.training for layer in model.modules())


def test_gconv_recovers_kernels_that_it_can_hold():
    source, model = GConv2d(3, 8, 3), nn.Sequential(nn.Conv2d(3, 8, 3))
    model[0].load_state_dict({"weight": source._kernel(), "bias": source.bias})
    assert convert(model, GConv2d).converted == {"0": "GConv2d, weights approximated"}
    torch.testing.assert_close(model[0].state_dict(), source.state_dict())


def test_dgconv_starts_from_the_mean_kernel_of_each_map():
    model = nn.Sequential(nn.Conv2d(3, 6, 3))
    kernel = model[0].weight
    convert(model, DGConv2d)
    torch.testing.assert_close(model[0].weight * model[0].masks[0], torch.stack([k.mean(0) for k in kernel.split(4)]))


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("block", ["block.0"]),
        (["s*", "block?"], ["stem", "block.0", "block2"][::2]),
        (lambda _, m: m.groups > 1, ["block.0"]),
    ],
)
def test_where(where, names):
    model = network()
    assert list(convert(model, partial(DGConv2d, scales=2), where=where).converted) == names
    assert [name for name, layer in model.named_modules() if isinstance(layer, DGConv2d)] == names


def test_a_regularizer_runs_once_keeps_checkpoints_and_survives_copies_and_conversion():
    model, x = nn.Sequential(nn.Conv2d(1, 2, 3)), torch.randn(1, 1, 5, 5)
    keys, want = list(model.state_dict()), model(x).tanh()
    convert(model, regularizer=nn.Sigmoid)
    convert(model, regularizer=nn.Tanh)
    assert list(model.state_dict()) == keys
    convert(model, DConv2d)
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(twin(x), want)


def test_a_shared_layer_stays_shared():
    model = nn.Sequential(*[nn.Conv2d(4, 4, 3)] * 2)
    convert(model, GConv2d, where="1")
    assert model[0] is model[1] and isinstance(model[0], GConv2d)


def test_layers_with_behaviour_of_their_own_are_left_and_reported():
    class Doubled(nn.Conv2d):
        def forward(self, x):
            return 2 * super().forward(x)

    normed, hooked = nn.utils.parametrizations.weight_norm(nn.Conv2d(2, 2, 3)), nn.Conv2d(2, 2, 3)
    hooked.register_forward_hook(lambda *_: None)
    model = nn.Sequential(Doubled(2, 2, 3), normed, hooked, nn.LazyConv2d(2, 3), GConv2d(2, 2, 3), nn.Conv2d(2, 2, 3))
    report = convert(model, DConv2d)
    assert list(report.skipped) == list("01234") and list(report.converted) == ["5"]
    with pytest.raises(InputError, match="already a DConv2d"):
        convert(model, DConv2d)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give conv"),
        ({"regularizer": Rotaflip(0.1)}, "class or a function"),
        ({"conv": DConv2d, "where": ["stem", "blok"]}, "'blok' matches nothing"),
        ({"conv": DConv2d, "where": lambda *_: False}, "chooses nothing"),
        ({"conv": lambda i, o, *a, **k: GConv2d(i, o, *a, orientations=o - 6, **k)}, "orientations"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(options, message):
    model = network()
    before = repr(model)
    with pytest.raises(InputError, match=message):
        convert(model, **options)
    assert repr(model) == before
