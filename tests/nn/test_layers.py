"""GConv2d, DConv2d and DGConv2d against the papers' equations, written out literally in float64."""

import copy
import itertools
import math
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from rfgabor.errors import InputError
from rfgabor.nn import DConv2d, DGConv2d, GConv2d, parameter_groups
from rfgabor.ops import deform_op, gabor_bank

LAYERS = [GConv2d, DConv2d, DGConv2d]


def literal_offsets(layer, x):
    raw = layer.offset_gain * F.conv2d(x, layer.offset_weight, None, layer.stride, layer.padding)
    return raw if layer.offset_bound is None else layer.offset_bound * torch.tanh(raw / layer.offset_bound)


def literal_deform(layer, x, offsets, kernel):
    """y(p) = Σ_n w(n) x(p + n + Δn), where x(q) = Σ_r max(0, 1 - |q_y - r_y|) max(0, 1 - |q_x - r_x|) x(r)."""
    out, (kh, kw), (h, w) = 0, layer.kernel_size, offsets.shape[2:]
    for n, (i, j) in enumerate(itertools.product(range(kh), range(kw))):
        qy = torch.arange(h)[:, None] * layer.stride[0] - layer.padding[0] + i + offsets[:, 2 * n]
        qx = torch.arange(w) * layer.stride[1] - layer.padding[1] + j + offsets[:, 2 * n + 1]
        gy, gx = (
            (1 - (q[..., None] - torch.arange(size)).abs()).relu()
            for q, size in zip((qy, qx), x.shape[2:], strict=True)
        )
        out = out + torch.einsum("oc,bcrs,bhwr,bhws->bohw", kernel[:, :, i, j], x, gy, gx)
    return out


def literal(layer, x):
    if isinstance(layer, DConv2d):
        return literal_deform(layer, x, literal_offsets(layer, x), layer.weight) + layer.bias[:, None, None]
    c, g = layer.weight, gabor_bank(layer.orientations, layer.kernel_size)
    lifted = x.repeat_interleave(len(g), 1) if layer.lift else x
    if isinstance(layer, GConv2d):
        kernel = torch.stack([c_m * g_u for c_m in c for g_u in g])
        out = F.conv2d(lifted, kernel, None, layer.stride, layer.padding)
    else:
        s, (kh, kw) = layer.masks, layer.kernel_size
        fixed = s.detach() if layer.mask_gradient == "paper" else s
        e = literal_deform(layer, lifted, literal_offsets(layer, x), torch.stack([m * v for m in c for v in fixed]))
        if layer.norm is not None:
            e = F.batch_norm(e, None, None, layer.norm.weight, layer.norm.bias, training=True).relu()
        e = F.pad(e, (kw // 2, (kw - 1) // 2, kh // 2, (kh - 1) // 2)).unflatten(1, (len(c), len(s), 1))
        channels = [
            sum(F.conv2d(e[:, m, v], (s[v] * g_u)[None, None]) for v in range(len(s)))
            for m in range(len(c))
            for g_u in g
        ]
        out = torch.cat(channels, 1)
    return out[:, : layer.out_channels] + layer.bias[:, None, None]


def moved(layer):
    """The layer with offsets that are not zero."""
    if hasattr(layer, "offset_weight"):
        nn.init.normal_(layer.offset_weight, std=2 / math.sqrt(layer.in_channels))
    return layer


def outputs_and_gradients(function, layer, x):
    x = x.detach().requires_grad_()
    out = function(x)
    upstream = torch.arange(out.numel()).view(out.shape).sin().to(out)
    return [out, *torch.autograd.grad(out, [x, *layer.parameters()], upstream)]


CASES = [
    (GConv2d, (3, 8, 3, 1, 1), {}),
    (GConv2d, (3, 7, (4, 3), 2, 1), {"orientations": 3, "lift": True}),
    (DConv2d, (3, 5, 3, 2, 1), {}),
    (DConv2d, (12, 2, 4, 1, 1), {"offset_gain": 1, "offset_bound": None}),
    (DGConv2d, (16, 16, 3, 1, 1), {}),
    (DGConv2d, (4, 16, 3, 2, 1), {"lift": True}),
    (DGConv2d, (12, 40, 3, 2, 1), {}),
    (DGConv2d, (12, 40, 3, 2, 1), {"mask_gradient": "exact"}),
    (DGConv2d, (16, 8, 3, 1, 1), {"mask_gradient": "exact"}),
    (DGConv2d, (3, 11, (2, 3), 2, 1), {"orientations": 3, "scales": 5, "mask_gradient": "exact"}),
    (DGConv2d, (5, 9, 4, 1, 2), {"orientations": 7, "scales": 1, "inner_norm": False}),
    (DGConv2d, (5, 6, 1, 1, 0), {"orientations": 1, "scales": 2, "offset_bound": 0.5}),
]


@pytest.mark.parametrize(("kind", "args", "options"), CASES)
def test_output_and_every_gradient_follow_the_equations(kind, args, options):
    layer, x = moved(kind(*args, dtype=torch.float64, **options)), torch.randn(2, args[0], 6, 7, dtype=torch.float64)
    want = outputs_and_gradients(lambda x: literal(layer, x), layer, x)
    torch.testing.assert_close(outputs_and_gradients(layer, layer, x), want, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("mask_gradient", ["paper", "exact"])
def test_the_triton_kernels_follow_the_equations(mask_gradient, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(deform_op, "use_kernel", lambda *_: True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    wide = moved(DGConv2d(16, 9, 3, padding=1, orientations=3, scales=5, mask_gradient=mask_gradient).double())
    layer, x = copy.deepcopy(wide).to(device, torch.float32), torch.randn(2, 16, 4, 5)
    want = outputs_and_gradients(lambda x: literal(wide, x), wide, x.double())
    got = outputs_and_gradients(layer, layer, x.to(device))
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-3, check_device=False, check_dtype=False)


OPTIONS = [
    {"kernel_size": 4, "padding": "same", "dilation": (1, 3)},
    {"kernel_size": (1, 3), "padding": "valid", "stride": (2, 1), "bias": False},
    {"kernel_size": 3, "padding": 1, "padding_mode": "reflect", "groups": 2},
    {"kernel_size": 3, "padding": 2, "dilation": 2, "groups": 6},
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", LAYERS)
def test_a_drop_in_for_conv2d(kind, options):
    plain, layer, x = nn.Conv2d(6, 6, **options), kind(6, 6, **options).eval(), torch.randn(2, 6, 7, 8)
    out = layer(x)
    assert out.shape == plain(x).shape and out.is_contiguous()
    assert layer(x.contiguous(memory_format=torch.channels_last)).is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(layer(x[1]), out[1])
    if kind is DConv2d:
        layer.load_state_dict(plain.state_dict(), strict=False)
        torch.testing.assert_close(layer(x), plain(x))


@pytest.mark.parametrize("kind", [GConv2d, DGConv2d])
def test_a_depthwise_layer_keeps_channels_apart_and_uses_every_orientation(kind):
    layer, x = kind(8, 8, 3, groups=8), torch.randn(2, 8, 6, 6, requires_grad=True)
    layer(x)[:, 5].square().sum().backward()
    assert x.grad.abs().sum((0, 2, 3)).nonzero().flatten().tolist() == [5]
    assert (layer.kept % 4).tolist() == [0, 1, 2, 3] * 2


def test_an_even_kernel_stays_centred():
    layer = DGConv2d(1, 1, 4, padding="same", bias=False, orientations=1, scales=1, inner_norm=False)
    for parameter in (layer.weight, layer.masks):
        nn.init.ones_(parameter)
    out = layer(F.pad(torch.ones(1, 1, 1, 1), (5, 5, 5, 5)))
    torch.testing.assert_close(out, out.flip(2, 3))


@pytest.mark.parametrize("kind", [DConv2d, DGConv2d])
def test_offsets_start_at_zero_stay_bounded_and_are_tracked_in_training(kind):
    layer, x = kind(3, 4, 3), torch.randn(2, 3, 6, 6)
    tracked = layer.mean_offset
    layer(x).square().sum().backward()
    assert tracked == 0 and layer.offset_weight.grad.any()
    nn.init.normal_(layer.offset_weight, std=1e6)
    layer.eval()(x)
    assert tracked == 0
    layer.train()(x)
    assert 1.99 < tracked <= 2 and tracked.dtype == torch.float32
    assert not {"mean_offset", "bank", "kept"} & set(layer.state_dict())


def test_masks_take_their_own_learning_rate():
    model = nn.Sequential(DGConv2d(3, 4, 3), nn.Conv2d(4, 2, 1))
    before = copy.deepcopy(model)
    model(torch.randn(2, 3, 6, 6)).square().mean().backward()
    torch.optim.SGD(parameter_groups(model, mask_lr=0.5), lr=0.1).step()
    for (name, new), old in zip(model.named_parameters(), before.parameters(), strict=True):
        torch.testing.assert_close(new, old - (0.5 if name == "0.masks" else 0.1) * new.grad)


def stack():
    layers = [GConv2d(3, 6, 3), DConv2d(6, 16, 3, 2, 1), DGConv2d(16, 15, 4, padding="same"), DGConv2d(15, 64, 3, 2, 1)]
    return nn.Sequential(*map(moved, layers))


def test_bfloat16_autocast():
    model, x = stack(), torch.randn(4, 3, 12, 12)
    with torch.autocast("cpu", torch.bfloat16):
        out, *gradients = outputs_and_gradients(model, model, x)
    assert out.dtype == torch.bfloat16
    assert (out - model(x)).norm() < 0.05 * out.norm()
    assert all(gradient.dtype == torch.float32 and gradient.isfinite().all() for gradient in gradients)


def test_compiles_whole():
    model, x = stack(), torch.randn(2, 3, 12, 12)
    got = outputs_and_gradients(torch.compile(model, fullgraph=True, backend="aot_eager"), model, x)
    assert model[1].mean_offset > 0
    torch.testing.assert_close(got, outputs_and_gradients(model, model, x), rtol=1e-4, atol=1e-3)


def test_exports_to_onnx_with_any_batch_size(tmp_path):
    runtime, _ = pytest.importorskip("onnxruntime"), pytest.importorskip("onnxscript")
    model, path = stack().eval(), tmp_path / "model.onnx"
    shapes = ({0: torch.export.Dim("batch")},)
    torch.onnx.export(model, (torch.randn(2, 3, 12, 12),), path, input_names=["x"], dynamic_shapes=shapes, dynamo=True)
    session = runtime.InferenceSession(path)
    for x in (torch.randn(1, 3, 12, 12), torch.randn(5, 3, 12, 12)):
        torch.testing.assert_close(torch.tensor(session.run(None, {"x": x.numpy()})[0]), model(x), rtol=1e-4, atol=1e-4)


@pytest.mark.gpu
def test_a_cuda_graph_takes_the_whole_step():
    model, x, stream = stack().cuda(), torch.randn(4, 3, 12, 12, device="cuda"), torch.cuda.Stream()

    def step():
        return torch.autograd.grad(model(x).square().mean(), model[0].weight)[0]

    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        gradient = step()
    x.normal_()
    graph.replay()
    torch.testing.assert_close(gradient, step(), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(
    "options",
    [
        {"orientations": 0},
        {"scales": 2.5},
        {"mask_gradient": "x"},
        {"offset_bound": 0},
        {"offset_gain": None},
        {"groups": 2},
    ],
)
def test_wrong_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        DGConv2d(3, 4, 3, **options)


def test_importing_the_layers_loads_only_torch():
    heavy = {"torchvision", "timm", "triton", "hydra", "pytorch_lightning", "wandb", "torch._dynamo"}
    code = "import sys, torch; old = set(sys.modules); import rfgabor.nn; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "rfgabor.nn" in loaded and not heavy & set(loaded)
