"""A run's test predictions: boiled down for the jackknife, and pooled over folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rfgabor.files import atomic, unescape
from rfgabor.metrics.classification import (
    classification_scores,
    correct,
    defined_mean,
    mean_scorer,
    one_against_rest,
    question_names,
    ranking_scorer,
)
from rfgabor.reports.folders import Record, Run
from rfgabor.reports.paired import BLOCKS, Result, jackknife_weights

_TEXT = ("id", "group", "split", "label", "predicted")


@dataclass(frozen=True)
class Predictions:
    rows: pd.DataFrame  # text cells are still escaped
    record: Record

    @classmethod
    def read(cls, run: Run) -> "Predictions":
        """The test rows. Raises OSError, ValueError or KeyError if the file is absent or not as a run writes it."""
        text = dict.fromkeys(_TEXT, object)
        rows = pd.read_csv(run.folder / "predictions.csv", dtype=text, keep_default_na=False, na_values=[""])
        rows = rows[rows["split"] == "test"]
        if len(rows) != run.record.counts.get("test", len(rows)) or rows[["id", "group"]].isna().any(axis=None):
            raise ValueError("test rows are missing")
        return cls(rows, run.record)

    @property
    def per_image(self) -> bool:
        """Whether the rows hold scores, as in segmentation, rather than probabilities."""
        return not any(column.startswith("p_") for column in self.rows)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        classes = self.record.classes
        probabilities = self._columns("p_")
        if self.record.multilabel:
            return self._columns("label_"), probabilities
        codes, names = pd.factorize(self.rows["label"].fillna(""))
        return np.array([classes.index(unescape(name)) for name in names], dtype=int)[codes], probabilities

    def _columns(self, prefix: str) -> np.ndarray:
        return np.stack([self.rows[prefix + name].to_numpy(float) for name in self.record.classes], axis=1)

    def result(self, score: float, metric: str) -> Result:
        test_set = int(pd.util.hash_array(self.rows["id"].to_numpy(), categorize=False).sum())
        # By hash, so that a patient is in the same block in every run and fold.
        blocks = (pd.util.hash_array(self.rows["group"].to_numpy(), categorize=False) % BLOCKS).astype(int)
        scores = self._left_out(metric, blocks)
        if scores is None:
            return Result(score, test_set)
        return Result.jackknifed(score, test_set, scores, blocks)

    def _left_out(self, metric: str, blocks: np.ndarray) -> np.ndarray | None:
        weights = jackknife_weights(blocks)
        if metric in self.rows and metric not in _TEXT:
            return mean_scorer(metric, self.rows[metric].to_numpy(float)[None], blocks)(weights)[metric]
        if self.per_image:
            return None
        labels, probabilities = self.arrays()
        if metric == "accuracy":
            return mean_scorer(metric, correct(labels, probabilities), blocks)(weights)[metric]
        kind, _, only = metric.partition("/")
        questions = zip(
            question_names(labels, self.record.classes), *one_against_rest(labels, probabilities), strict=True
        )
        asked = [(truth, score) for name, truth, score in questions if only in ("", name)]
        if kind not in ("auroc", "auprc") or not asked:
            return None
        return defined_mean(np.stack([ranking_scorer(truth, score, blocks)(weights)[kind] for truth, score in asked]))

    def scores(self) -> dict[str, float]:
        if not self.per_image:
            return classification_scores(*self.arrays(), self.record.classes)
        return {str(name): float(value) for name, value in self.rows.mean(numeric_only=True).items()}


def pool(folds: Sequence[tuple[int, Predictions]], path: Path) -> dict[str, float] | None:
    """Write the folds' test rows as one table, and score it. None unless each image is tested only once."""
    rows = pd.concat([each.rows.assign(fold=fold) for fold, each in folds], ignore_index=True)
    if not rows["id"].is_unique:
        return None
    path.parent.mkdir(exist_ok=True)
    with atomic(path) as scratch:
        rows.to_csv(scratch, index=False)  # the cells were escaped when the runs wrote them
    return {"images": len(rows)} | Predictions(rows.drop(columns="fold"), folds[0][1].record).scores()
