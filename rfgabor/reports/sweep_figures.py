"""A study's figures. They show scores only, never a patient's image."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from rfgabor.reports.series import by_rate, by_uv
from rfgabor.reports.settings import CONVS, Setting
from rfgabor.reports.study import Study
from rfgabor.reports.style import COLOURS, legend, styled
from rfgabor.reports.wording import heading, lower_is_better, number, scale

_WIDTH = 11
_MOST_LINES = 24
_MOST_GRIDS = 6
_MOST_HISTORIES = 10  # a setting


@dataclass(frozen=True)
class Chart:
    key: str
    title: str
    caption: str
    png: bytes


def study_charts(study: Study) -> list[Chart]:
    return [chart for draw in (_rates, _grids, _sizes, _curves) for chart in draw(study)]


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160)
    return buffer.getvalue()


def _panels(figure: Figure, keys: Sequence[str], xlabel: str) -> list[Axes]:
    return [figure.add_subplot(1, len(keys), at, title=_broken(key), xlabel=xlabel) for at, key in enumerate(keys, 1)]


def _broken(key: str) -> str:
    return heading(key).replace(" (last", "\n(last")


def _legend(panels: Sequence[Axes], names: Sequence[str]) -> None:
    names = [name if len(name) <= 44 else name[:43] + "…" for name in names]
    legend(panels[-1], names, loc="upper left", bbox_to_anchor=(1.02, 1))


def _dots(axes: Axes, x: float, setting: Setting, key: str, colour: str) -> None:
    scores = np.array(list(setting.scores(key).values())) * scale(key)
    axes.scatter(np.full(len(scores), x), scores, s=9, color=colour, alpha=0.35, linewidths=0)


def _rates(study: Study) -> Iterator[Chart]:
    lines = dict(islice(by_rate(study).items(), _MOST_LINES))
    paper = ("val_last10/accuracy_8view", "val_last10/agreement", "test/accuracy" if study.metric == "dice" else "")
    keys = [key for key in (study.test, *paper) if study.has(key)]
    if not lines or not keys:
        return
    with styled(_WIDTH, 3.6) as figure:
        panels = _panels(figure, keys, "rate, %")
        for axes, key in zip(panels, keys, strict=True):
            for line in lines.values():
                means = [setting.mean(key) * scale(key) for setting in line.values()]
                (drawn,) = axes.plot(100 * np.array(list(line)), means, marker="o", markersize=4)
                for rate, setting in line.items():
                    _dots(axes, 100 * rate, setting, key, str(drawn.get_color()))
        _legend(panels, list(lines))
        yield Chart("rates", "Score against rate", "Lines are means, and faint dots are single runs.", _png(figure))


def _grids(study: Study) -> Iterator[Chart]:
    grids = dict(islice(by_uv(study).items(), _MOST_GRIDS))
    keys = [key for key in (study.val, study.test) if study.has(key)]
    for index, (name, grid) in enumerate(grids.items() if keys else ()):
        us, vs = sorted({u for u, _ in grid}), sorted({v or 0 for _, v in grid})
        with styled(_WIDTH, 1.1 + 0.42 * min(len(us), 16)) as figure:
            for axes, key in zip(_panels(figure, keys, "V (scales)"), keys, strict=True):
                means = np.full((len(us), len(vs)), np.nan)
                for (u, v), setting in grid.items():
                    means[us.index(u), vs.index(v or 0)] = setting.mean(key)
                image = axes.imshow(means, cmap="GnBu_r" if lower_is_better(key) else "GnBu", aspect="auto")
                for row, column in np.argwhere(~np.isnan(means)):
                    dark = np.mean(image.to_rgba(means[row, column : column + 1])[0][:3]) < 0.55
                    text = number(means[row, column], key)
                    axes.text(column, row, text, ha="center", va="center", color="white" if dark else "black")
                axes.set_xticks(range(len(vs)), [str(v or "none") for v in vs])
                axes.set_yticks(range(len(us)), list(map(str, us)))
                axes.set_ylabel("U (orientations)")
                axes.grid(False)
            caption = "Means over runs; darker is better. Colours stretch over each panel's range, however small."
            yield Chart(f"uv_{index}", f"U × V: {name}", caption, _png(figure))


def _sizes(study: Study) -> Iterator[Chart]:
    kinds = defaultdict(list)
    for setting in study.settings:
        if setting.parameters > 0:
            kinds[CONVS.get(setting.axes.conv, setting.axes.conv)].append(setting)
    robust = ("test_deform/auroc", "test_noise/accuracy")
    keys = [key for key in (study.test, *robust) if study.has(key)]
    if not keys or len({setting.parameters for each in kinds.values() for setting in each}) < 2:
        return
    with styled(_WIDTH, 3.6) as figure:
        panels = _panels(figure, keys, "parameters")
        for axes, key in zip(panels, keys, strict=True):
            for settings, colour, marker in zip(kinds.values(), cycle(COLOURS), cycle("osD^"), strict=False):
                means = [setting.mean(key) * scale(key) for setting in settings]
                axes.plot([each.parameters for each in settings], means, marker=marker, linestyle="", color=colour)
                for setting in settings:
                    _dots(axes, setting.parameters, setting, key, colour)
            low, high = axes.dataLim.intervalx
            if high > 10 * low > 0:
                axes.set_xscale("log")
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_major_formatter(EngFormatter(sep="", useMathText=False))
            axes.xaxis.set_minor_formatter(NullFormatter())
        _legend(panels, list(kinds))
        caption = "Markers are the settings' means, and faint dots are single runs."
        yield Chart("sizes", "Score against size", caption, _png(figure))


def _history(setting: Setting) -> pd.DataFrame:
    """The mean over runs, for as long as all of them lasted."""
    histories = []
    for run in islice(setting.runs.values(), _MOST_HISTORIES):
        try:
            histories.append(pd.read_csv(run.folder / "history.csv", dtype=float).set_index("epoch"))
        except (OSError, ValueError, KeyError):
            continue
    if not histories:
        return pd.DataFrame()
    return pd.concat(histories).groupby("epoch").mean().iloc[: min(map(len, histories))]


def _worth_drawing(study: Study) -> list[Setting]:
    """All settings if they are few. Else the pick and its baseline, the baselines, and the best of each line."""
    if len(study.settings) <= len(COLOURS):
        return study.settings
    chosen = [study.best, study.best.baseline] if study.best else []
    chosen += [each.baseline for each in study.settings]
    sign = -1 if lower_is_better(study.val) else 1
    for line in by_rate(study).values():
        regularized = [setting for rate, setting in line.items() if rate]
        chosen.append(max(regularized, key=lambda each: np.nan_to_num(sign * each.mean(study.val), nan=-np.inf)))
    if len(set(chosen)) < 4:
        chosen += study.settings[:: len(study.settings) // 4]
    kept = [each for each in dict.fromkeys(chosen) if each][: len(COLOURS)]
    return sorted(kept, key=study.settings.index)


def _curves(study: Study) -> Iterator[Chart]:
    histories = {setting.label: _history(setting) for setting in _worth_drawing(study)}
    known = {key for history in histories.values() for key in history.dropna(axis=1, how="all")}
    train = next((key for key in ("train/accuracy", "train/loss") if key in known), "")
    held_out = study.val if study.val in known else "val/accuracy"
    keys = [key for key in dict.fromkeys((train, held_out, "val/loss", "train/loss")) if key in known][:3]
    if not keys:
        return
    with styled(_WIDTH, 3.4) as figure:
        panels = _panels(figure, keys, "epoch")
        for axes, key in zip(panels, keys, strict=True):
            for history in histories.values():
                values = history.get(key, pd.Series(dtype=float)).dropna() * scale(key)
                axes.plot(values.index, values, linewidth=1.2, marker="o" if len(values) < 12 else "", markersize=3)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        _legend(panels, list(histories))
        caption = f"Means over runs, for {len(histories)} of the {len(study.settings)} settings."
        yield Chart("curves", "Learning curves", caption, _png(figure))
