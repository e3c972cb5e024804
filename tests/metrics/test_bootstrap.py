import numpy as np
import pytest

from rfgabor.metrics.bootstrap import classification_intervals, mean_intervals
from rfgabor.metrics.classification import choose_thresholds, classification_scores, ranking_scorer, threshold_scores


@pytest.fixture
def sample():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=120)
    score = (0.7 * random.random(120) + 0.3 * labels).round(2)
    return labels, np.stack([1 - score, score], axis=1)


def test_weights_equal_repeated_samples(sample):
    labels, probabilities = sample
    patients = np.arange(120) // 3
    weights = np.random.default_rng(1).integers(3, size=(40, 4))
    weighted = ranking_scorer(labels, probabilities[:, 1], patients)(weights.astype(float))
    for draw in range(4):
        rows = np.repeat(np.arange(120), weights[patients, draw])
        literal = classification_scores(labels[rows], probabilities[rows], "ab")
        assert [weighted[key][draw] for key in weighted] == pytest.approx([literal[key] for key in weighted])


def test_intervals_hold_the_score_and_copies_of_a_patient_add_no_certainty(sample):
    labels, probabilities = sample
    groups, thresholds = np.arange(120).astype(str), choose_thresholds(*sample)
    intervals = classification_intervals(labels, probabilities, groups, thresholds)
    scores = classification_scores(*sample, "ab") | threshold_scores(*sample, thresholds, "ab")
    assert len(intervals) == 10
    assert all(intervals[f"{key}_low"] <= value <= intervals[f"{key}_high"] for key, value in scores.items())
    rows = np.tile(np.arange(120), 5)
    copied = classification_intervals(labels[rows], probabilities[rows], groups[rows], thresholds)
    assert copied == pytest.approx(intervals)


def test_the_interval_of_a_mean_has_the_textbook_width():
    values = np.random.default_rng(0).normal(size=400)
    intervals = mean_intervals({"dice": np.append(values, np.nan)}, np.arange(401))
    assert intervals["dice_high"] - intervals["dice_low"] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


@pytest.mark.filterwarnings("error")
def test_one_patient_or_no_value_gives_no_interval():
    assert np.isnan(list(mean_intervals({"dice": np.array([0.5, 0.7])}, ["a", "a"]).values())).all()
    assert np.isnan(list(mean_intervals({"dice": np.full(2, np.nan)}, ["a", "b"]).values())).all()
