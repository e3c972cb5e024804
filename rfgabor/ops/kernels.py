"""What the Triton kernels share: the gates in front of them, and what they ask of a module."""

import functools
import importlib.util
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

# Relative errors that a self-test allows. Rounding flips a few ReLUs, and gradients move by the root of their share.
TOLERANCES = {torch.float32: 0.1, torch.float16: 0.1, torch.bfloat16: 0.25}

_fusing = ContextVar("fusing", default=False)


@contextmanager
def fusing() -> Iterator[None]:
    """Within it, layers join small operators as `torch.compile` would, without its minutes of compiling."""
    token = _fusing.set(True)
    try:
        yield
    finally:
        _fusing.reset(token)


def is_exporting() -> bool:
    """Under `torch.compile`, torch 2.11's own answer is always yes."""
    return torch.compiler.is_exporting() and getattr(torch.compiler, "_is_exporting_flag", True)


def is_fusing() -> bool:
    """Their sums are atomic, in an order that varies."""
    return not torch.compiler.is_compiling() and _fusing.get() and not torch.are_deterministic_algorithms_enabled()


def hooked(module: nn.Module) -> bool:
    return bool(module._forward_pre_hooks or module._forward_hooks or module._backward_hooks)


def learning_norm(norm: nn.Module) -> bool:
    """Whether it is the usual batch norm in training, which is all that the kernels do."""
    return (
        type(norm) is nn.BatchNorm2d
        and norm.training
        and norm.track_running_stats
        and norm.bias is not None
        and norm.momentum is not None
    )


def matrix(maps: Tensor) -> Tensor:
    """A row for each pixel. Of channels-last maps, it is a view."""
    return maps.permute(0, 2, 3, 1).contiguous().flatten(0, 2)


def require_close(got: Iterable[Tensor], wanted: Iterable[Tensor], tolerance: float) -> None:
    for ours, exact in zip(got, wanted, strict=True):
        exact = exact.detach().double()
        if not (error := (ours.detach().to(exact) - exact).norm() / exact.norm()) <= tolerance:
            raise AssertionError(f"A result is off by {error:.1%}.")


def use_kernel(self_test: Callable[[torch.device], None], device: torch.device) -> bool:
    """Whether to run a kernel on `device`: only on CUDA, and only once `self_test` has passed there.

    `self_test` compares the kernel with the portable path on a small input, and raises if they differ.
    RFGABOR_TRITON=0 turns all kernels off.
    """
    return device.type == "cuda" and os.environ.get("RFGABOR_TRITON") != "0" and _passes(self_test, device)


@functools.cache
def _passes(self_test: Callable[[torch.device], None], device: torch.device) -> bool:
    if importlib.util.find_spec("triton") is None:
        return False
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            self_test(device)
    except Exception as error:  # no compiler, an old GPU or a wrong result: all have the same remedy
        warnings.warn(f"{self_test.__module__} failed on {device}; using the portable path. {error}", stacklevel=2)
        return False
    return True
