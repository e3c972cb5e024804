"""Checkpoints: tensors and plain containers only, written atomically, loaded without running code."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from rfgabor.errors import InputError
from rfgabor.files import atomic

FORMAT = 1


def save(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        torch.save({**content, "format": FORMAT}, file)


def load(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not check the sums, and would load a flipped bit
            if archive.testzip():
                raise zipfile.BadZipFile
        content = torch.load(path, "cpu", weights_only=True)
        version = content["format"]
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Name a run folder in which an epoch has ended.") from None
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, or is not an rfgabor checkpoint. Restore it, or move it away to train again."
        ) from None
    if version > FORMAT:
        raise InputError(f"{path} was written by a newer rfgabor (format {version}). Upgrade to open it.")
    return content


def weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Copies, since a view would bring its whole flat buffer along."""
    return {key: value.to("cpu", copy=True) for key, value in model.state_dict().items()}
