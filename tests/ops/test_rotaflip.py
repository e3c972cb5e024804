import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rfgabor.nn.rotaflip import Rotaflip
from rfgabor.ops.dihedral import dihedral, dihedral_sparse, invert, view, view_count
from rfgabor.ops.rotaflip import codes_from, rotaflip

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "strided": lambda x: x.repeat_interleave(2, 3)[..., ::2],
}


def literal(x, codes):
    return torch.stack(
        [torch.stack([view(m, int(c)) for m, c in zip(*pair, strict=True)]) for pair in zip(x, codes, strict=True)]
    )


def test_the_eight_views_are_the_rotations_and_reflections():
    x = torch.arange(9).view(3, 3)
    expected = {tuple(m.rot90(k).flatten().tolist()) for m in (x, x.flip(0)) for k in range(4)}
    assert {tuple(view(x, code).flatten().tolist()) for code in range(8)} == expected
    assert all(torch.equal(view(view(x, code), code, inverse=True), x) for code in range(8))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 5)] * 4), st.sampled_from(list(LAYOUTS)))
def test_portable_paths_match_the_definition_and_invert(shape, layout):
    x = LAYOUTS[layout](torch.randn(shape))
    codes = torch.randint(view_count(x), shape[:2], dtype=torch.uint8)
    for move in (dihedral, dihedral_sparse):
        assert torch.equal(move(x, codes), literal(x, codes))
        assert torch.equal(move(move(x, codes), invert(codes)), x)


@pytest.mark.parametrize("size", [(3, 3), (2, 3)])
def test_maps_are_picked_at_the_rate_and_transforms_are_uniform(size):
    one = torch.arange(size[0] * size[1]).view(size)
    out, count = rotaflip(one.expand(400, 200, *size), 0.4), view_count(one)
    shares = [(out == view(one, code)).all((2, 3)).float().mean().item() for code in range(count)]
    assert shares == pytest.approx([0.6 + 0.4 / count] + [0.4 / count] * (count - 1), abs=0.006)
    assert not torch.equal(out[0], out[1])


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16", "uint8", "int64", "bool", "complex64"])
def test_keeps_dtype_layout_and_values(dtype, layout):
    x = LAYOUTS[layout](torch.randint(3, (2, 6, 4, 4), device=DEVICE).to(getattr(torch, dtype)))
    out = Rotaflip(1.0).to(DEVICE)(x)
    assert (out.dtype, out.stride()) == (x.dtype, x.stride())
    assert torch.equal(out.sum((2, 3)), x.sum((2, 3))) and not torch.equal(out, x)


def test_backward_is_the_inverse_and_keeps_a_byte_a_map():
    x = torch.randn(3, 8, 4, 4, device=DEVICE, requires_grad=True)
    out = rotaflip(x, 0.9)
    assert out.grad_fn.codes.nbytes == 24 and not out.grad_fn.saved_tensors
    assert torch.equal(torch.autograd.grad(out, x, out.detach())[0], x)


def test_second_derivative():
    def fixed(x):
        torch.manual_seed(1)
        return rotaflip(x, 1.0) ** 2

    assert torch.autograd.gradgradcheck(fixed, torch.randn(1, 4, 2, 2, dtype=torch.float64, requires_grad=True))


def test_does_nothing_in_evaluation_or_at_rate_zero_and_stores_nothing():
    x, layer = torch.randn(2, 4, 3, 3), Rotaflip(1.0)
    assert layer.eval()(x) is x and not layer.state_dict()
    layer.rate = 0.0
    assert torch.equal(layer.train()(x), x) and torch.equal(rotaflip(x, 0.0), x)
    assert rotaflip(x[0], 1.0).shape == x[0].shape


@pytest.mark.parametrize("rate", [-0.1, 1.5, float("nan")])
def test_refuses_a_bad_rate(rate):
    with pytest.raises(ValueError, match="from 0 to 1"):
        Rotaflip(rate)


def test_compiles_whole_and_once_for_all_rates():
    graphs, layer, x = [], Rotaflip(0.5), torch.randn(2, 16, 3, 3)
    compiled = torch.compile(layer, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    for layer.rate in (0.5, 0.9):
        torch.manual_seed(3)
        out = compiled(x)
        torch.manual_seed(3)
        assert torch.equal(out, layer(x))
    assert len(graphs) == 1


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shape", "dtype"), [((2, 70, 7, 7), torch.float16), ((3, 5, 4, 6), torch.float64)])
def test_triton_kernel_matches_the_definition(shape, dtype, layout):
    kernel = pytest.importorskip("rfgabor.ops.rotaflip_triton")
    x, draws = LAYOUTS[layout](torch.randn(shape, device=DEVICE).to(dtype)), torch.rand(shape[:2], device=DEVICE)
    out, codes = kernel.forward(x, draws, 0.5)
    assert torch.equal(codes, codes_from(draws, 0.5, view_count(x)))
    assert torch.equal(out, literal(x, codes))
    assert torch.equal(kernel.backward(out, codes), x)


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from rfgabor.ops.rotaflip_triton import move_maps

for forward, size in ((True, 24), (False, 16384)):
    pointers = dict(x="*bf16", out="*bf16", codes="*u8") | (dict(draws="*fp32", rate="*fp32") if forward else {})
    fixed = dict(C=32, H=size, W=size, CHANNELS_LAST=forward, BP=64, BC=32)
    fixed |= {} if forward else dict(draws=None, rate=None)
    source = triton.compiler.ASTSource(move_maps, pointers | dict.fromkeys(fixed, "constexpr"), fixed)
    assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
"""


def test_triton_kernel_compiles_for_hopper():
    pytest.importorskip("triton")
    subprocess.run([sys.executable, "-c", COMPILE], check=True, env=os.environ | {"TRITON_INTERPRET": "0"})
