"""The figures that end a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from rfgabor.metrics.classification import one_against_rest, question_names, roc_curve
from rfgabor.reports.style import COLOURS, GREY, legend, saved

_CURVES = ("loss", "accuracy", "auroc", "dice", "agreement")
_MOST_NAMED = 24  # classes: as many as the style has distinct lines
_BINS = 10


def plot_curves(history: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Training and validation scores by epoch; a key may be absent, None or NaN in any epoch."""
    epochs = np.array([row.get("epoch", index) for index, row in enumerate(history)], dtype=float)
    panels: dict[str, dict[str, np.ndarray]] = {}
    for score in _CURVES:
        for part in ("train", "val"):
            values = np.array([row.get(f"{part}/{score}") for row in history], dtype=float)
            if np.isfinite(values).any():
                panels.setdefault(score, {})[part] = values
    with saved(path, 3.3 * max(len(panels), 1), 2.9) as figure:
        for index, (score, parts) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(1, len(panels), index, title=score, xlabel="epoch")
            for part, values in parts.items():
                known = np.isfinite(values)
                marker = "o" if known.sum() < 20 else ""
                axes.plot(epochs[known], values[known], color=COLOURS[part == "val"], marker=marker, markersize=3)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            legend(axes, list(parts))


def plot_roc(labels: np.ndarray, probabilities: np.ndarray, classes: Sequence[str], path: Path) -> None:
    """One curve a class, against the rest. A class that is absent from the split has none."""
    questions = zip(question_names(labels, classes), *one_against_rest(labels, probabilities), strict=True)
    with saved(path, 6.2, 4.2) as figure:
        axes = figure.add_subplot(title="ROC", xlabel="1 - specificity", ylabel="sensitivity", aspect=1)
        names = []
        for name, truth, score in questions:
            if (truth == 0).any() and (truth == 1).any():
                false, true = (np.append(0, rate) for rate in roc_curve(truth, score)[1:])
                axes.plot(false, true)
                names.append(f"{_short(name)}  {np.trapezoid(true, false):.3f}")
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
        if len(names) <= _MOST_NAMED:
            legend(axes, names, title="AUROC", loc="upper left", bbox_to_anchor=(1, 1))


def plot_calibration(labels: np.ndarray, probabilities: np.ndarray, classes: Sequence[str], path: Path) -> None:
    """How often a probability comes true: of the positive class, of every label, or else of the predicted class."""
    if labels.ndim == 1 and len(classes) > 2:
        subject, truth, score = "the predicted class", probabilities.argmax(axis=1) == labels, probabilities.max(axis=1)
    else:
        subject = "each label" if labels.ndim == 2 else _short(classes[-1])
        truth, score = one_against_rest(labels, probabilities)
    known = ~np.isnan(truth) & ~np.isnan(score)
    truth, score = truth[known], score[known]
    bins = np.minimum((score * _BINS).astype(int), _BINS - 1)
    counts, stated, observed = (np.bincount(bins, values, _BINS) for values in (None, score, truth))
    used = counts > 0
    error = np.abs(stated - observed).sum() / len(score) if len(score) else np.nan
    with saved(path, 4.2, 5) as figure:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[4, 1])
        top.plot(stated[used] / counts[used], observed[used] / counts[used], marker="o", markersize=4)
        top.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
        top.set(title=f"Calibration (expected error {error:.3f})", ylabel="observed share")
        bottom.bar((np.arange(_BINS) + 0.5) / _BINS, counts, width=0.9 / _BINS, color=GREY)
        bottom.set(xlabel=f"probability of {subject}", ylabel="count")


def _short(name: str) -> str:
    return name if len(name) <= 28 else name[:27] + "…"
