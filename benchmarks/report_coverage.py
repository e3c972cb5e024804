"""How often the report's intervals hold the truth, in simulated sweeps: python -m benchmarks.report_coverage"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from rfgabor.metrics.classification import mean_scorer, ranking_scorer
from rfgabor.reports.paired import BLOCKS, Comparer, Replicate, Result, jackknife_weights

Simulated = tuple[list[dict[Replicate, Result]], np.ndarray]  # each setting's results, and its true score


def _result(metric: str, labels: np.ndarray, logits: np.ndarray, patients: np.ndarray, fold: int) -> Result:
    blocks = patients % BLOCKS
    if metric == "auroc":
        scorer = ranking_scorer(labels, logits, blocks)
    else:
        scorer = mean_scorer(metric, ((logits > 0) == labels)[None] * 1.0, blocks)
    scores = scorer(jackknife_weights(blocks))[metric]
    return Result.jackknifed(scores[0], fold, scores, blocks)


@dataclass(frozen=True)
class Drawn:
    """Normal logits, so that true scores are known. Setting 0 is the baseline, and a patient has two images."""

    settings: int
    seeds: int
    folds: int = 1
    luck: float | Sequence[float] = 0.1  # how much the runs of a setting differ in skill
    quirks: float = 0.3  # how much settings differ on one patient, whatever the seed
    patients: int = 200
    gain: float = 0.1  # in skill, of every setting over the baseline
    metric: str = "auroc"

    def __call__(self, random: np.random.Generator) -> Simulated:
        patients = np.arange(self.patients).repeat(2)
        labels = (np.arange(self.patients) // self.folds % 2)[patients]
        skills = 0.7 + self.gain * (np.arange(self.settings) > 0)
        lucks = np.broadcast_to(self.luck, self.settings)
        difficulty = np.sqrt(0.9 - self.quirks**2) * random.normal(size=self.patients)
        results: list[dict[Replicate, Result]] = [{} for _ in skills]
        for found, skill, luck in zip(results, skills, lucks, strict=True):
            lasting = (difficulty + self.quirks * random.normal(size=self.patients))[patients]
            for fold, seed in np.ndindex(self.folds, self.seeds):
                test = patients % self.folds == fold
                logits = (2 * labels - 1) * random.normal(skill, luck) + lasting
                logits += np.sqrt(0.1) * random.normal(size=len(labels))
                found[fold, seed] = _result(self.metric, labels[test], logits[test], patients[test], fold)
        spread = 0.5 if self.metric == "auroc" else 1
        return results, ndtr(skills / np.sqrt(spread + lucks**2))


@dataclass(frozen=True)
class Fitted:
    """Real cross-validation, whose folds share training data: linear classifiers on equally useful features."""

    settings: int
    folds: int = 5

    def __call__(self, random: np.random.Generator) -> Simulated:
        patients = np.arange(200)
        labels = patients // self.folds % 2
        signs = 2 * labels - 1
        results: list[dict[Replicate, Result]] = [{} for _ in range(self.settings)]
        for found in results:
            features = 0.15 * signs[:, None] + random.normal(size=(len(labels), 20))
            for fold in range(self.folds):
                test = patients % self.folds == fold
                logits = features[test] @ (signs[~test] @ features[~test])
                found[fold, 0] = _result("auroc", labels[test], logits, patients[test], fold)
        return results, np.zeros(self.settings)


SCENARIOS: dict[str, Drawn | Fitted] = {
    "2 settings, 2 seeds": Drawn(2, 2),
    "2 settings, 5 seeds, runs differ most": Drawn(2, 5, luck=0.2, quirks=0, patients=1000),
    "2 settings, 5 seeds, patients differ most": Drawn(2, 5, luck=0, quirks=0.9),
    "2 settings, 5 seeds, 20 patients, accuracy": Drawn(2, 5, luck=0, quirks=0.9, patients=20, metric="accuracy"),
    "2 settings, 5 folds of one seed": Drawn(2, 1, 5),
    "2 settings, 5 folds × 2 seeds": Drawn(2, 2, 5),
    "2 settings, 5 folds, really fitted": Fitted(2),
    "6 settings, 5 folds, really fitted": Fitted(6),
    "4 settings, 3 seeds, accuracy": Drawn(4, 3, metric="accuracy"),
    "15 settings, 2 seeds, runs differ most": Drawn(15, 2, luck=0.2, quirks=0),
    "15 settings, 2 seeds, spreads differ fivefold": Drawn(15, 2, luck=np.linspace(0.05, 0.25, 15).tolist(), quirks=0),
    "15 settings, 2 seeds, one 10 times as erratic": Drawn(15, 2, luck=[0.03] * 14 + [0.3], quirks=0),
}


def coverage(scenario: Drawn | Fitted, sweeps: int) -> tuple[float, float]:
    """The share of sweeps in which every interval holds its true difference, and the price of that.

    The price is the median width, over the width that someone who knew the true spread would need.
    """
    random = np.random.default_rng(0)
    errors, widths = [], []
    for _ in range(sweeps):
        results, truths = scenario(random)
        compare = Comparer(results, len(results) - 1)
        gains = [compare(each, results[0]) for each in results[1:]]
        errors.append(np.array([gain.mean for gain in gains]) - (truths[1:] - truths[0]))
        widths.append([gain.half_width for gain in gains])
    ideal = ndtri(compare.quantile) * np.std(errors, axis=0)
    return float(np.all(np.abs(errors) <= widths, axis=1).mean()), float(np.median(widths / ideal))


if __name__ == "__main__":
    print("| simulated sweep | all intervals hold | width ÷ ideal |\n|---|--:|--:|")
    for name, each in SCENARIOS.items():
        held, price = coverage(each, 1000)
        print(f"| {name} | {held:.1%} | {price:.1f} |", flush=True)
