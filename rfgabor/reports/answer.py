"""A study's answer, in words."""

from dataclasses import dataclass

import numpy as np

from rfgabor.reports.settings import Setting
from rfgabor.reports.study import Study
from rfgabor.reports.wording import capital, count, interval, lower_is_better, number, title

_REMEDIES = {
    "one run": "One run cannot tell a gain from luck: add seeds or folds, as in seed=0,1,2.",
    "no seed and fold in common": "The two have no finished run with the same seed and test images.",
    "no scores by patient": "predictions.csv does not give this score patient by patient, so there is no interval.",
    "too few test patients": "There are too few test patients for an interval.",
}


@dataclass(frozen=True)
class Answer:
    headline: str
    details: list[str]
    tone: str = "open"  # better, worse, noise or open


def answer(study: Study) -> Answer:
    if len(study.settings) == 1:
        only = study.settings[0]
        return Answer("One setting has finished, so there is nothing to compare.", [_score(study, only)])
    best = study.best
    if best is None:
        why = f"The runs have no {title(study.val)}, and picking on test data would flatter the winner."
        verdicts = [study.verdict(setting) for setting in study.settings]
        better, worse, noise = (verdicts.count(each) for each in ("better", "worse", "within noise"))
        if not better + worse + noise:
            reasons = [each.difference.why_not for each in study.settings if each.difference]
            return Answer("No setting is picked, and there is no verdict.", [why, _REMEDIES[reasons[0]]])
        found = f"{better} of {study.comparisons} beat their baseline" if better else "none beats its baseline"
        tone = "better" if better else "noise"
        return Answer(f"No setting is picked; {found} by more than noise.", [why, _tally(study)], tone)
    if best.baseline is None or best.difference is None:
        headline = f"The baseline ({best.label}) is best on validation."
        if len(best.runs) == 1:
            return Answer(f"{headline} No verdict yet.", [_score(study, best), _REMEDIES["one run"]])
        return Answer(headline, [_score(study, best), _tally(study)], "noise")
    difference, verdict = best.difference, study.verdict(best)
    picked = f"{best.label} is best on validation"
    picked = capital(picked) if picked.startswith(("dropout ", "no ")) else picked  # words, but never a config key
    details = [_score(study, best)]
    if difference.pairs:
        unit = "" if lower_is_better(study.test) else " points"
        gain = f"Against its baseline ({best.baseline.label}): {number(difference.mean, study.test, '+')}{unit}"
        if not difference.why_not:
            ends = interval(difference.low, difference.high, study.test)
            gain += f", 95% interval {ends}, from {difference.pairs} pairs of runs"
        details.append(gain + ".")
    if difference.why_not:
        return Answer(f"{picked}, but there is no verdict.", [*details, _REMEDIES[difference.why_not]])
    if study.comparisons > 1:
        details.append(_tally(study))
    if verdict == "within noise":
        details.append("Within noise does not mean equal: more seeds or more test patients narrow the interval.")
        return Answer(f"{picked}, but on test its difference from the baseline is within noise.", details, "noise")
    outcome = "and on test it beats" if verdict == "better" else "but on test it is worse than"
    return Answer(f"{picked}, {outcome} its baseline by more than noise.", details, verdict)


def _score(study: Study, setting: Setting) -> str:
    mean, runs = setting.mean(study.test), len(setting.results)
    if np.isnan(mean):
        return f"Its {title(study.test)} is undefined."
    unit = "" if lower_is_better(study.test) else "%"
    source = f"the mean of {runs} runs" if runs > 1 else "from one run"
    return f"Its {title(study.test)} is {number(mean, study.test)}{unit}, {source}."


def _tally(study: Study) -> str:
    verdicts = [study.verdict(setting).partition(":")[0] for setting in study.settings]
    kinds = {"better": "better", "worse": "worse", "within noise": "within noise", "no verdict": "without a verdict"}
    parts = [f"{verdicts.count(kind)} {words}" for kind, words in kinds.items() if kind in verdicts]
    return f"The intervals allow for {count(study.comparisons, 'comparison')}: {', '.join(parts)}."
