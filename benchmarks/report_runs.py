"""Synthetic run folders in the real format, for timing and testing the report. Nothing is trained."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from rfgabor.files import escape, write_json
from rfgabor.metrics.classification import classification_scores

_AXES = {"U": "conv.orientations", "V": "conv.scales", "fold": "data.fold", "seed": "seed"}


def regularized(name: str, rate: float) -> dict[str, Any]:
    rates = {f"regularizer.{each}": rate for each in ("dropout", "rotaflip") if name in (each, "both")}
    return {"regularizer.name": name, **rates} if rate else {}


def write_run(
    sweep: Path,
    changes: Mapping[str, Any],
    skill: float = 1.0,
    *,
    val_skill: float | None = None,
    luck: float = 0.02,
    rows: int = 400,
    classes: Sequence[str] = ("normal", "tumour"),
    multilabel: bool = False,
    segmentation: bool = False,
    metrics: Mapping[str, Any] | None = None,
    record: Mapping[str, Any] | None = None,
) -> Path:
    """A finished run with `rows` predictions, half of them test. `skill` is how far its logits lean to the truth."""
    settings: dict[str, Any] = {"data.name": "synthetic", "conv.name": "conv", "regularizer.name": "none"}
    settings |= {"data.fold": 0, "seed": 0, **changes}
    identity = zlib.crc32(repr((sorted(settings.items()), record)).encode())
    folder = sweep / f"{settings['conv.name']}-{settings['regularizer.name']}-{identity:08x}"
    folder.mkdir(parents=True)
    fold, half = settings["data.fold"], rows // 2
    patients, random = np.random.default_rng(fold), np.random.default_rng(identity)
    skills = np.repeat([skill if val_skill is None else val_skill, skill], half) + random.normal(0, luck)
    shape = (rows, len(classes))
    noise = patients.normal(size=shape) + 0.3 * random.normal(size=shape)
    table = pd.DataFrame({"id": [f"image-{fold}-{row}" for row in range(rows)]})
    table["group"] = [f"patient-{fold}-{row // 2}" for row in range(rows)]
    table["split"] = np.repeat(["val", "test"], half)
    scores = {"parameters": 100_000, "epochs": 20, "best_epoch": 17, "seconds": 300.0, "images_per_second": 900.0}
    if segmentation:
        table["dice"], table["accuracy"] = expit(skills + 0.2 * noise[:, 0]), expit(2 + skills + 0.2 * noise[:, 1])
        table = table[half:]
        scores |= {f"test/{name}": table[name].mean() for name in ("dice", "accuracy")}
    else:
        if multilabel:
            labels: np.ndarray = (patients.random(shape) < 0.3) * 1.0
            probabilities = expit(noise + skills[:, None] * (labels - 0.5))
            table[[f"label_{name}" for name in classes]] = labels.astype(int)
        else:
            labels = patients.integers(len(classes), size=rows)
            probabilities = softmax(noise + skills[:, None] * np.eye(len(classes))[labels], axis=1)
            names = np.array([escape(name) for name in classes])
            table["label"], table["predicted"] = names[labels], names[probabilities.argmax(axis=1)]
        table[[f"p_{name}" for name in classes]] = probabilities = probabilities.round(7)
        for part, kept in (("val", slice(half)), ("test", slice(half, None))):
            found = classification_scores(labels[kept], probabilities[kept], classes)
            scores |= {f"{part}/{name}": value for name, value in found.items()}
    table.to_csv(folder / "predictions.csv", index=False)
    progress = 1 - np.exp(-np.arange(1, 21) / 5)
    history = {"epoch": range(20), "train/loss": 1 - 0.8 * progress, "train/accuracy": 0.5 + 0.45 * progress}
    history |= {key: 0.5 + (scores[key] - 0.5) * progress for key in ("val/accuracy", "val/auroc") if key in scores}
    pd.DataFrame(history).to_csv(folder / "history.csv", index=False)
    rate = settings.get("regularizer.rotaflip", settings.get("regularizer.dropout", 0))
    axes = {"regularizer": settings["regularizer.name"], "rate": rate, "conv": settings["conv.name"]}
    axes |= {axis: settings.get(key) for axis, key in _AXES.items()}
    content = {"format": 1, "name": folder.name, "settings": settings, "axes": axes, "data": "d0", "code": "c0"}
    content |= {"grouped_by": "patient", "classes": list(classes), "multilabel": multilabel}
    content |= {"counts": {"train": 2 * rows, "val": 0 if segmentation else half, "test": half}}
    write_json(folder / "run.json", content | {"monitor": None if segmentation else "val/auroc"} | dict(record or {}))
    write_json(folder / "metrics.json", scores | dict(metrics or {}))
    return folder
