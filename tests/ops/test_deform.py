import warnings

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.ops import deform_conv2d as reference

from rfgabor.errors import InputError
from rfgabor.ops import deform, deform_conv2d, deform_op, deform_portable
from tests.ops.sm90 import compiled

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHAPES = {
    "samples first": {},
    "multiplies first": {"channels": 24, "out": 3},
    "multiplies first, masked": {"channels": 24, "out": 3, "masked": True, "kernel": (2, 3), "dilation": (2, 1)},
    "everything": {"channels": 12, "groups": 2, "offset_groups": 3, "masked": True, "kernel": (3, 2), "stride": (2, 1)},
    "one pixel": {"size": (1, 1), "channels": 70},
}


def case(
    channels=4,
    out=6,
    size=(5, 6),
    kernel=(3, 3),
    stride=(1, 1),
    padding=(1, 1),
    dilation=(1, 1),
    groups=1,
    offset_groups=1,
    masked=False,
    batch=2,
):
    """Tensors in float64, and the other arguments."""
    geometry = {"stride": stride, "padding": padding, "dilation": dilation}
    x, weight = torch.randn(batch, channels, *size), torch.randn(out, channels // groups, *kernel)
    grid = torch.nn.functional.conv2d(x, weight, groups=groups, **geometry).shape[2:]
    taps = offset_groups * kernel[0] * kernel[1]
    tensors = {"input": x, "offset": 2 * torch.randn(batch, 2 * taps, *grid), "weight": weight}
    tensors |= {"bias": torch.randn(out)} | ({"mask": torch.rand(batch, taps, *grid)} if masked else {})
    return {name: tensor.double() for name, tensor in tensors.items()}, geometry


def results(function, tensors, geometry, dtype=torch.float64, device="cpu"):
    leaves = {name: tensor.to(device, dtype).detach().requires_grad_() for name, tensor in tensors.items()}
    out = function(**leaves, **geometry)
    assert out.dtype == dtype
    upstream = torch.arange(out.numel()).view(out.shape).sin().to(out)
    return [tensor.double().cpu() for tensor in (out, *torch.autograd.grad(out, list(leaves.values()), upstream))]


def assert_matches(tensors, geometry, dtype=torch.float64, device="cpu", function=deform_conv2d):
    tensors = {name: tensor.to(dtype) for name, tensor in tensors.items()}
    tolerance = {torch.float64: 1e-11, torch.float32: 1e-5, torch.float16: 3e-3, torch.bfloat16: 3e-2}[dtype]
    pairs = zip(results(function, tensors, geometry, dtype, device), results(reference, tensors, geometry), strict=True)
    for got, want in pairs:
        torch.testing.assert_close(got, want, rtol=0, atol=tolerance * max(want.abs().max().item(), 1))


@pytest.fixture(params=["sparse", "grid", "triton"])
def device(request, monkeypatch):
    """Selects a sampler. Without a GPU, Triton's interpreter runs the kernels."""
    if request.param == "triton":
        pytest.importorskip("triton")
    monkeypatch.setattr(deform_op, "use_kernel", lambda *_: request.param == "triton")
    monkeypatch.setattr(deform_op, "NARROW", 1000 if request.param == "grid" else 0)
    return "cpu" if request.param == "grid" else DEVICE


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(pairs(7, 9), pairs(1, 4), pairs(1, 3), pairs(0, 2), pairs(1, 2), pairs(1, 2), pairs(1, 16), st.booleans())
def test_any_geometry_gives_torchvisions_results(size, kernel, stride, padding, dilation, groups, widths, masked):
    channels, out = widths[0] * groups[0] * groups[1], widths[1] * groups[0]
    assert_matches(*case(channels, out, size, kernel, stride, padding, dilation, *groups, masked))


@pytest.mark.parametrize("shape", SHAPES)
def test_all_samplers_in_both_orders(device, shape):
    assert_matches(*case(**SHAPES[shape]), torch.float32, device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", ["everything", "multiplies first"])
def test_half_precision(device, shape, dtype):
    assert_matches(*case(**SHAPES[shape]), dtype, device)


@pytest.mark.parametrize("shape", ["samples first", "multiplies first"])
def test_whole_pixel_offsets_take_torchvisions_one_sided_gradient(device, shape):
    tensors, geometry = case(**SHAPES[shape])
    tensors["offset"].round_()
    assert_matches(tensors, geometry, torch.float32, device)


def test_positions_stay_exact_under_autocast():
    stripes = (torch.arange(2000.0) % 2).view(1, 1, 1, -1)
    with torch.autocast("cpu", torch.bfloat16):
        out = deform_conv2d(stripes, torch.tensor([0, 0.25]).view(1, 2, 1, 1).repeat(1, 1, 1, 2000), stripes[..., 1:2])
    assert out.dtype == torch.bfloat16
    assert out[0, 0, 0, -4:-2].tolist() == [0.25, 0.75]


@pytest.mark.parametrize("shape", ["samples first", "multiplies first"])
def test_wild_offsets_read_zero_and_nan_stays_where_it_is(device, shape):
    tensors, geometry = case(**SHAPES[shape])
    tensors["offset"][0, :5, 2, 2] = 1e3
    want = results(reference, tensors, geometry)
    tensors["offset"][0, :5, 2, 2] = torch.tensor([torch.inf, -torch.inf, 3e9, -1e30, 2.0**32])
    torch.testing.assert_close(
        results(deform_conv2d, tensors, geometry, torch.float32, device), want, rtol=0, atol=1e-3
    )
    tensors["offset"][0, 7, 1, 1] = torch.nan
    out, grad_input, *_ = results(deform_conv2d, tensors, geometry, torch.float32, device)
    assert out.isnan().any(1).nonzero().tolist() == [[0, 1, 1]]
    assert grad_input[1].isfinite().all()


@pytest.mark.parametrize("shape", ["everything", "multiplies first, masked"])
def test_uneven_chunks_and_64_bit_indices(device, shape, monkeypatch):
    for name in ("CPU_CHUNK", "GPU_CHUNK"):
        monkeypatch.setattr(deform_op, name, 1000)
    monkeypatch.setattr(deform_portable, "INT32_LIMIT", 0)
    if deform_op.use_kernel(None, None):
        monkeypatch.setattr("rfgabor.ops.deform_triton.INT32_LIMIT", 0)
    assert_matches(*case(**SHAPES[shape], batch=3), torch.float32, device)


def test_a_table_too_long_for_16_bit_sorting():
    assert_matches(*case(channels=9, out=9, size=(190, 190), kernel=(1, 1), padding=(0, 0), batch=1))


def test_the_cheaper_order_is_chosen():
    def multiplies_first(channels, maps, stride):
        axis = deform.Axis(32, 3, stride, 1, 1, 32 // stride)
        return [deform._multiply_first(channels, maps, axis, axis, cpu) for cpu in (True, False)]

    assert multiplies_first(64, 16, 1) == [True, True]
    assert multiplies_first(16, 64, 1) == multiplies_first(64, 64, 1) == multiplies_first(64, 32, 2) == [False, False]


def test_deterministic_mode_avoids_the_atomic_kernels(monkeypatch):
    monkeypatch.setattr(deform_op, "use_kernel", lambda *_: True)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    arguments = (deform_conv2d, *case(), torch.float32, DEVICE)
    torch.use_deterministic_algorithms(True)
    try:
        assert deform_op._sampler_class(torch.zeros(1), 64) is deform_portable.PortableSampler
        torch.testing.assert_close(results(*arguments), results(*arguments), rtol=0, atol=0)
    finally:
        torch.use_deterministic_algorithms(False)


def test_other_devices_corner_products_equal_the_cpus(monkeypatch):
    monkeypatch.setattr(deform_portable, "SPARSE_DEVICES", ())
    monkeypatch.setattr(deform_op, "NARROW", 0)
    assert_matches(*case(**SHAPES["everything"]))


def test_the_exported_form_gives_the_same(monkeypatch):
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    assert_matches(*case(**SHAPES["everything"], dilation=(1, 2), padding=(0, 2)))


@pytest.mark.parametrize("shape", ["everything", "multiplies first"])
def test_compiles_whole(shape):
    compiled = torch.compile(deform_conv2d, fullgraph=True, backend="aot_eager", dynamic=False)
    assert_matches(*case(**SHAPES[shape]), function=compiled)


def test_layout_follows_the_input_and_an_empty_batch_passes_without_warnings():
    tensors, geometry = case()
    assert deform_conv2d(**tensors, **geometry).is_contiguous()
    tensors["input"] = tensors["input"].contiguous(memory_format=torch.channels_last)
    assert deform_conv2d(**tensors, **geometry).is_contiguous(memory_format=torch.channels_last)
    for shape in ("samples first", "multiplies first"):
        with warnings.catch_warnings(action="error"):
            out, _, _, grad_weight, _ = results(deform_conv2d, *case(**SHAPES[shape], batch=0))
        assert len(out) == 0 and not grad_weight.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"offset": torch.zeros(2, 18, 5, 5)}, r"offset is .* must be \(2, 18, 5, 6\)"),
        ({"offset": torch.zeros(2, 54, 5, 6)}, "offset groups"),
        ({"mask": torch.zeros(1, 9, 5, 6)}, "mask is"),
        ({"bias": torch.zeros(1)}, "bias is"),
        ({"weight": torch.zeros(6, 3, 3, 3)}, "into groups"),
        ({"weight": torch.zeros(6, 4, 3, 3)}, "one floating type"),
        ({"weight": torch.zeros(6, 4, 9, 9)}, "too small"),
        ({"input": torch.zeros(4, 5, 6)}, "4 dimensions"),
        ({"stride": 0}, "stride"),
    ],
)
def test_wrong_arguments_are_named(change, message):
    tensors, geometry = case()
    with pytest.raises(InputError, match=message):
        deform_conv2d(**(tensors | geometry | change))


def test_the_kernels_pass_their_self_test():
    pytest.importorskip("triton")
    assert deform_op._self_test(torch.device(DEVICE)) is None


COMPILE = """
from rfgabor.ops import deform_triton as module

stand_in(module, "sample_forward", "sample_backward")
for size, mask, mix, maps, limit in ((1, torch.zeros(2, 9, 1, 1), None, 1, 0), (8, None, torch.zeros(4, 9), 9, 2**30)):
    module.INT32_LIMIT, axis = limit, module.Axis(size, 3, 1, 1, 1, size)
    sampler = module.TritonSampler(torch.zeros(2, 18, size, size), mask, mix, axis, axis)
    table = torch.zeros(2, size, size, maps, 32, dtype=torch.bfloat16)
    sampler.backward(table, sampler.sample(table))
"""


def test_the_kernels_compile_for_sm_90():
    assert compiled(COMPILE) == {"sample_forward", "sample_backward"}


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GB of GPU memory")
    x = torch.randn(1, 2048, 2048, 64, device="cuda", dtype=torch.float16).permute(0, 3, 1, 2).requires_grad_()
    weight = torch.randn(64, 64, 3, 3, device="cuda", dtype=torch.float16) / 24
    out = deform_conv2d(x, x.new_zeros(1, 18, 2048, 2048), weight, padding=1)  # 2.4e9 samples
    want = torch.nn.functional.conv2d(x, weight, padding=1)
    torch.testing.assert_close(out, want, rtol=0.02, atol=0.02)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, want) for y in (out, want)), rtol=0.05, atol=0.05)
