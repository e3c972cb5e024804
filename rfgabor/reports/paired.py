"""Paired differences between settings, with intervals that count training runs and test patients.

The spread between runs comes from the seeds or, where there are several, the folds. The spread between patients comes
from a jackknife that leaves the same block of patients out of every run at once. Each has its own t quantile, and
they add as squares (Banerjee's interval, which stays valid when one of the two rests on few observations).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import chdtri, stdtrit

from rfgabor.metrics.classification import defined_mean

Replicate = tuple[int, int]  # fold, seed

BLOCKS = 128
LEVEL = 0.95
_WEIGHTS = 1 - np.eye(BLOCKS, BLOCKS + 1, 1)
_FEWEST_PATIENTS = 6  # fewer could all favour one setting by chance more than one time in twenty
_MOST_BORROWED = 4  # degrees of freedom: as if the settings' spreads differed about fivefold


@dataclass(frozen=True)
class Result:
    """One run's test score, and what is left of its predictions."""

    score: float
    test_set: int | None = None  # a hash of the test ids
    shifts: np.ndarray | None = None  # (BLOCKS,): how the score moves when a block of patients is left out
    present: np.ndarray | None = None  # (BLOCKS,): whether the block holds a patient

    @classmethod
    def jackknifed(cls, score: float, test_set: int, scores: np.ndarray, blocks: np.ndarray) -> "Result":
        """From the block of each test image, and the `scores` under their `jackknife_weights`."""
        return cls(score, test_set, scores[1:] - scores[0], np.bincount(blocks, minlength=BLOCKS) > 0)


def jackknife_weights(blocks: np.ndarray) -> np.ndarray:
    """Weights for a scorer. The first column keeps everyone, and each of the others leaves one block out."""
    return _WEIGHTS[: blocks.max() + 1]


@dataclass(frozen=True)
class Difference:
    mean: float
    pairs: int
    half_width: float = np.nan
    why_not: str = ""  # the reason, where there is no interval

    @property
    def low(self) -> float:
        return self.mean - self.half_width

    @property
    def high(self) -> float:
        return self.mean + self.half_width


Results = Mapping[Replicate, Result]


def unit_means(values: np.ndarray, units: Sequence[int]) -> np.ndarray:
    """The mean of the rows of each unit."""
    return np.stack([defined_mean(values[np.equal(units, unit)]) for unit in sorted(set(units))])


class Comparer:
    """Intervals that hold together, at LEVEL, for all `tried` comparisons between `settings`."""

    def __init__(self, settings: Sequence[Results], tried: int) -> None:
        self.settings = settings
        self.quantile = 1 - (1 - LEVEL) / (2 * max(tried, 1))
        self.borrowed: dict[tuple[Replicate, ...], tuple[float, float]] = {}

    def __call__(self, ours: Results, baseline: Results) -> Difference:
        shared = tuple(sorted(key for key in ours if key in baseline and _same_test(ours[key], baseline[key])))
        if not shared:
            return Difference(np.nan, 0, why_not="no seed and fold in common")
        folds, seeds = zip(*shared, strict=True)
        units = folds if len(set(folds)) > 1 else seeds
        gains = np.array([ours[key].score - baseline[key].score for key in shared])
        mean = float(unit_means(gains, units).mean())
        if len(shared) == 1:
            return Difference(mean, 1, why_not="one run")
        moves, present = [], np.zeros(BLOCKS, dtype=bool)
        for first, second in ((ours[key], baseline[key]) for key in shared):
            if first.shifts is None or second.shifts is None or first.present is None:
                return Difference(mean, len(shared), why_not="no scores by patient")
            moves.append(first.shifts - second.shifts)
            present |= first.present
        shifts = defined_mean(unit_means(np.stack(moves), units))[present]
        if len(shifts) < _FEWEST_PATIENTS or np.isnan(shifts).any():
            return Difference(mean, len(shared), why_not="too few test patients")
        by_patients = stdtrit(len(shifts) - 1, self.quantile) ** 2 * (len(shifts) - 1) * shifts.var()
        variance, freedom = self._between_runs(gains, shared, units)
        if len(set(seeds)) > 1:  # a seed that is lucky in every fold does not show between the folds
            by_seed = unit_means(gains, seeds)
            variance = max(variance, by_seed.var(ddof=1) / len(by_seed))
        by_runs = stdtrit(freedom, self.quantile) ** 2 * variance
        return Difference(mean, len(shared), float(np.sqrt(by_runs + by_patients)))

    def _between_runs(
        self, gains: np.ndarray, shared: tuple[Replicate, ...], units: Sequence[int]
    ) -> tuple[float, float]:
        """The variance of the mean gain, and its degrees of freedom.

        Two seeds say next to nothing about their own spread, so it is blended with the sweep's typical one (a
        moderated t). Satterthwaite's rule takes the borrowed freedom back from a pair that is noisier than the rest.
        """
        means = unit_means(gains, units)
        own, freedom = means.var(ddof=1), len(means) - 1
        if shared not in self.borrowed:
            self.borrowed[shared] = self._typical(shared, units)
        typical, lent = self.borrowed[shared]
        total = freedom * own + lent * typical
        if total == 0:
            return 0, freedom
        earned = total**2 / (freedom * own**2 + lent * typical**2) if own > typical else freedom + lent
        return total / (freedom + lent) / len(means), max(freedom, earned)

    def _typical(self, shared: tuple[Replicate, ...], units: Sequence[int]) -> tuple[float, float]:
        """The median variance over all pairs of settings, so that one collapsed run does not widen every interval."""
        scores = [[each[key].score for key in shared] for each in self.settings if all(key in each for key in shared)]
        if len(scores) < 3:
            return 0, 0
        means = unit_means(np.transpose(scores), units)
        freedom = len(means) - 1
        typical = np.median(pdist((means - means.mean(axis=0)).T, "sqeuclidean")) / chdtri(freedom, 0.5)
        # A median of few settings is itself uncertain, and is worth about half its observations.
        return typical, 1 / (1 / _MOST_BORROWED + 2 / (freedom * (len(scores) - 2)))


def _same_test(first: Result, second: Result) -> bool:
    return None in (first.test_set, second.test_set) or first.test_set == second.test_set
