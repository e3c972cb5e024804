"""The gate in front of every Triton kernel."""

import functools
import importlib.util
import os
import warnings
from collections.abc import Callable

import torch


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
