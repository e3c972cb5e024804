"""Scoring a trained run again, or on other data: in its class order, and never on images that it has learned from."""

import json
import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment

from rfgabor.data.dataset import Dataset
from rfgabor.data.feed import Feed
from rfgabor.data.prepare import prepare
from rfgabor.errors import InputError
from rfgabor.files import write_json, write_text
from rfgabor.runs import checkpoint
from rfgabor.runs.closing import closing_summary
from rfgabor.runs.folder import RunFolder
from rfgabor.runs.hardware import device_kind, reuse_memory
from rfgabor.runs.identity import digest, safe_name
from rfgabor.runs.model import Spec, restore
from rfgabor.runs.results import score_model
from rfgabor.runs.resume import overlay
from rfgabor.runs.scoring import Scorer
from rfgabor.runs.targets import require_trusted
from rfgabor.settings import Settings, parse

MARK = "evaluation.yaml"

log = logging.getLogger(__name__)


def evaluate(run: Path, asked: Settings, keys: Collection[str], output: Path | None) -> None:
    """`keys` are those that the command set. All other settings are the run's."""
    folder = RunFolder(run)
    if (record := folder.record()) is None:
        raise InputError(f"run={run} is not a run folder. Of a sweep, name one run: its results.csv lists them.")
    if output and output.is_dir() and any(output.iterdir()) and not (output / MARK).exists():
        raise InputError(f"output={output} holds other files. Name a new folder, or leave it out.")
    content = checkpoint.load(folder.best)
    task, trained, spec = restore(content, folder.best, asked.trust)
    config = trained.plain()
    if "data" in keys:
        shaping = {key: config["data"][key] for key in ("size", "fit", "foreground", "channels", "batch_size")}
        config["data"] = asked.plain()["data"] | shaping
    elif not asked.trust:
        require_trusted(config, ["data"], folder.best)
    elsewhere = {"data", "data.root", "data.file"} & set(keys)
    if elsewhere:
        config["data"]["limit"] = None
    keys = [key for key in keys if key != "data"]
    settings = parse(Settings, overlay(config, asked, [*keys, "trainer.accelerator", "trainer.devices"]))

    dataset = None if elsewhere else prepare(settings.data)
    if (
        dataset is None
        or dataset.fingerprint != record["data"]
        or any(key.startswith("data.") for key in keys)
        or set(dataset.ids[dataset.rows("test")].tolist()) != folder.listed("test")  # another release drew them
    ):
        dataset = _unseen(dataset or prepare(settings.data, spec.preprocess), folder)
    task.check(dataset)
    dataset = _in_class_order(dataset, spec)
    if dataset.preprocess != spec.preprocess:
        raise InputError(
            f"The data of {run} has changed since it trained. Name it anew, as data.root=… or data.file=…."
        )

    fabric = _start(settings)
    if fabric.is_global_zero:
        log.info("Scoring %d samples", len(dataset.rows("test")))
    task.to(fabric.device).use_channels_last()
    task.winograd = fabric.device.type == "cpu"
    scorer = Scorer(task, task.batches(Feed(dataset, fabric.device, resident=False)), settings.data.batch_size, True)
    results = score_model(scorer, settings.task, ["test"], content.get("thresholds"))
    if not fabric.is_global_zero:
        return
    what = json.dumps(
        [dataset.fingerprint, dataset.rows("test").tolist(), settings.task.model_dump(), content["epoch"]]
    )
    output = output or run / "evaluations" / f"{safe_name(settings.data.name)}-{digest(what)[:8]}"
    output.mkdir(parents=True, exist_ok=True)
    note = {"format": 1, "run": str(run), "epoch": content["epoch"], "data": settings.plain()["data"]}
    write_text(output / MARK, yaml.safe_dump(note, sort_keys=False, allow_unicode=True))
    write_json(output / "metrics.json", results.write(output) | {"test/samples": len(dataset.rows("test"))})
    log.info(closing_summary(json.loads((output / "metrics.json").read_bytes()), output))


def _start(settings: Settings) -> Fabric:
    own = settings.trainer
    kind = device_kind(own.accelerator, own.devices)
    if kind == "cpu":
        reuse_memory()
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    fabric = Fabric(accelerator=kind, devices=own.devices, plugins=LightningEnvironment())
    fabric.launch()
    return fabric


def _unseen(dataset: Dataset, folder: RunFolder) -> Dataset:
    """Leave out of the test part every patient with an image that the run trained or validated on."""
    assert dataset.digests is not None
    samples, digests = dataset.digests
    seen = np.isin(dataset.groups, dataset.groups[samples[np.isin(digests, np.load(folder.seen))]])
    if count := int((seen & (dataset.splits == "test")).sum()):
        log.warning(
            "%d samples are left out: the run has seen them, or their patients, in training or validation", count
        )
        dataset = replace(dataset, splits=np.where(seen, "", dataset.splits))
    if not len(dataset.rows("test")):
        raise InputError("The run has trained or validated on all of this data. Give data that it has not seen.")
    return dataset


def _in_class_order(dataset: Dataset, spec: Spec) -> Dataset:
    ours = {name.casefold(): number for number, name in enumerate(spec.classes)}
    places = [ours.get(name.casefold(), -1) for name in dataset.classes]
    complaint = f"This data has the classes {dataset.classes}, and the run learned {spec.classes}."
    if dataset.labels is None:
        if places != list(range(len(places))) and not len(places) == len(ours) == 2:
            raise InputError(f"{complaint} Name the masks' classes with data.classes.")
        return replace(dataset, classes=spec.classes)
    if -1 in places:
        raise InputError(f"{complaint} Rename or leave out {dataset.classes[places.index(-1)]!r}.")
    if (dataset.labels.ndim == 2) != spec.multilabel:
        raise InputError(
            f"The run is {'multi' if spec.multilabel else 'single'}-label, and this data is not: set data.multilabel."
        )
    if spec.multilabel:
        labels = np.full((len(dataset.ids), len(ours)), np.nan, np.float32)  # a finding that is not listed is unknown
        labels[:, places] = dataset.labels
    else:
        labels = np.array(places)[dataset.labels.astype(np.int64)]
    boxes = [replace(box, label=places[box.label]) for box in dataset.boxes]
    return replace(dataset, classes=spec.classes, labels=labels, boxes=boxes)
