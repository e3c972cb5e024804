"""From a folder of runs to an answer, its tables and its page."""

import base64
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from rich.console import Console

from rfgabor.errors import InputError
from rfgabor.files import write_records, write_text
from rfgabor.reports import formats, wording
from rfgabor.reports.answer import Answer, answer
from rfgabor.reports.folders import Run, Sweep, read_sweep
from rfgabor.reports.published import NOTES
from rfgabor.reports.study import Study, make_studies
from rfgabor.reports.sweep_figures import Chart, study_charts
from rfgabor.reports.tables import Table, run_records, setting_records, study_tables

_MOST_CHARTED = 8  # studies, the largest first
_MOST_PRINTED = 10  # failures


@dataclass(frozen=True)
class Section:
    study: Study
    answer: Answer
    tables: list[Table]  # the comparison first
    charts: list[Chart]

    @property
    def bars(self) -> list[dict[str, float] | None]:
        """Each difference, its interval and zero, in percent of a common axis. Outlying intervals run off it."""
        gains = [each.difference if each.difference and each.difference.pairs else None for each in self.study.settings]
        known = [each for each in gains if each]
        widths = [each.half_width for each in known if not each.why_not]
        margin = 1.3 * float(np.median(widths)) if widths else 0
        means = [each.mean for each in known]
        low, high = min([0, *(each - margin for each in means)]), max([0, *(each + margin for each in means)])

        def place(value: float) -> float:
            return round(float(np.clip(4 + 92 * (value - low) / (high - low or 1), 0, 100)), 1)

        return [
            {"zero": place(0), "mean": place(each.mean), "low": place(each.low), "high": place(each.high)}
            if each
            else None
            for each in gains
        ]


@dataclass(frozen=True)
class Report:
    sweep: Sweep
    sections: list[Section]

    @property
    def page(self) -> Path:
        return self.sweep.folder / "report.html"

    @property
    def progress(self) -> str:
        done, rest = len(self.sweep.finished), Counter(run.status for run in self.sweep.unfinished)
        parts = [f"{done:,} of {wording.count(done + rest.total(), 'run')} finished"]
        return ", ".join(parts + [f"{amount:,} {status}" for status, amount in rest.items()])

    @property
    def cautions(self) -> list[str]:
        found = []
        if self.sweep.unfinished and self.sections:
            found.append("The sweep is incomplete, so the answer may change.")
        if len(self.sections) > 1:
            found.append(
                f"The runs differ in data, splits or code. They form {len(self.sections)} groups, "
                "which are never pooled or paired with each other."
            )
        return found

    def show(self, console: Console | None = None) -> None:
        """Print each comparison, then its answer, so that the answer is what stays on the screen."""
        console = console or Console(width=None if sys.stdout.isatty() else 200)  # a log file has no edge

        def say(text: str, style: str = "") -> None:
            console.print(
                formats.one_line(text), style=style, markup=False, highlight=False, emoji=False, soft_wrap=True
            )

        say(f"{self.sweep.name}: {self.progress}", "bold")
        troubled = [run for run in self.sweep.unfinished if run.reason]
        for run in troubled[:_MOST_PRINTED]:
            say(f"{run.name} ({run.status}): {run.reason}", "red")
        for caution in self.cautions:
            say(caution, "yellow")
        for section in self.sections:
            picked = " (* best on validation)" if section.tables[0].best is not None else ""
            console.line()
            say(f"{section.study.name}: {wording.heading(section.study.test)}{picked}")
            console.print(formats.terminal(section.tables[0], console.width))
            console.line()
            for note in section.study.notes:
                say(note, "yellow")
            say(section.answer.headline, "bold")
            for detail in section.answer.details:
                say(detail)
        say(f"Report: {self.page}")


def write_report(sweep_dir: Path, metric: str | None = None) -> Report:
    """Write report.html, results.csv, summary.csv, tables.md, tables.tex and, for folds, pooled/ into `sweep_dir`."""
    sweep = read_sweep(Path(sweep_dir))
    try:
        studies = make_studies(sweep, metric)
        sections = [
            Section(study, answer(study), study_tables(study), study_charts(study) if index < _MOST_CHARTED else [])
            for index, study in enumerate(studies)
        ]
        report = Report(sweep, sections)
        _write(report)
    except OSError as error:
        raise InputError(f"Cannot write the report into {sweep.folder}: {error.strerror}.") from error
    return report


def _write(report: Report) -> None:
    folder, studies = report.sweep.folder, [section.study for section in report.sections]
    write_records(folder / "results.csv", run_records(report.sweep, studies))
    write_records(folder / "summary.csv", [row for study in studies for row in setting_records(study)])
    pooled = [
        {"study": study.name, "setting": setting.label, "seed": seed, "file": setting.pooled_name(seed)} | scores
        for study in studies
        for setting in study.settings
        for seed, scores in setting.pooled.items()
    ]
    if pooled:
        write_records(folder / "pooled.csv", pooled)
    text = formats.markdown_text
    markdown = [f"# {text(report.sweep.name)}\n", " ".join([f"{report.progress}.", *report.cautions]) + "\n"]
    latex = ["% Needs \\usepackage{booktabs}\n"]
    for section in report.sections:
        words = [*section.answer.details, *section.study.notes]
        markdown += [
            f"## {text(section.study.name)}\n",
            f"**{text(section.answer.headline)}** {text(' '.join(words))}\n",
        ]
        markdown += map(formats.markdown, section.tables)
        latex += [formats.latex(table, section.study.name) for table in section.tables]
    write_text(folder / "tables.md", "\n".join(markdown))
    write_text(folder / "tables.tex", "\n".join(latex))
    write_text(report.page, _page(report))


def _links(run: Run) -> dict[str, str]:
    """A run's figures may show patients, so the page links to them and never holds them."""
    return {path.stem: "./" + quote(f"{run.folder.name}/{path.name}") for path in sorted(run.folder.glob("*.png"))}


def _page(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("rfgabor.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.get_template("report.html.jinja")
    return template.render(report=report, links=_links, wording=wording, notes=NOTES, nan=np.nan)
