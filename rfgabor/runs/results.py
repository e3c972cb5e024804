"""A trained model's final scores, predictions and figures, all in float32."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rfgabor.data.augment import to_float
from rfgabor.data.feed import Batch
from rfgabor.data.variants import VARIANTS, Variant
from rfgabor.files import write_csv
from rfgabor.metrics.bootstrap import classification_intervals, mean_intervals
from rfgabor.metrics.classification import choose_thresholds, threshold_scores
from rfgabor.reports.run_figures import plot_calibration, plot_roc
from rfgabor.runs.hardware import exact_float32
from rfgabor.runs.pictures import draw_pictures
from rfgabor.runs.scoring import Scorer
from rfgabor.settings import TaskSettings
from rfgabor.tasks.base import Outputs
from rfgabor.tasks.classification import ClassificationTask

Columns = dict[str, list[Any]]


class Results:
    """Making one runs the model, on all ranks; `write` is for the first alone."""

    def __init__(
        self, scorer: Scorer, own: TaskSettings, splits: Sequence[str], thresholds: list[float] | None
    ) -> None:
        self.scorer, self.task, self.dataset = scorer, scorer.task, scorer.batches.dataset
        self.thresholds = thresholds
        self.rows = {split: rows for split in splits if len(rows := self.dataset.rows(split))}
        self.outputs = {
            split: scorer.outputs(rows, views=own.eight_views, final=True) for split, rows in self.rows.items()
        }
        self.metrics: dict[str, float] = {}
        for split, outputs in self.outputs.items():
            self.add(split, self.task.scores(outputs, self.dataset, self.rows[split]))
        for name in own.variants:
            variant, rows = VARIANTS[name], self.rows["test"]
            copies = [scorer.outputs(rows, partial(_changed, variant, copy)) for copy in range(variant.copies)]
            joined = {key: np.concatenate([each[key] for each in copies]) for key in copies[0]}
            self.add(f"test_{name}", self.task.scores(joined, self.dataset, np.tile(rows, variant.copies)))

    def add(self, prefix: str, scores: dict[str, float]) -> None:
        self.metrics |= {f"{prefix}/{key}": value for key, value in scores.items()}

    def write(self, folder: Path) -> dict[str, float]:
        """Write predictions.csv and the figures, and return the metrics."""
        detail = self._classifier if isinstance(self.task, ClassificationTask) else self._per_image
        table: Columns = {}
        for split, rows in self.rows.items():  # validation first: it sets the thresholds
            known = {
                "id": self.dataset.ids[rows].tolist(),
                "group": self.dataset.groups[rows].tolist(),
                "split": [split] * len(rows),
            }
            for name, cells in (known | detail(split, self.outputs[split], folder)).items():
                table.setdefault(name, []).extend(cells)
        write_csv(folder / "predictions.csv", list(table), zip(*table.values(), strict=True))
        with exact_float32():
            self.add(
                "test", draw_pictures(self.task, self.scorer.batches, self.rows["test"], self.outputs["test"], folder)
            )
        if "val/accuracy_8view" in self.metrics:  # the Rotaflip paper's Table 1 pools the two
            scores = [self.metrics[f"{split}/accuracy_8view"] for split in self.rows]
            self.metrics["valtest/accuracy_8view"] = float(
                np.average(scores, weights=[len(r) for r in self.rows.values()])
            )
        return self.metrics

    def _classifier(self, split: str, outputs: Outputs, folder: Path) -> Columns:
        assert isinstance(self.task, ClassificationTask) and self.dataset.labels is not None
        rows, classes = self.rows[split], self.task.classes
        labels, probabilities = (
            self.dataset.labels[rows],
            self.task.sample_probabilities(outputs, self.dataset, rows)[0],
        )
        if split == "val":
            self.thresholds = choose_thresholds(labels, probabilities).tolist()
        cuts = None if self.thresholds is None else np.array(self.thresholds)
        if cuts is not None:
            self.add(split, threshold_scores(labels, probabilities, cuts, classes))
            asked = classes[len(classes) - len(cuts) :]
            self.add("threshold", dict(zip(asked, cuts.tolist(), strict=True)))
        if split == "test":
            self.add(split, classification_intervals(labels, probabilities, self.dataset.groups[rows], cuts))
            plot_roc(labels, probabilities, classes, folder / "roc.png")
            plot_calibration(labels, probabilities, classes, folder / "calibration.png")
        if self.task.multilabel:
            truth = {
                f"label_{name}": [None if x != x else int(x) for x in column]
                for name, column in zip(classes, labels.T, strict=True)
            }
        else:
            truth = {"label": [classes[label] for label in labels]}
        return truth | self.task.columns(probabilities)

    def _per_image(self, split: str, outputs: Outputs, folder: Path) -> Columns:
        if split == "test":
            self.add(split, mean_intervals(outputs, self.dataset.groups[self.rows[split]]))
        return {name: values.tolist() for name, values in outputs.items()}


def score_model(
    scorer: Scorer, own: TaskSettings, splits: Sequence[str], thresholds: list[float] | None = None
) -> Results:
    with exact_float32():
        return Results(scorer, own, splits, thresholds)


def _changed(variant: Variant, copy: int, batch: Batch) -> Batch:
    return batch | {"image": variant(to_float(batch["image"]), batch["row"], copy)}
