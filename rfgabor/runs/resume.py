"""A stored run's settings with a command's keys on top, for `resume=RUN_DIR` and for evaluation."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import yaml

from rfgabor.errors import InputError
from rfgabor.runs.folder import RunFolder
from rfgabor.runs.targets import OURS, require_trusted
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
    """The stored config with the command's keys and other options on top; or an experiment's own config, whole."""
    assert asked.resume is not None
    folder = RunFolder(Path(asked.resume))
    if folder.record() is None:
        raise InputError(f"resume={asked.resume} is not a run folder: it has no run.json.")
    own = asked.plain()
    if "experiment" in keys:
        return own
    stored = yaml.safe_load(folder.config.read_text(encoding="utf-8"))  # not OmegaConf: nothing is interpolated
    picked = [key for key in keys if key in groups and key in own]
    stored |= {group: own[group] for group in picked if own[group].get("name") != stored[group].get("name")}
    if not asked.trust:
        unnamed = [group for group in OURS if stored[group]["_target_"] != own[group]["_target_"]]
        require_trusted(stored, unnamed, folder.config)
    keys = [key for key in keys if key not in picked] + ["trainer.fast"] * ("trainer" in picked)
    if stored["logger"]["mode"] != "disabled" or "logger" in picked:
        keys.append("logger.mode")  # only today's command may send anything out
    return overlay(stored, asked, keys)
