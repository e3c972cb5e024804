"""Dropout, Rotaflip or both, as the one module that a backbone puts in each of its places."""

from torch import nn

from rfgabor.nn.plan import RegularizerFactory
from rfgabor.nn.rotaflip import Rotaflip


def regularizer(dropout: float = 0.0, rotaflip: float = 0.0) -> nn.Sequential:
    """The layers whose rate is above zero; with none, the identity."""
    return nn.Sequential(*(kind(rate) for kind, rate in ((nn.Dropout, dropout), (Rotaflip, rotaflip)) if rate))


def inside_and_after(factory: RegularizerFactory | None) -> tuple[nn.Sequential, nn.Sequential]:
    """For a U-net block, which has two places: Rotaflip goes after the block, and anything else inside it."""
    made = factory() if factory else nn.Sequential()
    layers = list(made) if isinstance(made, nn.Sequential) else [made]
    return (
        nn.Sequential(*(layer for layer in layers if not isinstance(layer, Rotaflip))),
        nn.Sequential(*(layer for layer in layers if isinstance(layer, Rotaflip))),
    )
