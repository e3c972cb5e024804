"""The fixed Gabor filters of Luan et al. 2018 (arXiv 1705.01450), and the stage of DGFN that applies them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from rfgabor.errors import InputError
from rfgabor.ops.kernels import is_exporting

# Channels in one block of the Gabor stage: a vector register's worth, or a tensor-core tile's.
CPU_BLOCK, GPU_BLOCK = (16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8), 64


def gabor_bank(orientations: int, kernel_size: int | tuple[int, int], scale: int = 1) -> Tensor:
    """(U, kh, kw) in float64. Filter u has the angle πu/U and is scaled to [0, 1]; a constant one is all ones."""
    height, width = (kernel_size, kernel_size) if isinstance(kernel_size, int) else kernel_size
    if min(orientations, height, width, scale) < 1:
        raise InputError("A Gabor bank's orientations, kernel size and scale start at 1.")
    y, x = (torch.arange(size, dtype=torch.float64, device="cpu") - (size - 1) / 2 for size in (height, width))
    angle = torch.arange(orientations, dtype=torch.float64, device="cpu")[:, None, None] * math.pi / orientations
    y, frequency, sigma = y[:, None], math.pi / 2 / math.sqrt(2) ** (scale - 1), math.pi
    envelope = torch.exp(-(frequency**2) * (x**2 + y**2) / (2 * sigma**2))
    bank = envelope * (torch.cos(frequency * (x * angle.cos() + y * angle.sin())) - math.exp(-(sigma**2) / 2))
    bank = bank - bank.amin((1, 2), keepdim=True)
    span = bank.amax((1, 2), keepdim=True)
    return torch.where(span > 1e-9, bank / span, 1.0)


def gabor_stage(maps: Tensor, filters: Tensor) -> Tensor:
    """Convolve each run of V channels of `maps` (B, M·V, H, W) with `filters` (U, V, kh, kw), into (B, M·U, H, W).

    An even kernel has its extra padding at the top and left, opposite to `padding="same"`.
    """
    orientations, scales, kh, kw = filters.shape
    count, (height, width) = maps.shape[1] // scales, maps.shape[2:]
    if kh % 2 == 0 or kw % 2 == 0:
        maps = F.pad(maps, (1 - kw % 2, 0, 1 - kh % 2, 0))
    top, left, cpu = (kh - 1) // 2, (kw - 1) // 2, maps.device.type == "cpu"
    # Convolutions of a few channels run far below peak, so several maps share one block-diagonal kernel.
    most = max((CPU_BLOCK if cpu else GPU_BLOCK) // min(orientations, scales), 1)
    together = max([n for n in range(1, most + 1) if count % n == 0])
    blocks, eye = count // together, torch.eye(together, device=filters.device, dtype=filters.dtype)
    kernel = (eye[:, None, :, None, None, None] * filters[:, None]).flatten(2, 3).flatten(0, 1)
    if not cpu or is_exporting():
        return F.conv2d(maps, kernel.repeat(blocks, 1, 1, 1), padding=(top, left), groups=blocks)
    # oneDNN is slow at groups. With channels last, a pixel's blocks can pass for neighbours in a dilated row.
    row = maps.permute(0, 2, 3, 1).unflatten(3, (blocks, together * scales)).flatten(2, 3).permute(0, 3, 1, 2)
    out = F.conv2d(row, kernel, padding=(top, left * blocks), dilation=(1, blocks))
    return out.permute(0, 2, 3, 1).reshape(maps.shape[0], height, width, count * orientations).permute(0, 3, 1, 2)
