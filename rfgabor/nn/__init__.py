"""The layers, for use in any PyTorch model. Importing them loads torch and nothing else."""

from rfgabor.nn.convert import Conversion, convert
from rfgabor.nn.dconv import DConv2d
from rfgabor.nn.dgconv import DGConv2d, parameter_groups
from rfgabor.nn.gconv import GConv2d
from rfgabor.nn.rotaflip import Rotaflip
from rfgabor.nn.special import SpecialConv2d

__all__ = ["Conversion", "DConv2d", "DGConv2d", "GConv2d", "Rotaflip", "SpecialConv2d", "convert", "parameter_groups"]
