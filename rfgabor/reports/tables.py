"""What the report's tables hold. `formats` and the page only lay them out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfgabor.reports.folders import Record, Sweep
from rfgabor.reports.published import published
from rfgabor.reports.series import by_rate
from rfgabor.reports.settings import Setting, percent
from rfgabor.reports.study import Study
from rfgabor.reports.wording import NOTHING, capital, duration, heading, interval, number, title

_OTHER_SCORES = (
    *(f"test/{name}" for name in ("accuracy", "auroc", "auprc", "sensitivity", "specificity", "accuracy_tta")),
    *(f"test/{name}" for name in ("agreement", "pointing", "dice", "boundary", "density_error", "cv_error")),
    *("test/hex_error", "test_deform/auroc", "test_deform/accuracy", "test_noise/auroc", "test_noise/accuracy"),
    "val_last10/agreement",
)


@dataclass(frozen=True)
class Table:
    key: str
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    text: Sequence[int] = (0,)  # the columns that hold words, and align left
    best: int | None = None  # the row of the setting picked on validation


def study_tables(study: Study) -> list[Table]:
    """The comparison comes first."""
    builders = (_comparison, _rates, _published, _classes, _pooled, _other_scores, _cost)
    return [table for build in builders if (table := build(study)).rows and len(table.header) > 1]


def _spread(setting: Setting, key: str) -> str:
    sd = setting.sd(key)
    return number(setting.mean(key), key) + ("" if np.isnan(sd) else f" ± {number(sd, key)}")


def _whole(value: float) -> str:
    return NOTHING if np.isnan(value) else f"{value:,.0f}"


def _best_row(study: Study) -> int | None:
    return study.settings.index(study.best) if study.best and len(study.settings) > 1 else None


def _comparison(study: Study) -> Table:
    key, settings = study.test, study.settings
    columns = {"Setting": [each.label for each in settings], "Runs": [str(len(each.runs)) for each in settings]}
    if len({_whole(each.parameters) for each in settings}) > 1:
        columns["Parameters"] = [_whole(each.parameters) for each in settings]
    if study.has(study.val):
        columns["Validation"] = [number(each.mean(study.val), key) for each in settings]
    columns["Test"] = [_spread(each, key) for each in settings]
    caption = f"{heading(key)}: mean ± standard deviation over runs."
    if study.comparisons:
        baselines = {each.baseline for each in settings}
        marks = {each: f"[{mark}]" for mark, each in enumerate(filter(baselines.__contains__, settings), 1)}
        if len(marks) > 1:
            columns["Setting"] = [f"{each.label} {marks.get(each, '')}".rstrip() for each in settings]
            columns["Against"] = [marks[each.baseline] if each.baseline else "" for each in settings]
        gains = [each.difference for each in settings]
        columns["Difference"] = [number(each.mean, key, "+") if each else "" for each in gains]
        columns["95% interval"] = [
            interval(each.low, each.high, key) if each and not each.why_not else "" for each in gains
        ]
        columns["Verdict"] = [study.verdict(each) for each in settings]
        caption += (
            " Differences pair each run with the baseline's on the same seed and fold. The intervals count the spread"
            " between runs and between test patients, and hold for all rows together."
        )
    text = [index for index, name in enumerate(columns) if name in ("Setting", "Verdict")]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table("comparison", "Settings against their baseline", caption, list(columns), rows, text, _best_row(study))


def _rates(study: Study) -> Table:
    """In the layout of the Rotaflip paper's tables, and with their score."""
    key = next((key for key in ("valtest/accuracy_8view", "test/accuracy") if study.has(key)), study.test)
    lines = by_rate(study)
    rates = sorted({rate for line in lines.values() for rate in line})
    rows = [
        [name, *(number(line[rate].mean(key), key) if rate in line else "" for rate in rates)]
        for name, line in lines.items()
    ]
    header = ["Regularizer", *map(percent, rates)]
    return Table("rates", "By rate", f"{heading(key)}: mean over runs.", header, rows if len(rates) > 2 else [])


def _published(study: Study) -> Table:
    rows = [
        [
            each.setting.label,
            capital(title(each.key)),
            number(each.setting.mean(each.key), each.key),
            number(each.value, each.key) + (" †" if each.differences else ""),
            each.source,
            "; ".join(each.differences),
        ]
        for each in published(study)
    ]
    caption = "Percent. † marks a figure whose data, length or network differ from ours: it is context, not a target."
    header = ["Setting", "Score", "Ours", "Published", "Source", "How ours differs"]
    return Table("published", "Beside the papers", caption, header, rows, (0, 1, 4, 5))


def _classes(study: Study) -> Table:
    """The longer of the two lists goes down the page."""
    keys = {name: f"test/auroc/{name}" for name in study.settings[0].record.classes}
    if not any(map(study.has, keys.values())):
        keys = {}
    grid = [["Setting", *keys]]
    grid += [[each.label, *(number(each.mean(key), key) for key in keys.values())] for each in study.settings]
    if len(keys) > len(study.settings):
        grid[0][0] = "Class"
        grid = [list(row) for row in zip(*grid, strict=True)]
    caption = f"Test AUROC, %: mean over runs. {NOTHING} is undefined: the test set lacks positives or negatives."
    return Table("classes", "AUROC by class", caption, grid[0], grid[1:])


def _pooled(study: Study) -> Table:
    settings = [each for each in study.settings if each.pooled]
    known = {name for each in settings for scores in each.pooled.values() for name in scores}
    keys = [key for key in _OTHER_SCORES if key.startswith("test/") and key[5:] in known]
    rows = []
    for setting in settings:
        seeds = list(setting.pooled.values())
        means = [number(float(np.mean([scores.get(key[5:], np.nan) for scores in seeds])), key) for key in keys]
        rows.append([setting.label, str(len(seeds)), _whole(seeds[0]["images"]), *means])
    caption = (
        f"The test predictions of {len({run.replicate[0] for run in study.runs})} folds scored as one set, "
        "then the mean over seeds. The files are in pooled/."
    )
    return Table("pooled", "Pooled out of fold", caption, ["Setting", "Seeds", "Images", *map(heading, keys)], rows)


def _other_scores(study: Study) -> Table:
    keys = [key for key in _OTHER_SCORES if key != study.test and study.has(key)]
    rows = [[each.label, *(_spread(each, key) for key in keys)] for each in study.settings]
    caption = "Mean ± standard deviation over runs."
    return Table("scores", "Other scores", caption, ["Setting", *map(heading, keys)], rows, best=_best_row(study))


def _cost(study: Study) -> Table:
    keys = {"Parameters": "parameters", "Epochs": "epochs", "Best epoch": "best_epoch", "Images/s": "images_per_second"}
    rows = [
        [each.label, *(_whole(each.mean(key)) for key in keys.values()), duration(each.mean("seconds"))]
        for each in study.settings
    ]
    caption = "Means over runs. Jobs that shared a device slowed each other down."
    return Table("cost", "Size and time", caption, ["Setting", *keys, "Time a run"], rows, best=_best_row(study))


def run_records(sweep: Sweep, studies: Sequence[Study]) -> list[dict[str, Any]]:
    """A row a run, finished or not: its axes, whichever other settings vary, and all its scores."""
    labels = {run: setting.label for study in studies for setting in study.settings for run in setting.runs.values()}
    runs: list[tuple[str, str, str, str | None, Record | None, dict[str, float]]]
    runs = [(run.folder.name, "finished", "", labels.get(run), run.record, run.metrics) for run in sweep.finished]
    runs += [(run.name, run.status, run.reason, None, run.record, {}) for run in sweep.unfinished]
    settings = [record.settings for *_, record, _ in runs if record]
    keys = sorted({key for each in settings for key in each})
    varying = [key for key in keys if len({repr(each.get(key)) for each in settings}) > 1]
    rows = []
    for name, status, reason, label, record, metrics in runs:
        row: dict[str, Any] = {"run": name, "status": status, "setting": label}
        if record:
            row |= record.axes.model_dump()
            values = {key: record.settings.get(key) for key in varying}
            row |= {key: str(value) if isinstance(value, list | dict) else value for key, value in values.items()}
            row |= {"data_fingerprint": record.data, "code_fingerprint": record.code}
        rows.append(row | {"error": reason} | metrics)
    return rows


def setting_records(study: Study) -> list[dict[str, Any]]:
    """A row a setting: the comparison, unrounded."""
    rows = []
    for setting in study.settings:
        row = {"study": study.name, "setting": setting.label, **setting.axes.model_dump(exclude={"fold", "seed"})}
        row |= {"runs": len(setting.runs), "metric": study.metric, "val": setting.mean(study.val)}
        row |= {"test": setting.mean(study.test), "test_sd": setting.sd(study.test), "picked": setting is study.best}
        row |= {"verdict": study.verdict(setting), "parameters": setting.parameters}
        if setting.baseline and (gain := setting.difference):
            row |= {"baseline": setting.baseline.label, "pairs": gain.pairs, "difference": gain.mean}
            row |= {"low": gain.low, "high": gain.high}
        rows.append(row)
    return rows
