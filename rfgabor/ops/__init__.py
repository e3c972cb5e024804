"""The tensor functions under the layers."""

from rfgabor.ops.deform import deform_conv2d
from rfgabor.ops.gabor import gabor_bank
from rfgabor.ops.rotaflip import rotaflip

__all__ = ["deform_conv2d", "gabor_bank", "rotaflip"]
