"""A stored run's settings with a command's keys on top, for `resume=RUN_DIR` and for evaluation."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import yaml

from rfgabor.errors import InputError
from rfgabor.runs.folder import RunFolder
from rfgabor.runs.targets import require_trusted
from rfgabor.settings import Settings, flatten


def keys_of(overrides: Iterable[str]) -> list[str]:
    return [override.partition("=")[0].lstrip("+~") for override in overrides]


def overlay(stored: dict[str, Any], asked: Settings, keys: Collection[str]) -> dict[str, Any]:
    """`stored`, changed in place to take the values of `keys` from `asked`."""
    for key, value in flatten(asked.plain()).items():
        if any(key == given or key.startswith(f"{given}.") for given in keys):
            *path, last = key.split(".")
            group = stored
            for part in path:
                group = group.setdefault(part, {})
            group[last] = value
    return stored


def resumed_config(asked: Settings, keys: Collection[str], groups: Collection[str]) -> dict[str, Any]:
    """The stored config with the command's keys on top; or, if the command picks any group, its own config whole."""
    assert asked.resume is not None
    folder = RunFolder(Path(asked.resume))
    if folder.record() is None:
        raise InputError(f"resume={asked.resume} is not a run folder: it has no run.json.")
    if any(key in groups and key != "logger" and not key.startswith("hydra") for key in keys):
        return asked.plain()
    stored = yaml.safe_load(folder.config.read_text(encoding="utf-8"))  # not OmegaConf: nothing is interpolated
    if not asked.trust:
        require_trusted(stored, ("data", "task", "backbone", "conv", "optimizer"), folder.config)
    return overlay(stored, asked, [*keys, "logger.mode"])  # only today's command may send anything out
