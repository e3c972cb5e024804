"""The fused dense block against its modules: on a GPU if there is one, else in Triton's interpreter."""

import copy
from functools import partial

import pytest
import torch
import torch.distributed as dist
from torch import nn

from rfgabor.backbones.densenet import DenseBlock, DenseNet, fuse
from rfgabor.backbones.denseunet import DenseUnet
from rfgabor.errors import InputError
from rfgabor.nn import DGConv2d
from rfgabor.nn.plan import ConvPlan
from rfgabor.nn.regularizer import regularizer
from rfgabor.ops import dense_block, kernels
from rfgabor.runs.graph import CudaGraph
from tests.ops.sm90 import compiled

dense_op = pytest.importorskip("rfgabor.ops.dense_op")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def float32_is_exact():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def passes(monkeypatch):
    """Opens the gate on any device, and lists the fused passes."""
    seen, fused = [], dense_op.fused
    monkeypatch.setattr(dense_block, "use_kernel", lambda *_: True)
    monkeypatch.setattr(dense_op, "fused", lambda x, *rest: seen.append(x.shape) or fused(x, *rest))
    return seen


def block(growth=4, depth=2, **options):
    return DenseNet(depths=[depth], growth=growth, **options).features.denseblock1


def twins(plain):
    """A fused copy and `plain`, with norms that differ from each other in every setting."""
    for number, norm in enumerate(each for each in plain.modules() if isinstance(each, nn.BatchNorm2d)):
        nn.init.normal_(norm.weight, 1, 0.3)
        nn.init.normal_(norm.bias, 0, 0.3)
        norm.eps, norm.momentum = 10 ** -(1 + number % 5), 0.1 + 0.2 * (number % 4)
    ours = copy.deepcopy(plain.to(DEVICE))
    assert fuse(ours)
    return ours, plain


def maps(*shape):
    return torch.randn(shape).to(DEVICE, memory_format=torch.channels_last).requires_grad_()


def loss(out):
    return (out * torch.arange(out.numel(), device=out.device).view(out.shape).sin()).sum()


def results(model, inputs, dtype=None, call=None):
    """Outputs, accumulated gradients and buffers after a pass over each of `inputs`."""
    found = {}
    torch.manual_seed(1)
    for step, x in enumerate(inputs):
        x = x.detach().requires_grad_(x.requires_grad)
        with torch.autocast(DEVICE, dtype, enabled=dtype is not None):
            out = (model if call is None else call)(x)
        loss(out).backward()
        found |= {f"out{step}": out.detach(), f"dx{step}": x.grad}
    return found | {name: parameter.grad for name, parameter in model.named_parameters()} | model.state_dict(prefix="=")


def errors(got, want):
    assert got.keys() == want.keys() and all((got[key] is None) == (want[key] is None) for key in want)
    pairs = {key: (got[key].double(), want[key].double()) for key in want if want[key] is not None}
    return {key: float((a - b).norm() / b.norm().clamp(min=1e-2)) for key, (a, b) in pairs.items()}


def agree(got, want, tolerance=2e-4):
    assert not {key: error for key, error in errors(got, want).items() if not error < tolerance}


@pytest.mark.parametrize(
    ("growth", "shape", "options"),
    [
        (1, (2, 3, 3), {}),
        (5, (3, 7, 9), {}),  # several tiles of rows
        (34, (2, 2, 3), {}),  # several tiles of columns, and a bottleneck in two parts
        (4, (2, 4, 4), {"regularizer": partial(regularizer, 0.2, 0.5)}),
        (3, (2, 4, 4), {"conv": ConvPlan(partial(DGConv2d, scales=2), None, "matched", 4)}),
    ],
)
def test_two_steps_agree_in_outputs_gradients_and_statistics(passes, growth, shape, options):
    ours, plain = twins(block(growth, **options).to(memory_format=torch.channels_last))
    inputs = [maps(shape[0], 2 * growth, *shape[1:]) for _ in range(2)]
    agree(results(ours, inputs), results(plain, inputs))
    assert len(passes) == 2 and ours.denselayer2.norm1.num_batches_tracked == 2


def test_a_large_mean_does_not_cancel_the_variance(passes):
    ours, plain = twins(block(depth=1))
    for model in (ours, plain):
        nn.init.constant_(model.denselayer1.norm1.bias, 300)
    x = (maps(3, 8, 10, 10) + 1000).contiguous()
    got, want = results(ours, [x]), results(plain.double(), [x.double()])
    agree(*({key: each[key] for key in each if "running" in key} for each in (got, want)))
    assert passes


def half_precision_loses_no_more(ours, plain, x, dtype):
    exact = results(copy.deepcopy(plain), [x.float()])
    got, want = results(ours, [x], dtype), results(plain, [x], dtype)
    assert all(got[key].dtype == want[key].dtype for key in want)
    assert max(errors(got, exact).values()) < 2 * max(errors(want, exact).values()) + 0.02


@pytest.mark.parametrize("given", [torch.float16, torch.float32])
def test_under_autocast_it_loses_no_more_than_the_modules(passes, given):
    half_precision_loses_no_more(*twins(block()), maps(3, 8, 5, 5).to(given), torch.float16)
    assert passes


@pytest.mark.parametrize("frozen", ["denselayer1", "denselayer2", "norm"])
def test_frozen_parameters(passes, frozen):
    ours, plain = twins(block())
    for name, parameter in (*ours.named_parameters(), *plain.named_parameters()):
        parameter.requires_grad_(frozen not in name)
    inputs = [maps(2, 8, 3, 3).detach()]
    agree(results(ours, inputs), results(plain, inputs))
    assert passes


def test_a_kept_graph_gives_one_gradient_twice_and_leaves_the_callers_alone(passes):
    (ours, plain), x, grad = twins(block()), maps(2, 8, 3, 3), maps(2, 16, 3, 3).detach()
    out, before = ours(x), grad.clone()
    want = torch.autograd.grad(plain(x), plain.denselayer1.conv2.weight, grad)
    for _ in range(2):
        got = torch.autograd.grad(out, ours.denselayer1.conv2.weight, grad, retain_graph=True)
        torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-4)
    assert passes and torch.equal(grad, before)


@pytest.mark.filterwarnings("error:Grad strides")
def test_under_ddp(passes, tmp_path):
    (ours, plain), inputs = twins(block().to(memory_format=torch.channels_last)), [maps(2, 8, 3, 3)] * 2
    dist.init_process_group("gloo", store=dist.FileStore(str(tmp_path / "store"), 1), rank=0, world_size=1)
    try:
        agree(results(ours, inputs, call=nn.parallel.DistributedDataParallel(ours)), results(plain, inputs))
    finally:
        dist.destroy_process_group()
    assert len(passes) == 2


def test_nan_is_not_hidden(passes):
    x = maps(2, 8, 3, 3).detach()
    x[0, 0, 0, 0] = torch.nan
    assert twins(block(depth=1))[0](x)[:, 8:].isnan().all() and passes


def test_maps_of_another_shape_are_refused(passes):
    with pytest.raises(ValueError, match="takes 8 channels, and was given 6"):
        twins(block())[0](maps(2, 6, 3, 3))
    with pytest.raises(ValueError, match=r"layer 1 gave \(2, 4, 1, 1\)"):
        twins(block(regularizer=partial(nn.AvgPool2d, 2)))[0](maps(2, 8, 3, 3))


@pytest.mark.parametrize("in_place", [True, False])
def test_compiling_keeps_the_blocks_fused(passes, in_place):
    torch.compiler.reset()
    graphs, (ours, plain) = [], twins(DenseNet(depths=[1, 1], growth=2, stem="cifar"))
    options = {"backend": lambda graph, _: graphs.append(graph) or graph}
    call = ours.compile(**options) if in_place else torch.compile(ours, **options)
    inputs = [maps(2, 3, 4, 4)] * 2
    agree(results(ours, inputs, call=call), results(plain, inputs), 2e-3)
    assert len(passes) == 4
    assert len(graphs) == 3 or not in_place  # the stem, the transition and the last norm


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.eval(),
        lambda model: model.double(),
        lambda model: model.denselayer2.norm2.eval(),
        lambda model: setattr(model.denselayer1.norm1, "momentum", None),
        lambda model: model.denselayer1.conv1.register_forward_hook(lambda _, __, out: -out),
        lambda model: setattr(model.denselayer1, "relu1", nn.ELU()),
        lambda _: torch.set_grad_enabled(False),
        lambda _: torch.use_deterministic_algorithms(True, warn_only=True),
    ],
)
def test_what_the_kernels_do_not_cover_runs_the_modules(passes, change):
    ours, plain = twins(block())
    try:
        change(ours), change(plain)
        x = maps(2, 8, 3, 3).to(ours.denselayer1.conv1.weight.dtype)
        torch.testing.assert_close(ours(x), plain(x))
    finally:
        torch.set_grad_enabled(True)
        torch.use_deterministic_algorithms(False)
    assert not passes


def test_export_and_a_cpu_run_the_modules(passes, monkeypatch):
    (ours, plain), x = (model.cpu() for model in twins(block(depth=1))), torch.randn(2, 8, 3, 3)
    torch.testing.assert_close(torch.export.export(ours, (x,)).module()(x), plain(x))
    monkeypatch.setattr(dense_block, "use_kernel", kernels.use_kernel)
    assert torch.equal(ours(x), plain(x)) and not passes


def test_the_self_test_passes_and_a_wrong_kernel_fails_it(monkeypatch):
    self_test, device = dense_block._self_test(torch.float16), torch.device(DEVICE)
    assert kernels._passes.__wrapped__(self_test, device)
    monkeypatch.setattr(dense_op.kernels, "project_backward", lambda *_: None)
    with pytest.warns(UserWarning, match="using the portable path. A result is off"):
        assert not kernels._passes.__wrapped__(self_test, device)


def test_only_bottleneck_blocks_are_fused():
    unet = DenseUnet(depths=[1, 1], growth=2)
    assert any(isinstance(module, DenseBlock) for module in unet.modules()) and fuse(unet) == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trainer.accelerator=cpu", "needs a GPU"),
        ("trainer.accelerator=cuda trainer.deterministic=true", "trainer.deterministic"),
    ],
)
def test_the_key_is_refused_where_it_would_do_nothing(train, tmp_path, monkeypatch, line, message):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match=f"trainer.fused=true .*{message}"):
        train(tmp_path / "run", "trainer.fused=true", *line.split())
    assert not (tmp_path / "run/run.json").exists()


COMPILE = """
from rfgabor.ops import dense_op, dense_triton, norm_triton
from rfgabor.ops.dense_block import dense_layer

stand_in(norm_triton, "_collect", "_normalize", "_normalize_backward")
stand_in(dense_triton, "_append_backward", "_project", "_project_backward")
for reads, side in ((64, 24), (128, 12), (256, 6), (512, 3)):  # DenseNet-121 on PCam; later layers add no kernel
    layer = dense_layer(reads, 128, lambda: torch.nn.Conv2d(128, 32, 1), torch.nn.Identity).to("meta")
    layer.conv2.to(torch.bfloat16)
    x = torch.empty(128, reads, side, side, dtype=torch.bfloat16, device="meta", requires_grad=True)
    out = dense_op.fused(x, [layer], x.dtype)
    out.backward(out.detach())
"""


def test_densenet_121_compiles_for_sm_90_without_spills():
    assert len(compiled(COMPILE)) == 6


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", list(dense_block.TOLERANCES))
def test_the_gate_opens_on_a_gpu(dtype):
    assert kernels.use_kernel(dense_block._self_test(dtype), torch.device("cuda", 0))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("growth", "side"), [(32, 24), (32, 6), (32, 3), (12, 12), (48, 6)])
def test_every_tile_at_full_size(passes, growth, side, dtype):
    ours, plain = twins(block(growth, 6).to(memory_format=torch.channels_last))
    half_precision_loses_no_more(ours, plain, maps(128, 2 * growth, side, side).to(dtype), dtype)
    assert passes


@pytest.mark.gpu
def test_a_cuda_graph_replays_it(passes):
    (ours, plain), graph, inputs = twins(block(8)), CudaGraph(), [maps(4, 16, 5, 5).detach() for _ in range(3)]
    x = inputs[0].clone()

    def step(model, x):
        model.zero_grad()
        loss(out := model(x)).backward()
        return {"out": out.detach()} | {name: parameter.grad for name, parameter in model.named_parameters()}

    graph.warm(partial(step, ours, x))
    step(plain, x)
    got = graph.capture(partial(step, ours, x))
    for each in inputs[1:]:
        x.copy_(each)
        graph.replay()
        agree(got | ours.state_dict(prefix="="), step(plain, each) | plain.state_dict(prefix="="))
    assert len(passes) == 2


@pytest.mark.gpu
@pytest.mark.filterwarnings("error:rfgabor.ops")
@pytest.mark.parametrize("line", ["regularizer=rotaflip", "trainer.compile=true", "trainer.accumulate_grad_batches=2"])
def test_a_fused_run_ends_where_a_plain_one_does(train, tmp_path, same_weights, line):
    common = line, "trainer.accelerator=cuda", "optimizer=sgd"
    ours = train(tmp_path / "fused", *common, "trainer.fused=true")
    same_weights(ours.last, train(tmp_path / "plain", *common, "trainer.compile=false").last, atol=5e-3, rtol=2e-2)
    assert "fused layers" in ours.record()["hardware"]


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements(passes):
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GB of GPU memory")
    conv = partial(nn.Conv2d, 16, 16, 1, bias=False)
    ours, plain = twins(DenseBlock({"only": dense_block.dense_layer(1024, 16, conv, nn.Identity)}))
    copies, x, grad = 2100, maps(1, 1024, 32, 32).half(), maps(1, 1040, 32, 32).half()  # copies keep the statistics
    many = x.detach().expand(copies, -1, -1, -1).contiguous(memory_format=torch.channels_last).requires_grad_()
    with torch.autocast("cuda", torch.float16):
        got, want = ours(many), plain(x)
    dgot, dwant = torch.autograd.grad(got, many, grad.expand_as(got))[0], torch.autograd.grad(want, x, grad)[0]
    agree({"out": got[-1].detach(), "dx": dgot[-1]}, {"out": want[0].detach(), "dx": dwant[0]}, 0.05)
    assert passes
