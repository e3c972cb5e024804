"""Rotaflip (Vigueras-Guillén et al. 2021, arXiv 2108.02704): rotate or reflect a few feature maps."""

from typing import Any

import torch
from torch import Tensor

from rfgabor.ops.dihedral import dihedral, dihedral_sparse, invert, view_count
from rfgabor.ops.kernels import use_kernel


def rotaflip(x: Tensor, rate: float | Tensor = 0.1, training: bool = True) -> Tensor:
    """Give each map of `x`, (B, C, H, W) or (C, H, W), a random rotation or reflection with probability `rate`.

    The transform is uniform over the eight of the square, identity included, or over the four that keep the shape of
    a non-square map. A tensor `rate` is read on the device, so it can change under a CUDA graph or `torch.compile`.
    """
    if not isinstance(rate, Tensor):
        check_rate(rate)
    if x.ndim not in (3, 4):
        raise ValueError(f"Rotaflip takes (B, C, H, W) or (C, H, W), not {tuple(x.shape)}.")
    if not training or x.shape[-2] * x.shape[-1] == 1 or x.numel() == 0:
        return x
    if x.ndim == 3:
        return rotaflip(x[None], rate)[0]
    draws = torch.rand(x.shape[:2], device=x.device, dtype=torch.float32)
    if torch.compiler.is_compiling():
        return dihedral(x, codes_from(draws, rate, view_count(x)))
    return _Rotaflip.apply(x, draws, rate)


def check_rate(rate: float) -> None:
    if not 0 <= rate <= 1:
        raise ValueError(f"The Rotaflip rate is a share of the maps, from 0 to 1, not {rate}.")


def codes_from(draws: Tensor, rate: float | Tensor, count: int) -> Tensor:
    """One uniform draw both picks a map and, being uniform again below `rate`, chooses its transform."""
    return torch.where(draws < rate, (draws / rate * count).clamp(max=count - 1), 0).to(torch.uint8)


def triton_works(device: torch.device) -> bool:
    """Judged by our simplest kernel."""
    return use_kernel(_self_test, device)


def _has_kernel(x: Tensor) -> bool:
    return not x.is_complex() and x.dtype != torch.bool and triton_works(x.device)


def _portable(x: Tensor, codes: Tensor) -> Tensor:
    return dihedral_sparse(x, codes) if x.is_cpu else dihedral(x, codes)


class _Rotaflip(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, draws: Tensor, rate: float | Tensor) -> Tensor:
        if _has_kernel(x):
            from rfgabor.ops import rotaflip_triton

            out, ctx.codes = rotaflip_triton.forward(x, draws, rate)
            return out
        ctx.codes = codes_from(draws, rate, view_count(x))
        return _portable(x, ctx.codes)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():  # a second derivative is wanted
            return dihedral(grad, invert(ctx.codes)), None, None
        if _has_kernel(grad):
            from rfgabor.ops import rotaflip_triton

            return rotaflip_triton.backward(grad, ctx.codes), None, None
        return _portable(grad, invert(ctx.codes)), None, None


def _self_test(device: torch.device) -> None:
    from rfgabor.ops import rotaflip_triton

    x = torch.rand(3, 20, 5, 5, device=device).contiguous(memory_format=torch.channels_last)
    draws = (torch.arange(60, device=device).view(3, 20) % 16 + 0.5) / 16
    out, codes = rotaflip_triton.forward(x, draws, 0.5)
    torch.testing.assert_close(out, dihedral(x, codes_from(draws, 0.5, 8)), rtol=0, atol=0)
    torch.testing.assert_close(rotaflip_triton.backward(out, codes), x, rtol=0, atol=0)
