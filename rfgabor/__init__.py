"""Rotaflip and deformable Gabor networks for medical images."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rfgabor.runs.trained import Trained

__version__ = "0.1.0"


def load(run: str | Path, device: str = "cpu", trust: bool = False) -> "Trained":
    """The model of a run folder, or the best setting of a sweep folder as an ensemble of its folds and seeds."""
    from rfgabor.runs.trained import Trained  # here, so that the layers can be imported without Lightning

    return Trained([Path(run)], trust).to(device)
