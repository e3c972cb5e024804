"""A study is the runs that may be compared: the same data, splits and code. Each ends in an answer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from rfgabor.errors import InputError
from rfgabor.metrics.classification import defined_mean
from rfgabor.reports.folders import Record, Run, Sweep, read_sweep
from rfgabor.reports.paired import Comparer, Result
from rfgabor.reports.predictions import Predictions, pool
from rfgabor.reports.settings import Setting, group_runs
from rfgabor.reports.wording import count, lower_is_better

# Settings that decide which images are tested.
_SPLIT = ("data.name", "data.folds", "data.split_seed", "data.validation", "data.limit")
_MEASURES = ("cells", "density", "cv", "hex")  # neither more nor less of these is better
_SHAPING = ("data.size", "data.fit", "data.foreground", "data.channels")  # they change the data, and so name it


@dataclass
class Study:
    name: str
    metric: str  # without its part: "auroc"
    settings: list[Setting]
    best: Setting | None = None  # on validation
    comparisons: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def test(self) -> str:
        return f"test/{self.metric}"

    @property
    def val(self) -> str:
        return f"val/{self.metric}"

    @property
    def runs(self) -> list[Run]:
        return [run for setting in self.settings for run in setting.runs.values()]

    def has(self, key: str) -> bool:
        return any(key in run.metrics for run in self.runs)

    def verdict(self, setting: Setting) -> str:
        difference = setting.difference
        if difference is None:
            return "baseline"
        if difference.why_not:
            return f"no verdict: {difference.why_not}"
        if difference.low <= 0 <= difference.high:
            return "within noise"
        return "better" if (difference.mean < 0) == lower_is_better(self.test) else "worse"


def _ground(record: Record) -> tuple[tuple[str, str], ...]:
    """What runs must share to be compared."""
    shared = {key: str(record.settings.get(key)) for key in (*_SPLIT, *_SHAPING)}
    shared |= {"data": record.data, "code": record.code, "grouped by": record.grouped_by}
    return tuple(shared.items())


def make_studies(sweep: Sweep, metric: str | None) -> list[Study]:
    """The largest first. Pooled predictions are written on the way, as each file is read only once."""
    if metric is not None:
        metric = metric.removeprefix("test/")
        known = {key[5:] for run in sweep.finished for key in run.metrics if key.startswith("test/")}
        known = {name for name in known if name.removesuffix("_label") not in _MEASURES}
        if known and metric not in known:
            names = sorted(name for name in known if "/" not in name and not name.endswith(("_low", "_high")))
            raise InputError(f"No run has a test score called {metric!r}. Choose --metric from {', '.join(names)}.")
    grounds = defaultdict(list)
    for run in sweep.finished:
        grounds[_ground(run.record)].append(run)
    differing = [key for key in dict(next(iter(grounds), ())) if len({dict(each)[key] for each in grounds}) > 1]
    studies = []
    with tqdm(total=len(sweep.finished), desc="reading runs", delay=2, leave=False, disable=None) as progress:
        for ground, runs in sorted(grounds.items(), key=lambda item: -len(item[1])):
            parts = [f"{key} {dict(ground)[key][:12]}" for key in differing if key != "data.name"]
            name = ", ".join([str(runs[0].record.settings.get("data.name", "data")), *parts])
            settings, repeats = group_runs(runs)
            study = Study(name, metric or _usual_metric(runs), settings)
            study.notes += [f"{run.folder.name} repeats another run and is not counted again." for run in repeats]
            _read_results(study, sweep.folder, progress)
            _compare(study)
            studies.append(study)
    return studies


def best_setting(folder: Path) -> Setting:
    """The one that the report of this sweep picks, or its only one."""
    runs = read_sweep(folder).finished
    settings = group_runs(runs)[0] if runs else []
    if len(settings) == len({run.record.data for run in runs}) == 1:
        return settings[0]
    comparable = len({_ground(run.record) for run in runs}) == 1
    if comparable and (best := _best_on_validation(Study("", _usual_metric(runs), settings))):
        return best
    raise InputError(
        f"The runs in {folder} differ in data, splits or code, or have no validation score, so they cannot be ranked. "
        "Name runs, as run=[a,b]."
    )


def _usual_metric(runs: Sequence[Run]) -> str:
    """What the runs themselves watched, if that is a score; else the task's usual one."""
    watched = [(run.record.monitor or "").removeprefix("val/") for run in runs]
    for name in [*(name for name in watched if name in ("accuracy", "auroc", "auprc", "dice")), "dice", "auroc"]:
        if any(f"test/{name}" in run.metrics for run in runs):
            return name
    return "accuracy"


def _read_results(study: Study, folder: Path, progress: tqdm) -> None:
    folds = {run.replicate[0] for run in study.runs}
    unread, undefined = [], []
    for setting in study.settings:
        for seed in sorted({seed for _, seed in setting.runs}):
            runs = [setting.runs[fold, seed] for fold in sorted(folds) if (fold, seed) in setting.runs]
            parts = []
            for run in runs:
                progress.update()
                score = run.metrics.get(study.test, np.nan)
                try:
                    predictions = Predictions.read(run)
                    result = predictions.result(score, study.metric)
                    parts.append((run.replicate[0], predictions))
                except (OSError, ValueError, KeyError):
                    result = Result(score)
                    unread.append(run.folder.name)
                if np.isnan(score):
                    undefined.append(run.folder.name)
                else:
                    setting.results[run.replicate] = result
            if len(parts) == len(folds) > 1 and (scores := pool(parts, folder / setting.pooled_name(seed))):
                setting.pooled[seed] = scores
    for names, trouble in (
        (unread, "predictions.csv is missing or damaged"),
        (undefined, f"{study.test} is undefined"),
    ):
        if names:
            listed = ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
            study.notes.append(f"{trouble} in {count(len(names), 'run')} ({listed}).")


def _compare(study: Study) -> None:
    study.comparisons = len(study.settings) - 1
    compare = Comparer([setting.results for setting in study.settings], study.comparisons)
    for setting in study.settings:
        if setting.baseline is not None:
            setting.difference = compare(setting.results, setting.baseline.results)
    study.best = _best_on_validation(study)


def _best_on_validation(study: Study) -> Setting | None:
    """Settings that lack some folds or seeds are judged on those they have, so that an easy fold wins nothing."""
    scores = [setting.scores(study.val) for setting in study.settings]
    replicates = sorted({replicate for each in scores for replicate in each})
    if not replicates:
        return None
    table = np.array([[each.get(replicate, np.nan) for replicate in replicates] for each in scores])
    ease = np.zeros(len(replicates))
    for _ in range(100):  # least squares for score = merit of the setting + ease of the replicate
        merit = defined_mean((table - ease).T)
        ease = defined_mean(table - merit[:, None])
    counts = np.array([len(each) for each in scores])
    merit[counts < min(2, counts.max())] = np.nan  # one lucky run does not outrank settings that have several
    return study.settings[np.nanargmax(-merit if lower_is_better(study.val) else merit)]
