"""A run is named by what it is: the settings that decide its result, in canonical form."""

import functools
import hashlib
import inspect
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfgabor.errors import InputError
from rfgabor.runs.targets import accepted, locate
from rfgabor.settings import ConvSettings, Settings, flatten

PACKAGE = Path(__file__).parent.parent
# Code that decides a result. Reports and the sweep's plumbing do not.
DECIDING = ("ops", "nn", "backbones", "tasks", "metrics", "data", "runs")
# Where things are, and how they are shown. The data's fingerprint stands for its paths and columns.
INCIDENTAL = re.compile(
    r"name|resume|trust|logger\..*"
    r"|data\.(root|file|columns\..*|cache|download|resident)|trainer\.(accelerator|progress_bar)"
)
SCHEDULE_KEYS = {"step": ("gamma", "every"), "plateau": ("gamma", "patience")}


@dataclass(frozen=True)
class Identity:
    settings: dict[str, Any]
    data: str
    code: str

    @property
    def name(self) -> str:
        """Readable, and unique by a hash of all the settings."""
        own, axes = self.settings, self.axes
        conv = axes["conv"] + "".join(f"_{key}{axes[key]}" for key in "UV" if axes[key])
        regularizer = axes["regularizer"] + (f"{axes['rate']:g}" if axes["rate"] else "")
        fold = [f"fold{axes['fold']}"] if axes["fold"] else []
        parts = [own["data.name"], own["backbone.name"], conv, regularizer, *fold, f"seed{axes['seed']}"]
        return safe_name("-".join([*parts, digest(json.dumps(own, sort_keys=True))[:8]]))

    @property
    def axes(self) -> dict[str, Any]:
        """Flat keys to plot against."""
        own = self.settings
        return {
            "regularizer": own["regularizer.name"],
            "rate": own.get("regularizer.rotaflip", own.get("regularizer.dropout", 0.0)),
            "conv": own["conv.name"],
            "U": own.get("conv.orientations"),
            "V": own.get("conv.scales"),
            "fold": own["data.fold"],
            "seed": own["seed"],
        }

    @property
    def version(self) -> str:
        """Tells apart folders whose settings are the same, but whose data or code are not."""
        return digest(self.data + self.code)[:6]

    def differences(self, record: dict[str, Any]) -> list[str]:
        """How the run that `record` (a run.json) describes is not this one."""
        theirs = record["settings"]
        keys = [key for key in {**self.settings, **theirs} if self.settings.get(key) != theirs.get(key)]
        changed = [f"{key} was {theirs.get(key)}, now {self.settings.get(key)}" for key in keys]
        return changed + [f"the {part} has changed" for part in ("data", "code") if record[part] != getattr(self, part)]


def identify(settings: Settings, data_fingerprint: str) -> Identity:
    return Identity(canonical(settings), data_fingerprint, own_source()[:16])


def safe_name(text: str) -> str:
    """Usable as a folder's name, and in a Hydra override."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", text).lstrip(".")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def conv_options(conv: ConvSettings) -> dict[str, Any]:
    """The keys of the `conv` group that its layer takes: a plain convolution has no U or V."""
    if conv.target == "torch.nn.Conv2d":  # spares loading torch
        return {}
    offered = conv.model_dump(exclude={"name", "target", "width", "stages"})
    return accepted(locate("conv", conv.target), offered) | conv.options


def canonical(settings: Settings) -> dict[str, Any]:
    """Flat settings, without those that change nothing, so that equivalent configs are equal."""
    config = settings.plain()
    rates = settings.regularizer.rates()
    config["regularizer"] = {"name": "both" if len(rates) == 2 else next(iter(rates), "none"), **rates}

    conv = config["conv"] = {"name": settings.conv.name, "_target_": settings.conv.target} | conv_options(settings.conv)
    if "orientations" in conv:
        conv["width"] = settings.conv.width
    if settings.conv.target != "torch.nn.Conv2d":
        conv["stages"] = settings.conv.stage_list

    optimizer = config["optimizer"]
    for key in {"gamma", "every", "patience"} - set(SCHEDULE_KEYS.get(settings.optimizer.schedule, ())):
        del optimizer[key]
    if settings.optimizer.mask_lr in (None, settings.optimizer.lr):
        del optimizer["mask_lr"]
    if isinstance(weights := config["backbone"].get("pretrained"), str):
        config["backbone"]["pretrained"] = f"file {_file_digest('backbone.pretrained', Path(weights))[:16]}"
    for group in ("task", "backbone", "conv"):  # the user's own code is a setting, so that it can be compared with ours
        if not (target := config[group]["_target_"]).startswith(("rfgabor.", "torch.")):
            config[group]["source"] = _file_digest(group, Path(inspect.getfile(locate(group, target))))[:16]

    return {key: value for key, value in flatten(config).items() if not INCIDENTAL.fullmatch(key)}


@functools.cache
def own_source() -> str:
    """Read once, so that it describes the code that this process runs."""
    files = sorted(file for folder in DECIDING for file in (PACKAGE / folder).rglob("*.py"))
    return digest("".join(file.read_text(encoding="utf-8") for file in files))


def _file_digest(key: str, path: Path) -> str:
    if not (path := path.expanduser()).is_file():
        raise InputError(f"{key}={path}: no such file.")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
