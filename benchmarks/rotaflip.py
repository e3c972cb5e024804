"""Rotaflip beside dropout at the same rate, forward and backward, on channels-last maps."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from benchmarks.deform import CUDA, DEVICE, captured, milliseconds
from benchmarks.rows import Row
from rfgabor.nn import Rotaflip

SHAPES = [(128, 32, 24, 24), (128, 32, 6, 6), (128, 32, 3, 3), (4, 32, 240, 240), (16, 64, 56, 56)]


def _cost(layer: nn.Module, x: Tensor) -> float:
    layer.to(DEVICE)
    return milliseconds(captured(lambda: torch.autograd.grad(layer(x), x, x.detach())))


def measure() -> Iterator[Row]:
    for shape in SHAPES:
        x = torch.randn(shape).to(DEVICE, torch.bfloat16 if CUDA else torch.float32, memory_format=torch.channels_last)
        costs = (_cost(layer, x.requires_grad_()) for layer in (Rotaflip(0.1), nn.Dropout(0.1)))
        yield Row(f"Rotaflip at 10%, {'×'.join(map(str, shape))}", *costs, "ms", "dropout")
