from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from rfgabor.nn import GConv2d
from rfgabor.ops import winograd


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(winograd, "BREAK_EVEN", 0)
    monkeypatch.setattr(winograd, "MIN_TILES", 1)


def error(got, want):
    return float((got.detach() - want.detach()).norm() / want.detach().norm())


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(1, 4), st.integers(1, 5), st.integers(5, 20), st.integers(5, 20)),
    st.integers(2, 5),
    st.tuples(st.integers(0, 2), st.integers(0, 2)),
    st.booleans(),
)
def test_output_and_gradients_match_float64(shape, kernel, padding, in_strips):
    torch.manual_seed(0)
    padding = tuple(min(each, kernel - 1) for each in padding)
    ours = [torch.randn(size, requires_grad=True) for size in (shape, (3, shape[1], kernel, kernel), (3,))]
    wide = [each.detach().double().requires_grad_() for each in ours]
    with pytest.MonkeyPatch.context() as patch:
        if in_strips:
            patch.setattr(winograd, "CHUNK", 1), patch.setattr(winograd, "PIECE_TILES", 1)
        got, want = winograd.winograd_conv2d(*ours, padding), F.conv2d(*wide, padding=padding)
    grad = torch.randn_like(got)
    pairs = zip(torch.autograd.grad(got, ours, grad), torch.autograd.grad(want, wide, grad.double()), strict=True)
    assert got.shape == want.shape
    assert max(error(*pair) for pair in [(got, want), *pairs]) < 1e-4


@pytest.mark.parametrize(
    ("layer", "taken"),
    [
        (nn.Conv2d(4, 6, 3, padding=1, bias=False), True),
        (nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect", bias=False), True),
        (GConv2d(4, 8, 3, padding=1, bias=False), True),
        (nn.ConvTranspose2d(4, 6, 4, 2, 1), True),
        (nn.ConvTranspose2d(4, 6, 4, 2, 1, bias=False), True),
        (nn.ConvTranspose2d(4, 6, 4, 2, 1, 1), False),
        (nn.ConvTranspose2d(4, 6, 4, 2, 1, groups=2), False),
        (nn.ConvTranspose2d(4, 6, 3, 2, 1), False),
        (nn.Conv2d(4, 6, 3, stride=2), False),
        (nn.Conv2d(4, 6, 3, dilation=2), False),
        (nn.Conv2d(4, 6, 3, groups=2), False),
        (nn.Conv2d(4, 6, 3, padding="same"), False),
        (nn.Conv2d(4, 6, (3, 5)), False),
        (nn.Conv2d(4, 6, 1), False),
    ],
)
def test_the_mode_takes_only_what_it_can_compute(always, monkeypatch, layer, taken):
    x, spy = torch.randn(2, 4, 12, 13), Mock(wraps=winograd.winograd_conv2d)
    monkeypatch.setattr(winograd, "winograd_conv2d", spy)
    with winograd.WinogradMode():
        got = layer(x.contiguous(memory_format=torch.channels_last))
    assert spy.called == taken
    assert error(got, layer(x)) < 1e-4
    assert error(*(torch.autograd.grad(out.tanh_().sum(), layer.weight)[0] for out in (got, layer(x)))) < 1e-4


def test_narrow_layers_and_small_maps_stay_direct(monkeypatch):
    monkeypatch.setattr(winograd, "BREAK_EVEN", 160)

    def pays(inputs, outputs, side):
        return winograd.pays(torch.empty(128, inputs, side, side), torch.empty(outputs, inputs, 3, 3), (1, 1))

    assert pays(128, 32, 24) and not pays(32, 8, 24) and not pays(128, 32, 3)
