"""Batch norm and offsets within `fusing()`, against their modules: on a GPU, or else in Triton's interpreter."""

import copy
from contextlib import nullcontext
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from torch import nn

from rfgabor.backbones.resnet import ResNet18
from rfgabor.backbones.unet import UNet
from rfgabor.nn import DConv2d, DGConv2d
from rfgabor.nn.plan import ConvPlan
from rfgabor.ops import kernels, norm_relu, offsets
from tests.ops.sm90 import compiled

norm_triton = pytest.importorskip("rfgabor.ops.norm_triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def gate(monkeypatch):
    """Open on any device. It is asked last, so each call is one fused layer."""
    gate = Mock(return_value=True)
    for module in (norm_relu, offsets):
        monkeypatch.setattr(module, "use_kernel", gate)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield gate


def results(model, x, context):
    model, x = copy.deepcopy(model).to(DEVICE), x.to(DEVICE, copy=True).requires_grad_()
    with context():
        out = model(x)
    weights = torch.arange(out.numel(), device=DEVICE).view(out.shape).sin()
    grads = torch.autograd.grad(out, [x, *model.parameters()], weights.to(out))
    return [out, *grads, *model.buffers()]


def agree(model, x, tolerance=1e-3):
    for got, want in zip(results(model, x, kernels.fusing), results(model, x, nullcontext), strict=True):
        assert got.dtype == want.dtype
        assert (got - want).float().norm() <= tolerance * want.float().norm().clamp(min=1e-2)


def unit():
    return norm_relu.Chain(nn.BatchNorm2d(5, eps=0.1, momentum=0.3), nn.ReLU(), nn.Tanh())


@pytest.mark.parametrize(
    ("make", "shape", "fused"),
    [
        (unit, (3, 5, 11, 13), 1),
        (partial(DConv2d, 3, 4, (2, 3), stride=2, offset_gain=1, offset_bound=1), (2, 3, 23, 25), 1),
        (partial(DGConv2d, 3, 68, 3, padding=1), (2, 3, 4, 5), 2),
        (partial(UNet, widths=(2, 3)), (2, 1, 6, 6), 6),
        (partial(ResNet18, 1, ConvPlan(DConv2d, [2]), widths=(16,) * 4, stem="cifar"), (3, 1, 12, 12), 13),
    ],
)
def test_outputs_gradients_and_statistics_agree(gate, make, shape, fused):
    model = make()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    agree(model, torch.randn(shape))
    assert gate.call_count == fused


@pytest.mark.parametrize("dtype", [torch.float16, pytest.param(torch.bfloat16, marks=pytest.mark.gpu)])
def test_half_precision(gate, dtype):
    agree(unit(), torch.randn(3, 5, 4, 4).to(dtype), 0.05)
    raw, mean = (10 * torch.randn(2, 24, 3, 3)).to(DEVICE, dtype), torch.ones((), device=DEVICE)
    with kernels.fusing():
        got = offsets.damp(raw, 18, 0.1, 2.0, mean)
    torch.testing.assert_close(got, offsets.damp(raw, 18, 0.1, 2.0, None), atol=1e-5, rtol=1e-4)
    assert gate.call_count == 2


def test_offsets_start_at_exactly_zero_stay_bounded_and_keep_nan(gate):
    raw = torch.tensor([0, torch.inf, -1e30, torch.nan], device=DEVICE).view(1, 4, 1, 1)
    with kernels.fusing():
        got = offsets.damp(raw, 4, 0.1, 2.0, raw.new_zeros(())).flatten()
    assert gate.called and got[0] == 0 and got[1:3].tolist() == pytest.approx([2, -2]) and got[3].isnan()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.eval(),
        lambda model: setattr(model[0], "momentum", None),
        lambda model: model[0].register_forward_hook(lambda _, __, out: -out),
        lambda model: model[1].register_forward_hook(lambda _, __, out: -out),
        lambda model: model.insert(1, nn.Softsign()),
    ],
)
def test_what_the_kernels_do_not_cover_runs_the_modules(gate, change):
    change(model := unit())
    agree(model, torch.randn(2, 5, 3, 3), 0)
    assert not gate.called


def test_a_compiled_dgfn_is_one_graph_and_leaves_the_fusing_to_the_compiler(gate):
    model = ResNet18(1, ConvPlan(DGConv2d, [4]), widths=(4, 4, 4, 4), stem="cifar").to(DEVICE)
    x = torch.randn(2, 1, 16, 16, device=DEVICE)
    with kernels.fusing():
        got = torch.compile(model, backend="eager", fullgraph=True)(x)
    torch.testing.assert_close(got, model(x))
    assert not gate.called


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_self_tests_pass_and_a_wrong_kernel_fails_them(monkeypatch):
    def passes(self_test):
        return kernels._passes.__wrapped__(self_test, torch.device(DEVICE))

    with torch.no_grad():
        assert passes(norm_relu._self_test(torch.float16)) and passes(offsets._self_test)

    def with_fixed_statistics(h, dout, table, *sums):
        right(h, dout, table, *sums)
        return (dout * (h * table[0] + table[1] > 0) * table[0]).to(h.dtype)

    right = norm_triton.normalize_backward
    monkeypatch.setattr(norm_triton, "normalize_backward", with_fixed_statistics)
    with pytest.warns(UserWarning, match="A result is off"):
        assert not passes(norm_relu._self_test(torch.float16))


COMPILE = """
from rfgabor.ops import norm_relu, norm_triton, offsets_triton

stand_in(norm_triton, "_collect", "_normalize", "_normalize_backward")
stand_in(offsets_triton, "_damp", "_damp_backward")
x = torch.empty(128, 24, 16, 16, dtype=torch.bfloat16, device="meta", requires_grad=True)
norm = torch.nn.BatchNorm2d(24, device="meta")
out = norm_relu._NormReLU.apply(x, norm, norm.weight, norm.bias)
offsets_triton.Damp.apply(out, 18, 0.1, 2.0, torch.empty((), device="meta")).sum().backward()
"""


def test_the_kernels_compile_for_sm_90():
    assert len(compiled(COMPILE)) == 5


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:rfgabor.ops")
def test_a_fused_dgfn_run_ends_where_a_plain_one_does(train, tiny, tmp_path, same_weights):
    base = [each for each in tiny if not each.startswith("backbone.")]
    line = "backbone=resnet18_narrow", "conv=dgconv", "optimizer=sgd", "optimizer.lr=1e-3", "trainer.accelerator=cuda"
    runs = [train(tmp_path / each, *line, f"trainer.fused={each}", base=base).last for each in ("true", "false")]
    same_weights(*runs, atol=5e-3, rtol=2e-2)
