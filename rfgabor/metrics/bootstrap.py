"""95% intervals for one run's scores, from drawing whole patients with replacement."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from rfgabor.metrics.classification import (
    Scorer,
    correct,
    defined_mean,
    mean_scorer,
    one_against_rest,
    ranking_scorer,
    threshold_rates,
)

DRAWS = 1000
_AT_ONCE = 20  # draws: few enough for the weights to stay in the processor's cache


def classification_intervals(
    labels: np.ndarray,
    probabilities: np.ndarray,
    groups: Sequence[str] | np.ndarray,
    thresholds: np.ndarray | None = None,
) -> dict[str, float]:
    """`<score>_low` and `<score>_high` for accuracy, auroc, auprc and, given thresholds, sensitivity, specificity."""
    patients = _number(groups)
    scorers = [mean_scorer("accuracy", correct(labels, probabilities), patients)]
    for truth, score in zip(*one_against_rest(labels, probabilities), strict=True):
        scorers.append(ranking_scorer(truth, score, patients))
    if thresholds is not None:
        rates = threshold_rates(labels, probabilities, thresholds)
        scorers += [mean_scorer(name, hits, patients) for name, hits in rates.items()]
    return _intervals(scorers, patients)


def mean_intervals(values: Mapping[str, np.ndarray], groups: Sequence[str] | np.ndarray) -> dict[str, float]:
    """The same for means of per-image scores, in which NaN is left out."""
    patients = _number(groups)
    scorers = [mean_scorer(name, np.asarray(each, dtype=float)[None], patients) for name, each in values.items()]
    return _intervals(scorers, patients)


def _number(groups: Sequence[str] | np.ndarray) -> np.ndarray:
    return np.unique(np.asarray(groups), return_inverse=True)[1]


def _intervals(scorers: Sequence[Scorer], patients: np.ndarray) -> dict[str, float]:
    """Scorers that give the same name are averaged, draw by draw. One patient gives no interval."""
    count = patients.max(initial=0) + 1
    random = np.random.default_rng(0)
    drawn = defaultdict(list)
    for _ in range(DRAWS // _AT_ONCE):
        picks = random.integers(count, size=(count, _AT_ONCE)) * _AT_ONCE + np.arange(_AT_ONCE)
        weights = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)
        parts = defaultdict(list)
        for scorer in scorers:
            for name, values in scorer(weights).items():
                parts[name].append(values)
        for name, part in parts.items():
            drawn[name].append(defined_mean(np.stack(part)))
    intervals: dict[str, float] = {}
    for name, chunks in drawn.items():
        values = np.concatenate(chunks)
        values = values[~np.isnan(values)]
        low, high = np.quantile(values, [0.025, 0.975]) if count > 1 and len(values) else (np.nan, np.nan)
        intervals |= {f"{name}_low": float(low), f"{name}_high": float(high)}
    return intervals
