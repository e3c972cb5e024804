"""DConv2d and DGConv2d, forward and backward, beside the same layers built on torchvision's operator.

Both sides get the same weights and synthetic input. On a GPU, ours runs as training does (bfloat16, one CUDA graph)
and torchvision's as it can: it has no bfloat16, and older releases launch on the default stream, which a graph misses.
"""

import copy
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import deform_conv2d

from benchmarks.rows import Row, seconds
from rfgabor.backbones.resnet import ResNet18
from rfgabor.nn import DConv2d, DGConv2d
from rfgabor.nn.plan import ConvPlan
from rfgabor.ops.kernels import fusing

CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"
SHAPES = [  # batch on a CPU, batch on a GPU, channels in and out, side, stride
    (16, 128, 3, 32, 32, 1),
    (16, 128, 16, 16, 32, 1),
    (16, 128, 64, 64, 32, 1),
    (4, 32, 64, 64, 56, 1),
    (16, 128, 128, 32, 24, 1),
    (32, 128, 256, 256, 8, 1),
    (16, 64, 512, 512, 7, 1),
    (16, 128, 32, 64, 32, 2),
    (32, 128, 128, 256, 16, 2),
]


class PeerDConv2d(DConv2d):
    def _convolve(self, input: Tensor, padding: tuple[int, int]) -> Tensor:
        return deform_conv2d(input, self._offsets(input, padding), self.weight, self.bias, self.stride, padding)


class PeerDGConv2d(DGConv2d):
    def _convolve(self, input: Tensor, padding: tuple[int, int]) -> Tensor:
        assert self.norm is not None
        kernel = (self._learned()[:, None] * self.masks.detach()[:, None]).flatten(0, 1)
        maps = self.norm(deform_conv2d(input, self._offsets(input, padding), kernel, None, self.stride, padding))
        filters = (self.bank[:, None] * self.masks).repeat(len(self.weight), 1, 1, 1)
        return F.conv2d(maps.relu_(), filters, self.bias, padding=1, groups=len(self.weight))


def pair(model: nn.Module, x: Tensor) -> tuple[nn.Module, nn.Module]:
    """`model` with offsets of a fraction of a pixel, and its twin on torchvision's operator."""
    for layer in model.to(DEVICE).modules():
        if isinstance(layer, DConv2d | DGConv2d):
            nn.init.normal_(layer.offset_weight, std=5 / layer.offset_weight[0].numel() ** 0.5)
    peer = copy.deepcopy(model)
    for layer in peer.modules():
        layer.__class__ = {DConv2d: PeerDConv2d, DGConv2d: PeerDGConv2d}.get(type(layer), type(layer))
    with torch.no_grad():
        ours, theirs = model(x[:2]), peer(x[:2])
    if not (ours - theirs).norm() < 0.02 * theirs.norm():
        raise AssertionError("The two sides compute different things.")
    return model.to(memory_format=torch.channels_last), peer


def autocast(ours: bool) -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=ours and CUDA, cache_enabled=False)


def layer_step(layer: nn.Module, x: Tensor, ours: bool) -> Callable[[], None]:
    if ours:
        x = x.to(torch.bfloat16 if CUDA else x.dtype, memory_format=torch.channels_last)
    x = x.detach().requires_grad_()

    def step() -> None:
        with autocast(ours):
            out = layer(x)
        torch.autograd.grad(out, [x, *layer.parameters()], out.detach())

    return step


def training_step(model: nn.Module, x: Tensor, ours: bool) -> Callable[[], None]:
    x = x.contiguous(memory_format=torch.channels_last) if ours else x
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9, fused=True)
    labels = torch.randint(10, x.shape[:1], device=DEVICE)

    def step() -> None:
        optimizer.zero_grad()
        with autocast(ours):
            loss = F.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()

    return step


def captured(step: Callable[[], None]) -> Callable[[], None]:
    if not CUDA:
        return step
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def peak_megabytes(step: Callable[[], None]) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def milliseconds(step: Callable[[], None]) -> float:
    return 1e3 * seconds(step, rounds=3)


def measure() -> Iterator[Row]:
    torch.manual_seed(0)
    for kind in (DGConv2d, DConv2d):
        for cpu_batch, gpu_batch, inputs, outputs, side, stride in SHAPES:
            x = torch.randn(gpu_batch if CUDA else cpu_batch, inputs, side, side, device=DEVICE)
            layer, peer = pair(kind(inputs, outputs, 3, stride, 1, bias=False), x)
            steps = layer_step(layer, x, ours=True), layer_step(peer, x, ours=False)
            job = f"{kind.__name__} {inputs}→{outputs}, {len(x)}×{side}×{side}, stride {stride}"
            yield Row(job, milliseconds(captured(steps[0])), milliseconds(steps[1]), "ms", "torchvision")
            if CUDA:
                yield Row(
                    f"{job}, peak memory", peak_megabytes(steps[0]), peak_megabytes(steps[1]), "MiB", "torchvision"
                )

    backbone = ResNet18(3, ConvPlan(DGConv2d, None, "stages", 4), widths=(16, 32, 64, 128), stem="cifar")
    x = torch.randn(128 if CUDA else 16, 3, 32, 32, device=DEVICE)
    model, peer = pair(nn.Sequential(backbone, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)), x)
    step = training_step(model, x, ours=True)  # a graph does not keep its inputs alive; this does
    steps = captured(step), training_step(peer, x, ours=False)
    job = f"DGFN ResNet-18 training step, {len(x)}×32×32"
    theirs = milliseconds(steps[1])
    yield Row(job, milliseconds(steps[0]), theirs, "ms", "torchvision")
    if CUDA:
        with fusing():
            fused = captured(step)
        yield Row(f"{job}, fused", milliseconds(fused), theirs, "ms", "torchvision")
