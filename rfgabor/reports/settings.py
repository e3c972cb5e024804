"""A setting is the runs that differ only in seed and fold. Here they get their names and their baselines."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rfgabor.reports.folders import Axes, Record, Run
from rfgabor.reports.paired import Difference, Replicate, Result, unit_means

CONVS = {"conv": "CNN", "gconv": "GConv", "dconv": "DConv", "dgconv": "DGConv"}
REGULARIZERS = {"none": "no regularizer", "dropout": "dropout", "rotaflip": "Rotaflip", "both": "Rotaflip + dropout"}
_REPLICATE = ("seed", "data.fold")
_CONV = ("conv.", "optimizer.mask_lr")
_METHOD = (*_CONV, "regularizer.")
# Already in a setting's name, in words.
_SPELLED = ("conv.name", "conv.orientations", "conv.scales", "regularizer.name", "regularizer.rate")
_RATES = ("regularizer.rotaflip", "regularizer.dropout")
# Where nothing is plainer, the reference is the papers' choice: fixed beforehand, never picked by its score.
_USUAL = {"conv.orientations": 4, "conv.scales": 4, "augment.name": "none", "task.pooling": "max"}


@dataclass(eq=False)
class Setting:
    record: Record  # of its first run
    runs: dict[Replicate, Run] = field(default_factory=dict)
    label: str = ""
    extras: dict[str, str] = field(default_factory=dict)  # what else tells it from its neighbours
    baseline: "Setting | None" = None
    results: dict[Replicate, Result] = field(default_factory=dict)
    difference: Difference | None = None
    pooled: dict[int, dict[str, float]] = field(default_factory=dict)  # out-of-fold scores, by seed

    @property
    def axes(self) -> Axes:
        return self.record.axes

    @cached_property
    def values(self) -> dict[str, Any]:
        return {key: value for key, value in self.record.settings.items() if key not in _REPLICATE}

    @cached_property
    def parameters(self) -> float:
        return self.mean("parameters")

    def scores(self, key: str) -> dict[Replicate, float]:
        return {replicate: run.metrics[key] for replicate, run in self.runs.items() if key in run.metrics}

    def mean(self, key: str) -> float:
        """Each fold counts once, however many seeds it has."""
        scores = self.scores(key)
        if not scores:
            return np.nan
        return float(unit_means(np.array(list(scores.values())), [fold for fold, _ in scores]).mean())

    def sd(self, key: str) -> float:
        scores = list(self.scores(key).values())
        return float(np.std(scores, ddof=1)) if len(scores) > 1 else np.nan

    def pooled_name(self, seed: int) -> str:
        """The file of a seed's out-of-fold predictions is named after its first fold's run."""
        first = min(replicate for replicate in self.runs if replicate[1] == seed)
        return f"pooled/{self.runs[first].folder.name}.csv"

    def without(self, *prefixes: str) -> str:
        """Equal for settings that differ only in keys with these prefixes."""
        return _identity({key: value for key, value in self.values.items() if not key.startswith(prefixes)})


def _identity(values: Any) -> str:
    return json.dumps(values, sort_keys=True)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "-".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value)


def percent(rate: float | None) -> str:
    return f"{100 * (rate or 0):g}%"


def group_runs(runs: Iterable[Run]) -> tuple[list[Setting], list[Run]]:
    """The settings, plainest first, and the runs left out because they repeat another's setting, seed and fold."""
    found: dict[str, Setting] = {}
    repeats = []
    for run in runs:
        fresh = Setting(run.record)
        setting = found.setdefault(fresh.without(), fresh)
        if setting.runs.setdefault(run.replicate, run) is not run:
            repeats.append(run)
    settings = list(found.values())
    _name(settings)
    settings.sort(key=_order)
    _choose_baselines(settings)
    # Each baseline is followed by the settings that are compared with it.
    baselines = {setting.baseline for setting in settings}
    heads = [setting for setting in settings if setting in baselines or setting.baseline is None]
    heads.sort(key=lambda head: head.baseline is not None)
    rest = [setting for setting in settings if setting not in heads]
    return [each for head in heads for each in (head, *(other for other in rest if other.baseline is head))], repeats


def _name(settings: Sequence[Setting]) -> None:
    for key in sorted({key for setting in settings for key in setting.values} - {*_SPELLED, *_RATES}):
        # A key that only follows its group's name, as augment.flip follows augment.name, tells nothing more.
        name = "conv.name" if key.startswith(_CONV) else key.partition(".")[0] + ".name"
        options = [None if key == name else _text(setting.values.get(name)) for setting in settings]
        seen = defaultdict(set)
        for setting, option in zip(settings, options, strict=True):
            seen[option].add(_identity(setting.values.get(key)))
        for setting, option in zip(settings, options, strict=True):
            if key in setting.values and len(seen[option]) > 1:
                setting.extras[key] = _text(setting.values[key])
    convs, regularizers = ({getattr(each.axes, axis) for each in settings} for axis in ("conv", "regularizer"))
    for setting in settings:
        axes, parts = setting.axes, []
        if convs != {"conv"}:
            parts.append(conv_name(axes))
        if axes.regularizer != "none":
            rates = [setting.values[key] for key in _RATES if setting.values.get(key)] or [axes.rate]
            name = REGULARIZERS.get(axes.regularizer, axes.regularizer)
            parts.append(f"{name} {' + '.join(dict.fromkeys(map(percent, rates)))}")
        elif regularizers != {"none"} and convs == {"conv"}:
            parts.append(REGULARIZERS["none"])
        setting.label = ", ".join(parts + extra_names(setting)) or CONVS["conv"]


def conv_name(axes: Axes) -> str:
    sizes = [f"{name}={value}" for name, value in (("U", axes.U), ("V", axes.V)) if value is not None]
    return " ".join([CONVS.get(axes.conv, axes.conv), *sizes])


def extra_names(setting: Setting) -> list[str]:
    short = [key.removesuffix(".name").rpartition(".")[2] for key in setting.extras]
    return [
        f"{name if short.count(name) == 1 else key}={value}"
        for name, (key, value) in zip(short, setting.extras.items(), strict=True)
    ]


def _rank(name: str, known: Mapping[str, str]) -> int:
    return [*known, name].index(name)


def _natural(value: Any) -> tuple[list[float], str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, int | float)], _text(value)


def _order(setting: Setting) -> tuple[Any, ...]:
    axes, values = setting.axes, setting.values
    extras = [(key, values[key] != _USUAL.get(key), _natural(values[key])) for key in setting.extras]
    method = _rank(axes.conv, CONVS), axes.U or 0, axes.V or 0, _rank(axes.regularizer, REGULARIZERS), axes.rate or 0
    return [each for each in extras if not each[0].startswith(_METHOD)], method, extras


def _choose_baselines(settings: Sequence[Setting]) -> None:
    """The same setting made as plain as the sweep allows. Those with nothing plainer share one reference."""
    families = defaultdict(list)
    for setting in settings:
        if setting.axes.conv == "conv" or setting.axes.regularizer == "none":
            families[setting.without(*_METHOD, "backbone.widths")].append(setting)
    for setting in settings:
        family = families[setting.without(*_METHOD, "backbone.widths")]
        setting.baseline = _plainer(setting, family)
    rest = [setting for setting in settings if setting.baseline is None]
    reference = min(rest, key=_unusual)
    for setting in rest:
        setting.baseline = None if setting is reference else reference


def _unusual(setting: Setting) -> tuple[bool, bool, int]:
    departures = sum(setting.values.get(key, value) != value for key, value in _USUAL.items())
    return setting.axes.conv != "conv", setting.axes.regularizer != "none", departures


def _plainer(setting: Setting, family: Sequence[Setting]) -> Setting | None:
    def distance(other: Setting) -> tuple[float, bool]:
        size = np.nan_to_num(abs(np.log(other.parameters / setting.parameters)))
        return size, other.values.get("backbone.widths") != setting.values.get("backbone.widths")

    # Another conv type is compared with the CNN of the nearest size, whatever its widths.
    cnns = [other for other in family if other.axes.conv == "conv"] if setting.axes.conv != "conv" else []
    if plain := [other for other in cnns if other.axes.regularizer == "none"]:
        return min(plain, key=distance)
    if setting.axes.regularizer != "none":
        same = setting.without("regularizer.")
        for other in family:
            if other.axes.regularizer == "none" and other.without("regularizer.") == same:
                return other
    same = setting.without(*_CONV, "backbone.widths")
    return min((each for each in cnns if each.without(*_CONV, "backbone.widths") == same), key=distance, default=None)
