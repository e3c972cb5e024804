"""Batch norm and the ReLU after it, in eight passes over the maps instead of fourteen."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from rfgabor.ops.kernels import TOLERANCES, hooked, is_fusing, learning_norm, matrix, require_close, use_kernel


def norm_relu(norm: nn.Module, x: Tensor) -> Tensor:
    """`norm(x).relu_()`, which within `fusing()` on a GPU is a few Triton kernels."""
    return _NormReLU.apply(x, norm, norm.weight, norm.bias) if _fuses(norm, x) else norm(x).relu_()


class Chain(nn.Sequential):
    """A `Sequential` that fuses each batch norm with a ReLU that follows it."""

    def forward(self, x: Tensor) -> Tensor:
        modules = list(self)
        while modules:
            module = modules.pop(0)
            if is_fusing() and modules and type(modules[0]) is nn.ReLU and not hooked(modules[0]):
                x, modules = norm_relu(module, x), modules[1:]
            else:
                x = module(x)
        return x


def _fuses(norm: nn.Module, x: Tensor) -> bool:
    return (
        is_fusing()
        and learning_norm(norm)
        and not hooked(norm)
        and x.dtype in TOLERANCES
        and x.ndim == 4
        and x.numel() > x.shape[1] == norm.num_features  # or the module has its own complaint
        and use_kernel(_self_test(x.dtype), x.device)
    )


class _NormReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, norm: nn.BatchNorm2d, *_: Tensor) -> Tensor:
        from rfgabor.ops.norm_triton import collect, normalize

        h, out = matrix(x), torch.empty_like(x, memory_format=torch.channels_last)
        sums = x.new_zeros(h.shape[1], 2, dtype=torch.float64)
        with torch.cuda.device_of(x):
            collect(h, sums)
            ctx.save_for_backward(h, normalize(norm, sums, len(h), h, matrix(out)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from rfgabor.ops.norm_triton import normalize_backward

        h, table = ctx.saved_tensors
        dgamma, dbeta = table.new_zeros(2, h.shape[1])
        dh = normalize_backward(h, matrix(grad), table, dgamma, dbeta)
        return dh.view(len(grad), *grad.shape[2:], -1).permute(0, 3, 1, 2), None, dgamma, dbeta


@functools.cache
def _self_test(dtype: torch.dtype) -> Callable[[torch.device], None]:
    def self_test(device: torch.device) -> None:
        torch.default_generator.manual_seed(0)
        plain, x = nn.BatchNorm2d(32), torch.randn(4, 32, 10, 10) + 1
        grad = torch.randn_like(x) + x  # so that much of it passes through the batch's statistics
        ours, moved = copy.deepcopy(plain).to(device), x.to(device, dtype, copy=True).requires_grad_()

        def results(out: Tensor, x: Tensor, norm: nn.Module) -> list[Tensor]:
            return [out, *torch.autograd.grad(out, [x, *norm.parameters()], grad.to(out)), *norm.buffers()]

        with torch.enable_grad():
            got = results(_NormReLU.apply(moved, ours, ours.weight, ours.bias), moved, ours)
            require_close(got, results(plain(x.requires_grad_()).relu(), x, plain), TOLERANCES[dtype])

    return self_test
