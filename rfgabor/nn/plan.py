"""Which convolution a backbone builds, in which stages, and how wide."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from torch import nn

from rfgabor.errors import InputError

ConvFactory = Callable[..., nn.Module]  # takes nn.Conv2d's arguments
RegularizerFactory = Callable[[], nn.Module]


@dataclass(frozen=True)
class ConvPlan:
    """A conv callable that also knows its `stages` (from 1; None is the backbone's choice) and its width rule.

    `physical` keeps a backbone's channel counts, `stages` reads them as maps of `orientations` channels each, and
    `matched` divides the maps by √orientations, which keeps the parameter count about equal.
    """

    layer: ConvFactory = nn.Conv2d
    stages: Collection[int] | None = None
    width: Literal["physical", "stages", "matched"] = "physical"
    orientations: int = 1

    def __post_init__(self) -> None:
        if self.width not in ("physical", "stages", "matched"):
            raise InputError(f"conv.width={self.width}: choose physical, stages or matched.")
        if not isinstance(self.orientations, int) or self.orientations < 1:
            raise InputError(f"conv.orientations={self.orientations}: use a whole number from 1.")
        if self.stages is not None and (isinstance(self.stages, str) or not isinstance(self.stages, Collection)):
            raise InputError(f"conv.stages={self.stages}: give a list, such as [3,4].")

    def __call__(self, *args: object, **kwargs: object) -> nn.Module:
        return self.layer(*args, **kwargs)

    def widen(self, channels: int) -> int:
        """The physical channel count of a layer that the plain backbone gives `channels`."""
        if self.width == "matched":
            return max(round(channels / math.sqrt(self.orientations)), 1) * self.orientations
        return channels * self.orientations if self.width == "stages" else channels

    def lifting(self) -> "ConvPlan":
        """The plan for a layer that reads plain maps. If widths count maps, it repeats them for each orientation."""
        if self.width == "physical" or self.orientations == 1:
            return self
        return replace(self, layer=partial(self.layer, lift=True))


def converted_stages(plans: Sequence[ConvPlan]) -> list[int]:
    """The stages, from 1, whose plan is not the plain one."""
    return [stage for stage, plan in enumerate(plans, 1) if getattr(plan.layer, "func", plan.layer) is not nn.Conv2d]


def stage_plans(conv: ConvFactory | None, count: int, default: Collection[int] | None = None) -> list[ConvPlan]:
    """A plan for each of `count` stages: `conv` where it applies (`default`, else all), plain elsewhere."""
    plan = conv if isinstance(conv, ConvPlan) else ConvPlan(conv or nn.Conv2d)
    every = range(1, count + 1)
    chosen = plan.stages if plan.stages is not None else default or every
    if not set(chosen) <= set(every):
        raise InputError(f"conv.stages={list(chosen)}: this backbone's stages are 1 to {count}.")
    return [plan if stage in chosen else ConvPlan() for stage in every]
