"""Augmentation of a whole batch on its device, each sample with its own draw.

The draws are an input, so a sample's augmentation is the same on any device, under a CUDA graph, and after a resume.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rfgabor.data.manifest import UNLABELLED
from rfgabor.ops.dihedral import dihedral, view_count

DRAWS = 12  # uniform numbers a sample
# Optical densities of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston 2001).
STAINS = ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78))


def to_float(pixels: Tensor) -> Tensor:
    """Packed pixels (B, H, W, C), uint8 or uint16 viewed as int16, as (B, C, H, W) from 0 to 1, channels-last."""
    pixels = pixels.permute(0, 3, 1, 2)
    return pixels / 255 if pixels.dtype == torch.uint8 else (pixels.int() & 0xFFFF) / 65535


def warp(
    x: Tensor, angle: Tensor, scale: Tensor | float, shift: Tensor | None = None, mode: str = "bilinear"
) -> Tensor:
    """Turn by `angle` (B,) and enlarge by `scale` about the centre, after a `shift` (B, 2) in pixels. Outside is 0."""
    height, width = x.shape[2:]
    down = torch.arange(height, device=x.device)[:, None] - (height - 1) / 2
    across = torch.arange(width, device=x.device) - (width - 1) / 2
    cos, sin = (angle.cos() / scale)[:, None, None], (angle.sin() / scale)[:, None, None]
    column, row = cos * across - sin * down, sin * across + cos * down
    if shift is not None:
        row, column = row + shift[:, 0, None, None], column + shift[:, 1, None, None]
    return F.grid_sample(x, torch.stack([column * (2 / width), row * (2 / height)], -1), mode, align_corners=False)


class Augment(nn.Module):
    """Takes images (B, C, H, W) from 0 to 1, `draws` (B, DRAWS), and optionally masks (B, H, W) that move with them."""

    stains: Tensor
    unmix: Tensor

    def __init__(
        self,
        dihedral: bool = False,
        flip: bool = False,
        rotate: float = 0,
        shift: float = 0,
        cutout: int = 0,
        stain: float = 0,
    ) -> None:
        super().__init__()
        self.dihedral, self.flip, self.rotate, self.shift = dihedral, flip, math.radians(rotate), shift
        self.cutout, self.stain = cutout, stain
        self.register_buffer("stains", torch.tensor(STAINS), persistent=False)
        self.register_buffer("unmix", torch.tensor(STAINS).inverse().contiguous(), persistent=False)  # for NCCL

    def forward(self, images: Tensor, draws: Tensor, masks: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        with torch.autocast(images.device.type, enabled=False):
            if self.stain:
                images = self._jitter_stains(images, (2 * draws[:, 6:12] - 1) * self.stain)
            images = self._move(images, draws, "bilinear")
            if masks is not None:  # moved as 255 - code, so that what comes in from outside is unlabelled
                masks = UNLABELLED - self._move(UNLABELLED - masks[:, None].float(), draws, "nearest")[:, 0].to(
                    masks.dtype
                )
            if self.cutout:
                images = images.masked_fill(self._box(images, draws[:, 4:6]), 0)
        return images, masks

    def _move(self, x: Tensor, draws: Tensor, mode: str) -> Tensor:
        if self.dihedral or self.flip:
            x = dihedral(x, (draws[:, :1] * (view_count(x) if self.dihedral else 2)).to(torch.uint8))
        if self.rotate or self.shift:
            reach = [round(self.shift * side) for side in x.shape[2:]]  # whole pixels, so that a shift does not blur
            shift = torch.stack([(draws[:, 2 + n] * (2 * most + 1)).floor() - most for n, most in enumerate(reach)], 1)
            x = warp(x, (2 * draws[:, 1] - 1) * self.rotate, 1.0, shift, mode if self.rotate else "nearest")
        return x

    def _box(self, images: Tensor, draws: Tensor) -> Tensor:
        inside = []
        for side, draw in zip(images.shape[2:], draws.T, strict=True):
            start = (draw * (max(side - self.cutout, 0) + 1)).floor()
            along = torch.arange(side, device=images.device) - start[:, None]
            inside.append((along >= 0) & (along < self.cutout))
        return inside[0][:, None, :, None] & inside[1][:, None, None, :]

    def _jitter_stains(self, images: Tensor, jitter: Tensor) -> Tensor:
        """Scale and shift the amount of each stain (Tellez et al. 2018)."""
        amounts = -images.permute(0, 2, 3, 1).clamp(min=1 / 255).log() @ self.unmix
        amounts = amounts * (1 + jitter[:, None, None, :3]) + jitter[:, None, None, 3:]
        return (-amounts @ self.stains).exp().clamp(max=1).permute(0, 3, 1, 2)
