"""The `data` config group, typed. conf/train.yaml says what each key means."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt


class DataSettings(BaseModel):
    """Keys beyond these are options of the dataset function that `_target_` names."""

    model_config = ConfigDict(extra="allow", frozen=True, populate_by_name=True, coerce_numbers_to_str=True)

    name: str
    target: str = Field(alias="_target_")

    # Handed to the dataset function if it has a parameter of that name.
    root: str | None = None
    file: str | None = None
    columns: dict[str, str | list[str]] = {}
    allow_missing: bool = False
    patient_pattern: str | None = None
    download: bool = True
    cache: str | None = None

    size: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None
    fit: Literal["resize", "pad", "crop"] = "resize"
    foreground: bool = False
    channels: Literal[1, 3] | None = None

    folds: int = Field(5, ge=2)
    fold: NonNegativeInt = 0
    validation: bool = True
    split_seed: NonNegativeInt = 0
    group_by: Literal["patient", "image"] = "patient"
    limit: PositiveInt | None = None

    batch_size: PositiveInt = 32
    balanced: bool = False
    normalize: Literal["auto", "train", "imagenet"] = "auto"
    resident: Literal["auto"] | bool = "auto"
