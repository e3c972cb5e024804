"""Scores of a classifier, in numpy.

`labels` is either (N,) class indices, with (N, K) probabilities, or (N, L) of 0, 1 and NaN (missing), with (N, L)
probabilities. With two classes, class 1 is the positive one. A score that is undefined, such as the AUROC of a label
with one class in the split, is NaN and is left out of the mean.

Every score takes weights, one for each patient, so that a bootstrap is one matrix product and sorts nothing again.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse

# Weights (patients, draws) -> scores (draws,) by name.
Scorer = Callable[[np.ndarray], Mapping[str, np.ndarray]]


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return above / below


def defined_mean(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is not NaN; NaN, without a warning, where nothing is."""
    return ratio(np.nansum(values, axis=0), np.sum(~np.isnan(values), axis=0))


def one_against_rest(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Any task as yes-or-no questions: truths (Q, N) of 0, 1 and NaN, and scores (Q, N). Two classes are one."""
    if labels.ndim == 2:
        return labels.T.astype(float), probabilities.T
    count = probabilities.shape[1]
    asked = np.arange(1 if count == 2 else 0, count)
    return (labels == asked[:, None]).astype(float), probabilities.T[asked]


def question_names(labels: np.ndarray, classes: Sequence[str]) -> Sequence[str]:
    return classes[1:] if labels.ndim == 1 and len(classes) == 2 else classes


def correct(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """1 where right, 0 where wrong, NaN where unknown: (1, N), or (L, N) for several labels, cut at 0.5."""
    if labels.ndim == 1:
        return (probabilities.argmax(axis=1) == labels)[None].astype(float)
    return np.where(np.isnan(labels), np.nan, (probabilities > 0.5) == labels).T


def _tally(rows: np.ndarray, patients: np.ndarray, count: int, total: int) -> sparse.csr_array:
    """Times weights (total patients, draws), this gives the weight of the samples in each of `count` rows."""
    return sparse.csr_array((np.ones(len(rows)), (rows, patients)), shape=(count, total))


def mean_scorer(name: str, values: np.ndarray, patients: np.ndarray) -> Scorer:
    """The mean over samples of each row of `values` (rows, N), without its NaNs; then the mean over rows."""
    total = patients.max(initial=0) + 1
    sums = np.stack([np.bincount(patients, np.nan_to_num(row), total) for row in values])
    counts = np.stack([np.bincount(patients, ~np.isnan(row), total) for row in values])
    return lambda weights: {name: defined_mean(ratio(sums @ weights, counts @ weights))}


def ranking_scorer(truth: np.ndarray, score: np.ndarray, patients: np.ndarray) -> Scorer:
    """AUROC (a tie counts half) and average precision of one yes-or-no question."""
    total = patients.max(initial=0) + 1
    positive, negative = truth == 1, truth == 0
    if not positive.any() or not negative.any() or np.isnan(score).any():
        return lambda weights: dict.fromkeys(("auroc", "auprc"), np.full(weights.shape[1], np.nan))
    # Only the positives' scores matter as cuts. They are negated, so that the highest comes first.
    cuts, at = np.unique(-score[positive], return_inverse=True)
    first = np.searchsorted(cuts, -score[negative])  # the first cut that lets each negative through
    tied = np.append(cuts, np.inf)[first] == -score[negative]
    positives = _tally(at, patients[positive], len(cuts), total)
    negatives = _tally(first, patients[negative], len(cuts) + 1, total)
    ties = _tally(first[tied], patients[negative][tied], len(cuts), total)

    def scorer(weights: np.ndarray) -> dict[str, np.ndarray]:
        gained = positives @ weights
        true, false = gained.cumsum(axis=0), (negatives @ weights).cumsum(axis=0)
        pairs = true[-1] * false[-1]
        lost = np.einsum("ij,ij->j", gained, false[:-1] - ties @ weights / 2)
        precision = true / np.maximum(true + false[:-1], 1e-30)
        auprc = ratio(np.einsum("ij,ij->j", gained, precision), true[-1])
        return {"auroc": 1 - ratio(lost, pairs), "auprc": np.where(pairs > 0, auprc, np.nan)}

    return scorer


def threshold_rates(labels: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray) -> dict[str, np.ndarray]:
    """Per question and sample (Q, N): 1 for a hit, 0 for a miss, NaN where the rate does not apply."""
    truths, scores = one_against_rest(labels, probabilities)
    cuts = np.asarray(thresholds, dtype=float).reshape(-1, 1)
    known, called = ~np.isnan(cuts), scores >= cuts
    return {
        "sensitivity": np.where(known & (truths == 1), called, np.nan),
        "specificity": np.where(known & (truths == 0), ~called, np.nan),
    }


def _named(name: str, values: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Iterator[tuple[str, float]]:
    yield name, float(defined_mean(values))
    if labels.ndim == 2 or len(classes) > 2:
        yield from ((f"{name}/{each}", float(value)) for each, value in zip(classes, values, strict=True))


def classification_scores(labels: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """`accuracy`, `auroc` and `auprc` (macro means), and `auroc/<class>` unless the task is binary."""
    everyone, weight = np.zeros(len(labels), dtype=int), np.ones((1, 1))
    questions = zip(*one_against_rest(labels, probabilities), strict=True)
    ranked = [ranking_scorer(truth, score, everyone)(weight) for truth, score in questions]
    return {
        "accuracy": _accuracy(labels, probabilities),
        **dict(_named("auroc", np.concatenate([each["auroc"] for each in ranked]), labels, classes)),
        "auprc": float(defined_mean(np.concatenate([each["auprc"] for each in ranked]))),
    }


def _accuracy(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return float(defined_mean(defined_mean(correct(labels, probabilities).T)))


def view_scores(labels: np.ndarray, views: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """Scores over the rotated and reflected copies of each image; `views` is (copies, N, K).

    `accuracy_8view` is the mean accuracy of the copies, `agreement` the share of an image's copies in its commonest
    predicted class, and `accuracy_tta` and `auroc_tta` score the averaged probabilities.
    """
    if labels.ndim == 2:
        share = (views > 0.5).mean(axis=0)
        agreement = np.maximum(share, 1 - share)
    else:
        predicted = views.argmax(axis=2)
        agreement = (predicted[:, None] == predicted).mean(axis=0).max(axis=0)
    averaged = classification_scores(labels, views.mean(axis=0), classes)
    return {
        "accuracy_8view": float(np.mean([_accuracy(labels, view) for view in views])),
        "agreement": float(agreement.mean()),
        "accuracy_tta": averaged["accuracy"],
        "auroc_tta": averaged["auroc"],
    }


def roc_curve(truth: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cuts from high to low, with the false and true positive rates of `score >= cut` (NaN with one class)."""
    cuts = np.unique(score[~np.isnan(truth)])[::-1]
    rates = []
    for side in (0, 1):
        ordered = np.sort(score[truth == side])
        rates.append(1 - ratio(np.searchsorted(ordered, cuts), np.array(len(ordered))))
    return cuts, rates[0], rates[1]


def choose_thresholds(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Youden's cut for each question (one if binary), to be chosen on validation data. NaN if a class is absent."""
    chosen = []
    for truth, score in zip(*one_against_rest(labels, probabilities), strict=True):
        cuts, false, true = roc_curve(truth, score.astype(float))
        if not len(cuts) or np.isnan(true - false).any():
            chosen.append(np.nan)
            continue
        best = np.argmax(true - false)
        # Halfway to the next score, so that a rounding error cannot move a sample across the cut.
        chosen.append(cuts[best : best + 2].mean())
    return np.array(chosen)


def threshold_scores(
    labels: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray, classes: Sequence[str]
) -> dict[str, float]:
    """`sensitivity` and `specificity` of `probability >= threshold`: macro means, and per class unless binary."""
    scores: dict[str, float] = {}
    for name, hits in threshold_rates(labels, probabilities, thresholds).items():
        scores.update(_named(name, defined_mean(hits.T), labels, classes))
    return scores
