"""Kernels in both passes of a GPU's step, with `trainer.fused` and without: an estimate that needs no GPU.

An operator that writes something counts once, and batch norm as its channels-last kernels. Casts to bf16 and what
convolutions launch inside, deformable ones too, are left out on both sides.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.rows import Row
from rfgabor.backbones.densenet import DenseNet, fuse
from rfgabor.backbones.resnet import ResNet18
from rfgabor.backbones.unet import UNet
from rfgabor.nn import DGConv2d, Rotaflip
from rfgabor.nn.plan import ConvPlan
from rfgabor.ops.kernels import fusing

SEVERAL = {"native_batch_norm": 3, "native_batch_norm_backward": 2}
NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "DenseNet-121 with Rotaflip": partial(DenseNet, 3, regularizer=partial(Rotaflip, 0.1)),
    "DGFN ResNet-18": partial(ResNet18, 3, ConvPlan(DGConv2d, None, "stages", 4), widths=(16, 32, 64, 128)),
    "U-net with Rotaflip": partial(UNet, 3, regularizer=partial(Rotaflip, 0.1)),
}


class Counter(TorchDispatchMode):
    calls = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = operator(*args, **kwargs or {})
        name, written = operator.overloadpacket.__name__, not isinstance(out, Tensor) or out.numel()
        if written and not (operator.is_view or "empty" in name or "view" in name):
            self.calls += SEVERAL.get(name, 1)
        return out

    def launch(self, *_: Any, **__: Any) -> None:
        self.calls += 1


def count(net: nn.Module, fused: bool) -> int:
    x, counter = torch.empty(16, 3, 96, 96, device="meta"), Counter()
    net.to("meta", memory_format=torch.channels_last)
    with ExitStack() as stack:
        stack.enter_context(patch("triton.runtime.jit.KernelInterface.__getitem__", lambda *_: counter.launch))
        for name in ("dense_block", "norm_relu", "offsets", "rotaflip"):
            stack.enter_context(patch.object(import_module(f"rfgabor.ops.{name}"), "use_kernel", lambda *_: True))
        if fused:
            fuse(net)
            stack.enter_context(fusing())
        with counter:
            net(x.contiguous(memory_format=torch.channels_last)).sum().backward()
    return counter.calls


def measure() -> Iterator[Row]:
    for job, make in NETWORKS.items() if find_spec("triton") else ():
        yield Row(f"{job}, fused", count(make(), True), count(make(), False), "kernels", "ours, not fused")
