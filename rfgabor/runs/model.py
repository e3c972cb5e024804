"""Building a task and its backbone, from settings or from a checkpoint."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rfgabor.data.augment import Augment, to_float
from rfgabor.data.dataset import Dataset
from rfgabor.data.feed import as_tensor
from rfgabor.data.order import stream
from rfgabor.data.preprocess import Preprocess
from rfgabor.errors import InputError
from rfgabor.nn.plan import ConvPlan
from rfgabor.nn.regularizer import regularizer
from rfgabor.reports.wording import count as count_of
from rfgabor.runs import targets
from rfgabor.runs.identity import conv_options
from rfgabor.settings import Settings, parse
from rfgabor.tasks.base import Task

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
STATISTICS_VALUES = 2**22  # how many of the training part's pixel values give its mean and deviation

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Spec:
    """What a model owes to its data, and so what its checkpoint needs beside the settings."""

    classes: list[str]
    multilabel: bool
    preprocess: Preprocess
    edges: bool = False
    bags: bool = False
    stages: list[int] | None = None  # those that got the conv type

    @classmethod
    def of(cls, dataset: Dataset) -> "Spec":
        multilabel = dataset.labels is not None and dataset.labels.ndim == 2
        return cls(list(dataset.classes), multilabel, dataset.preprocess, dataset.edges, dataset.bags is not None)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"preprocess": self.preprocess.to_dict()}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Spec":
        return cls(**{**content, "preprocess": Preprocess.from_dict(content["preprocess"])})


def build(settings: Settings, spec: Spec, weights: Mapping[str, torch.Tensor] | None = None) -> Task:
    """A new task; or, given its `weights`, a trained one, for which nothing is downloaded."""
    torch.manual_seed(int(stream(settings.seed, "init").integers(2**63)))
    layer, options = targets.locate("conv", settings.conv.target), conv_options(settings.conv)
    plain, rates, made = layer is nn.Conv2d, settings.regularizer.rates(), []

    def counted_regularizer() -> nn.Module:
        made.append(regularizer(**rates))
        return made[-1]

    stages = None if plain else settings.conv.stage_list or spec.stages
    conv = ConvPlan(
        layer if plain else partial(layer, **options), stages, settings.conv.width, options.get("orientations", 1)
    )
    own = settings.backbone.options
    if weights is not None and own.get("pretrained"):
        own["pretrained"] = False
    channels = spec.preprocess.channels
    offered = {
        "in_channels": channels,
        "image_size": spec.preprocess.size,
        "conv": conv,
        "regularizer": counted_regularizer if rates else None,
    }
    backbone = targets.call("backbone", settings.backbone.target, own, offered)
    if not isinstance(getattr(backbone, "out_channels", None), int):
        raise InputError(f"{settings.backbone.target} must return a module that has `out_channels`, its map's width.")

    converted = 0 if plain else sum(isinstance(module, layer) for module in backbone.modules())  # type: ignore[arg-type]
    placed = set(backbone.modules())
    regularized = sum(any(part in placed for part in each) for each in made)
    for group, wanted, count in (("conv", not plain, converted), ("regularizer", rates, regularized)):
        if wanted and not count:
            choice = f"{group}={getattr(settings, group).name}"
            raise InputError(
                f"{choice} changes no layer of backbone={settings.backbone.name}. Choose another of either."
            )

    given = {"backbone": backbone, "channels": channels, "classes": spec.classes, "multilabel": spec.multilabel}
    task: Task = targets.call("task", settings.task.target, settings.task.options, given | {"edges": spec.edges})
    task.augment = Augment(**settings.augment.model_dump(exclude={"name"}))
    task.summary = (
        f"{settings.backbone.name}, {task.trainable:,} parameters; "
        f"conv={settings.conv.name} changed {count_of(converted, 'layer')}, "
        f"regularizer={settings.regularizer.name} {regularized}"
    )
    if weights is not None:
        task.load_state_dict(weights)
    return task


def new_task(settings: Settings, dataset: Dataset, last: Mapping[str, Any] | None = None) -> tuple[Task, Spec]:
    """A task for `dataset`, refused now if it could not train on it. `last` is a checkpoint to go on from."""
    spec = replace(Spec.of(dataset), stages=last["spec"].get("stages") if last else None)
    weights = last.get("unaveraged", last["state_dict"]) if last else None
    task = build(settings, spec, weights)
    task.check(dataset)
    _check_settings(settings, dataset, task)
    if weights is None:
        mean, std = _statistics(settings, dataset, task.backbone)
        task.mean.copy_(mean.view_as(task.mean))
        task.std.copy_(std.view_as(task.std))
        task.adapt(dataset)
    return task, replace(spec, stages=list(getattr(task.backbone, "stages", None) or []) or None)


def restore(content: Mapping[str, Any], source: Path, trust: bool = False) -> tuple[Task, Settings, Spec]:
    """The task in a checkpoint, ready to predict."""
    if not trust:
        targets.require_trusted(content["config"], ("task", "backbone", "conv"), source)
    settings, spec = parse(Settings, content["config"]), Spec.from_dict(content["spec"])
    with torch.random.fork_rng([]):  # loading leaves the caller's draws alone
        return build(settings, spec, content["state_dict"]).eval(), settings, spec


def _check_settings(settings: Settings, dataset: Dataset, task: Task) -> None:
    data, monitor, size = settings.data, settings.trainer.monitor, dataset.preprocess.size
    backbone = settings.backbone.options
    single_label = dataset.labels is not None and dataset.labels.ndim == 1
    waits = settings.trainer.patience or settings.optimizer.schedule == "plateau"
    for wrong, message in (
        (
            monitor and monitor not in task.monitors,
            f"trainer.monitor={monitor}: choose one of {', '.join(task.monitors)}",
        ),
        (
            backbone.get("trunk") and not backbone.get("pretrained"),
            "backbone.trunk would freeze random weights: set backbone.pretrained",
        ),
        (data.balanced and not single_label, "data.balanced=true needs one class an image: set it to false"),
        (data.batch_size % settings.trainer.processes, "data.batch_size must be a multiple of the number of devices"),
        (
            waits and not len(dataset.rows("val")),
            "trainer.patience and optimizer.schedule=plateau need data.validation=true",
        ),
        (settings.augment.stain and dataset.preprocess.channels != 3, "augment.stain needs colour images: set it to 0"),
        (size and settings.augment.cutout >= min(size), f"augment.cutout would erase whole {size} images: lower it"),
        (settings.task.variants and dataset.masks is not None, "task.variants is for classifiers: set it to []"),
    ):
        if wrong:
            raise InputError(f"{message}.")
    try:
        with torch.no_grad():
            task.eval()(torch.zeros(1, dataset.preprocess.channels, *(size or (64, 64))))
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"backbone={settings.backbone.name} cannot take images of {size} pixels ({str(error).splitlines()[0]}). "
            "Change data.size or the backbone."
        ) from error
    task.train()


def _statistics(settings: Settings, dataset: Dataset, backbone: nn.Module) -> tuple[torch.Tensor, torch.Tensor]:
    """Each channel's mean and deviation: those of the pretraining, or of an even sample of the training part."""
    normalize, channels = settings.data.normalize, dataset.preprocess.channels
    if normalize == "imagenet" or (normalize == "auto" and settings.backbone.options.get("pretrained")):
        own = getattr(backbone, "statistics", IMAGENET)
        mean, std = (
            torch.tensor(own if normalize == "auto" and all(own) else IMAGENET, dtype=torch.float32)
            .view(2, channels, -1)
            .mean(2)
        )
        return mean, std
    rows = dataset.rows("train")
    if dataset.sizes is not None:
        counts = dataset.sizes.prod(1)
    else:
        counts = np.ones(len(dataset.ids), np.int64) if dataset.bags is None else np.diff(dataset.bags)
    starts, ends = (np.cumsum(counts) - counts)[rows], np.cumsum(counts[rows])
    wanted = min(max(STATISTICS_VALUES // int(np.prod(dataset.pixels.row_shape)), 32), ends[-1])
    picks = np.linspace(0, ends[-1] - 1, wanted).astype(np.int64)
    owner = np.searchsorted(ends, picks, "right")
    pixels = dataset.pixels.take(starts[owner] + picks - (ends - counts[rows])[owner])
    std, mean = torch.std_mean(to_float(as_tensor(pixels).view(1, 1, -1, channels)).double(), (0, 2, 3))
    return mean, std.clamp(min=1e-5)
