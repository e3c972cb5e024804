"""A dense block (Huang et al. 2017, arXiv 1608.06993), as its modules or in few kernels.

Every reader of a feature starts with batch norm, so the feature's batch statistics are taken once, as it is written.
A reader's norm and ReLU then ride inside its 1×1 convolution, and nothing is concatenated.
"""

import copy
import functools
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rfgabor.ops.kernels import TOLERANCES, hooked, is_exporting, learning_norm, require_close, use_kernel

BOTTLENECK = {"norm1": nn.BatchNorm2d, "relu1": nn.ReLU, "conv1": nn.Conv2d, "norm2": nn.BatchNorm2d, "relu2": nn.ReLU}


def dense_layer(
    reads: int, neck: int, make_conv: Callable[[], nn.Module], regularizer: Callable[[], nn.Module]
) -> nn.Sequential:
    """A layer of the kind that can be fused, with torchvision's names."""
    return nn.Sequential(
        OrderedDict(
            norm1=nn.BatchNorm2d(reads),
            relu1=nn.ReLU(inplace=True),
            conv1=nn.Conv2d(reads, neck, 1, bias=False),
            norm2=nn.BatchNorm2d(neck),
            relu2=nn.ReLU(inplace=True),
            conv2=make_conv(),
            regularizer=regularizer(),
        )
    )


def dense_block(x: Tensor, layers: Sequence[nn.Module], fused: bool = False) -> Tensor:
    """`x` and then each layer's maps, a layer reading all those before it.

    `fused` asks for the kernels. They serve training on a GPU; anything else runs the modules, to the same result.
    """
    if fused and torch.is_grad_enabled() and not is_exporting() and not torch.jit.is_tracing():
        return _fused_if_possible(x, layers)
    for layer in layers:
        x = torch.cat([x, layer(x)], 1)
    return x


def fusable(layer: Any) -> bool:
    """Whether the kernels do all that the first five modules of `layer` would, as they are set now."""
    kinds = [(name, type(module)) for name, module in layer.named_children()]
    if kinds[:5] != list(BOTTLENECK.items()) or not hasattr(getattr(layer, "conv2", None), "out_channels"):
        return False
    conv, norms, skipped = layer.conv1, (layer.norm1, layer.norm2), [layer, *list(layer.children())[:5]]
    return (
        type(layer) is nn.Sequential
        and (conv.kernel_size, conv.stride, conv.padding, conv.groups, conv.bias) == ((1, 1), (1, 1), (0, 0), 1, None)
        and [norm.num_features for norm in norms] == [conv.in_channels, conv.out_channels]
        and all(map(learning_norm, norms))
        and not any(map(hooked, skipped))
    )


@torch.compiler.disable  # the kernels write to buffers that a traced graph would not know to be shared
def _fused_if_possible(x: Tensor, layers: Sequence[nn.Module]) -> Tensor:
    kind = x.device.type
    dtype = torch.get_autocast_dtype(kind) if not x.is_meta and torch.is_autocast_enabled(kind) else x.dtype
    if (
        x.dtype in TOLERANCES
        and x.ndim == 4
        and x.numel() > x.shape[1]  # of a single pixel, batch norm has its own complaint
        and not torch.are_deterministic_algorithms_enabled()  # atomic sums come in an order that varies
        and all(map(fusable, layers))
        and use_kernel(_self_test(dtype), x.device)
    ):
        from rfgabor.ops.dense_op import fused

        return fused(x, layers, dtype)
    return dense_block(x, layers)


@functools.cache
def _self_test(dtype: torch.dtype) -> Callable[[torch.device], None]:
    """One for each type, since each has its own instructions. DenseNet-121 goes on to use what it compiles."""

    def self_test(device: torch.device) -> None:
        from rfgabor.ops.dense_op import fused

        torch.default_generator.manual_seed(0)
        conv = functools.partial(nn.Conv2d, 128, 32, 1, bias=False)
        plain: Any = nn.ModuleList(dense_layer(reads, 128, conv, nn.Identity) for reads in (96, 128))
        ours, x, grad = copy.deepcopy(plain).to(device), torch.randn(4, 96, 6, 6) + 1, torch.randn(4, 160, 6, 6)

        def results(out: Tensor, x: Tensor, layers: nn.Module) -> list[Tensor]:
            grads = torch.autograd.grad(out, [x, *layers.parameters()], grad.to(out))
            return [out, *grads, *layers.buffers()]

        moved, x = x.to(device, dtype, copy=True).requires_grad_(), x.double().requires_grad_()
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False):
            out = fused(moved, ours, dtype)
        require_close(results(out, moved, ours), results(dense_block(x, plain.double()), x, plain), TOLERANCES[dtype])

    return self_test
