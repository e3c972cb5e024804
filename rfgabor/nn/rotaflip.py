"""The Rotaflip layer (Vigueras-Guillén et al. 2021, arXiv 2108.02704)."""

import torch
from torch import Tensor, nn

from rfgabor.ops.rotaflip import check_rate, rotaflip


class Rotaflip(nn.Module):
    """In training, rotates or reflects each feature map with probability `rate`. In evaluation, does nothing."""

    share: Tensor

    def __init__(self, rate: float = 0.1) -> None:
        super().__init__()
        # A tensor, so that a captured or compiled step serves every rate; not saved, so that checkpoints interchange.
        self.register_buffer("share", torch.zeros((), dtype=torch.float32), persistent=False)
        self.rate = rate

    @property
    def rate(self) -> float:
        return self._rate

    @rate.setter
    def rate(self, rate: float) -> None:
        check_rate(rate)
        self._rate = rate
        self.share.fill_(rate)

    def forward(self, x: Tensor) -> Tensor:
        return rotaflip(x, self.share, self.training)

    def extra_repr(self) -> str:
        return f"rate={self.rate}"
