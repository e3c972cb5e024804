"""From a command line to a sweep's distinct jobs, every one of them checked."""

import copy
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from rfgabor import cli
from rfgabor.data.dataset import Dataset
from rfgabor.data.prepare import prepare
from rfgabor.errors import InputError
from rfgabor.runs.identity import Identity, identify
from rfgabor.settings import Settings, parse

MOST_JOBS = 10_000
_NO_BEARING = (
    "seed",
    "regularizer.dropout",
    "regularizer.rotaflip",
    "optimizer.lr",
    "data.fold",
)  # on whether a model builds


@dataclass(frozen=True)
class Job:
    overrides: list[str]
    label: str  # the overrides that are swept
    settings: Settings
    dataset: Dataset
    identity: Identity


def expand(
    parser: OverridesParser, grids: Sequence[str], arguments: Sequence[str]
) -> Iterator[tuple[list[str], list[str]]]:
    """Each job's overrides, and those of them that vary. Seeds vary slowest, so that a partial sweep pairs up."""
    count, jobs = 0, []
    for grid in grids or [""]:
        axes = {each.key_or_group: _choices(each) for each in parser.parse_overrides([*grid.split(), *arguments])}
        if (count := count + math.prod(map(len, axes.values()))) > MOST_JOBS:
            raise InputError(f"This sweep has more than {MOST_JOBS:,} jobs. Sweep fewer values, or split it.")
        seeds = axes.get("seed", [""])
        for picks in itertools.product(*axes.values()):
            varying = [
                pick for pick, axis in zip(picks, axes.values(), strict=True) if len(axis) > 1 or pick in grid.split()
            ]
            jobs.append((next((seeds.index(pick) for pick in picks if pick in seeds), 0), list(picks), varying))
    return ((picks, varying) for _, picks, varying in sorted(jobs, key=lambda job: job[0]))


def _choices(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line}: a sweep takes lists, range() and glob(), not intervals.")
    values = itertools.islice(override.sweep_string_iterator(), MOST_JOBS + 1)
    return [f"{override.get_key_element()}={value}" for value in values]


class Composer:
    """Hydra takes a fifth of a second a config. So it composes each choice of groups once, and values are set here."""

    def __init__(self, loader: ConfigLoader, master: DictConfig) -> None:
        self.loader, self.master, self.parser = loader, master, OverridesParser.create()
        self.composed: dict[tuple[str, ...], DictConfig] = {}

    def __call__(self, overrides: Sequence[str]) -> DictConfig:
        values = {text: each for text in overrides if self._is_value(each := self.parser.parse_override(text))}
        keys = tuple(text if text not in values else values[text].key_or_group for text in overrides)
        if keys not in self.composed:  # with the values, so that Hydra checks their keys
            self.composed[keys] = self.loader.load_sweep_config(self.master, list(overrides))
            OmegaConf.set_struct(self.composed[keys], False)
            del self.composed[keys]["hydra"]
        config = copy.deepcopy(self.composed[keys])
        for each in values.values():
            OmegaConf.update(config, each.key_or_group, each.value(), merge=False)
        return config

    def _is_value(self, override: Override) -> bool:
        plain = not (override.is_add() or override.is_force_add() or override.is_delete() or override.package)
        is_group = override.key_or_group in self.master.hydra.runtime.choices
        return plain and not is_group and not isinstance(override.value(), dict)


def plan(loader: ConfigLoader, master: DictConfig, grids: Sequence[str], arguments: Sequence[str]) -> list[Job]:
    """All configs are checked before any data is read, and each dataset is packed once."""
    if any(argument.startswith("resume=") for argument in arguments):
        raise InputError("resume= is for one run. The same command goes on with a sweep.")
    compose, parser = Composer(loader, master), OverridesParser.create(loader)
    checked = [
        (overrides, " ".join(varying), parse(Settings, cli.resolved(compose(overrides))))
        for overrides, varying in expand(parser, grids, arguments)
    ]
    datasets: dict[str, Dataset] = {}
    jobs: dict[tuple[str, str], Job] = {}
    for overrides, label, settings in checked:
        if (key := settings.data.model_dump_json()) not in datasets:
            datasets[key] = prepare(settings.data)
        identity = identify(settings, datasets[key].fingerprint)
        jobs.setdefault((identity.name, identity.version), Job(overrides, label, settings, datasets[key], identity))
    return list(jobs.values())


def check_models(jobs: Sequence[Job], here: bool) -> None:
    """Build each distinct model once, which also fetches pretrained weights. `here`: they will run on this machine."""
    from rfgabor.runs.hardware import Hardware
    from rfgabor.runs.model import new_task

    seen = set()
    for job in jobs:
        key = json.dumps({key: value for key, value in job.identity.settings.items() if key not in _NO_BEARING})
        if key not in seen:
            seen.add(key)
            try:
                new_task(job.settings, job.dataset)
                if here:
                    Hardware.choose(job.settings.trainer, 0)
            except InputError as error:
                raise InputError(f"With {job.label or 'these settings'}: {error}") from None
