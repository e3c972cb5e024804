"""The config, typed and checked without loading torch. conf/train.yaml says what each key means."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from rfgabor.data.settings import DataSettings
from rfgabor.errors import InputError

Share = Annotated[float, Field(ge=0, le=1)]
Model = TypeVar("Model", bound=BaseModel)


def _set_columns_only(data: Any) -> Any:
    """The config lists every column as null, so that each can be set without a plus."""
    if isinstance(data, Mapping) and isinstance(data.get("columns"), Mapping):
        return {**data, "columns": {role: name for role, name in data["columns"].items() if name is not None}}
    return data


Data = Annotated[DataSettings, BeforeValidator(_set_columns_only)]


class Group(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Component(Group):
    """A group that names a callable. Keys beyond the declared ones are its keyword arguments."""

    model_config = ConfigDict(extra="allow")

    name: str
    target: str = Field(alias="_target_")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class TaskSettings(Component):
    eight_views: bool
    variants: list[Literal["deform", "noise"]]


class ConvSettings(Component):
    width: Literal["physical", "stages", "matched"]
    stages: list[PositiveInt] | PositiveInt | None
    orientations: Annotated[int, Field(ge=1, le=64)]
    scales: Annotated[int, Field(ge=1, le=64)]
    inner_norm: bool
    mask_gradient: Literal["paper", "exact"]
    offset_gain: PositiveFloat
    offset_bound: PositiveFloat | None

    @property
    def stage_list(self) -> list[int] | None:
        if self.stages is None:
            return None
        return [self.stages] if isinstance(self.stages, int) else sorted(set(self.stages))


class RegularizerSettings(Group):
    name: Literal["none", "dropout", "rotaflip", "both"]
    rate: Share
    dropout: Share | None
    rotaflip: Share | None

    def rates(self) -> dict[str, float]:
        """The rate of each kind that is in use."""
        own = {"dropout": self.dropout, "rotaflip": self.rotaflip}
        shared = {kind: self.rate if self.name in (kind, "both") else 0.0 for kind in own}
        return {kind: rate for kind in own if (rate := shared[kind] if own[kind] is None else own[kind])}

    @model_validator(mode="after")
    def _keeps_something(self) -> Self:
        if self.rates().get("dropout") == 1:
            raise ValueError("dropout at rate 1 erases every feature; use a rate below 1")
        return self


class AugmentSettings(Group):
    name: str
    dihedral: bool
    flip: bool
    rotate: Annotated[float, Field(ge=0, le=180)]
    shift: Share
    cutout: NonNegativeInt
    stain: Share


class OptimizerSettings(Group):
    name: str
    target: str = Field(alias="_target_")
    lr: PositiveFloat
    mask_lr: NonNegativeFloat | None
    weight_decay: NonNegativeFloat
    momentum: Annotated[float, Field(ge=0, lt=1)]
    nesterov: bool
    schedule: Literal["constant", "cosine", "step", "plateau"]
    gamma: Annotated[float, Field(gt=0, le=1)]
    every: PositiveInt | list[PositiveInt]
    patience: PositiveInt
    warmup_epochs: NonNegativeFloat

    @model_validator(mode="after")
    def _nesterov_applies(self) -> Self:
        if self.nesterov and not (self.momentum and self.target.endswith("SGD")):
            raise ValueError("nesterov needs SGD with momentum; set optimizer.nesterov=false")
        return self


class TrainerSettings(Group):
    max_epochs: PositiveInt
    monitor: str | None
    patience: PositiveInt | None
    average: NonNegativeFloat
    calibrate: bool
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    devices: PositiveInt
    num_nodes: PositiveInt
    precision: Literal["auto", 32, "bf16", 16]
    fast: bool
    graph: bool
    compile: Literal["auto", True, False]
    fused: bool
    gradient_clip_val: PositiveFloat | None
    accumulate_grad_batches: PositiveInt
    deterministic: bool
    progress_bar: bool

    @property
    def processes(self) -> int:
        return self.devices * self.num_nodes


class LoggerSettings(Group):
    project: str
    entity: str | None
    mode: Literal["offline", "online", "disabled"]
    images: bool


class Settings(Group):
    name: str | None
    seed: NonNegativeInt
    resume: str | None
    trust: bool
    data: Data
    task: TaskSettings
    backbone: Component
    conv: ConvSettings
    regularizer: RegularizerSettings
    augment: AugmentSettings
    optimizer: OptimizerSettings
    trainer: TrainerSettings
    logger: LoggerSettings

    def plain(self) -> dict[str, Any]:
        """Plain containers, which `parse` reads back."""
        return self.model_dump(mode="json", by_alias=True)


class UseSettings(Group):
    """For the commands that use a trained run."""

    run: str | Annotated[list[str], Field(min_length=1)]
    output: str
    trust: bool

    @property
    def runs(self) -> list[Path]:
        return [Path(run).expanduser() for run in ([self.run] if isinstance(self.run, str) else self.run)]


class PredictSettings(UseSettings):
    input: str
    eight_views: bool
    pictures: bool
    batch_size: PositiveInt | None
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]


def parse(model: type[Model], config: Mapping[str, Any]) -> Model:
    """Check a resolved config, naming every wrong key at once."""
    try:
        return model.model_validate(config)
    except ValidationError as error:
        problems: dict[str, list[str]] = {}
        for problem in error.errors():  # a union fails once for each of its members
            key, value, path = _locate(config, problem["loc"])
            complaint = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            if problem["type"] == "extra_forbidden":
                complaint = "no such key" + suggestion(
                    key.rpartition(".")[2], [k for k in path if k != problem["loc"][-1]]
                )
            elif problem["type"] == "missing":
                key, complaint = ".".join(map(str, problem["loc"])), "is not set"
            problems.setdefault(key if isinstance(value, Mapping) else f"{key}={value}", []).append(complaint)
        raise InputError(" ".join(f"{key}: {', or '.join(each)}." for key, each in problems.items())) from None


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, 1)
    return f"; did you mean {close[0]}" if close else ""


def _locate(config: Mapping[str, Any], location: tuple[Any, ...]) -> tuple[str, Any, Mapping[str, Any]]:
    """The dotted key, value and parent of the deepest part of `location` that the config has."""
    keys: list[str] = []
    value: Any = config
    parent = config
    for key in location:
        if not isinstance(value, Mapping) or key not in value:
            break
        keys, parent, value = [*keys, key], value, value[key]
    return ".".join(keys), value, parent
