import numpy as np
import pytest
from scipy import stats

from benchmarks.report_coverage import Drawn, Fitted, coverage
from rfgabor.metrics.classification import mean_scorer
from rfgabor.reports.paired import Comparer, Result, jackknife_weights


def result(values, test_set=0):
    blocks = np.arange(len(values))
    scores = mean_scorer("dice", np.array([values], dtype=float), blocks)(jackknife_weights(blocks))["dice"]
    return Result.jackknifed(scores[0], test_set, scores, blocks)


def seeds(*runs):
    return {(0, seed): result(values) for seed, values in enumerate(runs)}


def flat(*scores):
    return seeds(*([score] * 10 for score in scores))


def compare(ours, baseline, others=(), tried=1):
    return Comparer([ours, baseline, *others], tried)(ours, baseline)


@pytest.mark.parametrize(
    "scenario",
    [Drawn(2, 2), Drawn(2, 1, 5), Drawn(2, 4, luck=0, quirks=0.9), Drawn(5, 2, luck=0.2, metric="accuracy"), Fitted(2)],
    ids=["2 seeds", "5 folds", "patients only", "5 settings", "shared training data"],
)
def test_intervals_cover_at_their_stated_rate(scenario):
    held, _ = coverage(scenario, 150)
    assert held >= 0.92  # 0.95, less this simulation's own error


def test_with_no_spread_between_patients_it_is_the_paired_t_interval():
    ours, baseline = [0.8, 0.85, 0.9, 0.7], [0.7, 0.8, 0.82, 0.69]
    gain = compare(flat(*ours), flat(*baseline), tried=5)
    assert (gain.low, gain.high) == pytest.approx(stats.ttest_rel(ours, baseline).confidence_interval(0.99))


def test_with_no_spread_between_runs_it_is_the_t_interval_over_patients():
    ours, baseline = np.random.default_rng(0).random((2, 30))
    gain = compare(seeds(ours, ours, ours), seeds(baseline, baseline, baseline))
    assert (gain.low, gain.high) == pytest.approx(stats.ttest_rel(ours, baseline).confidence_interval())


def test_two_seeds_find_a_clear_gain_even_if_another_setting_collapsed():
    random = np.random.default_rng(0)
    others = [flat(*random.normal(0.8, 0.003, 2)) for _ in range(10)] + [flat(0.8, 0.5)]
    assert compare(flat(0.85, 0.854), flat(0.8, 0.8), others, tried=12).low > 0


def test_a_seed_that_is_lucky_in_every_fold_is_noise():
    ours = {(fold, seed): result([0.8 + 0.1 * seed] * 10) for fold in range(5) for seed in range(2)}
    assert compare(ours, dict.fromkeys(ours, result([0.8] * 10))).low < 0


def test_only_runs_with_the_same_seed_and_test_images_are_paired():
    baseline = flat(0.5, 0.6) | {(0, 2): result([0.1] * 10, test_set=1)}
    gain = compare(flat(0.6, 0.7, 0.9, 0.9), baseline)
    assert (gain.pairs, gain.mean) == (2, pytest.approx(0.1))


@pytest.mark.parametrize(
    ("ours", "baseline", "why"),
    [
        (flat(0.9), flat(0.5, 0.5), "one run"),
        (seeds([1] * 3, [1] * 3), seeds([0] * 3, [0] * 3), "too few test patients"),
    ],
)
def test_too_little_evidence_gives_no_interval(ours, baseline, why):
    gain = compare(ours, baseline)
    assert gain.why_not == why
    assert np.isnan(gain.low)


def test_a_steady_pair_gets_no_wider_an_interval_than_an_erratic_one():
    baseline, steady, erratic = flat(0.7, 0.7), flat(0.72, 0.72), flat(0.69, 0.75)
    others = [flat(0.7, 0.73), flat(0.74, 0.7), flat(0.71, 0.73)]
    comparer = Comparer([baseline, steady, erratic, *others], 5)
    assert comparer(steady, baseline).half_width < comparer(erratic, baseline).half_width
