import json
import re
from html.parser import HTMLParser
from itertools import product

import pandas as pd
import pytest

from benchmarks.report_runs import regularized, write_run
from rfgabor.errors import InputError
from rfgabor.reports.sweep import write_report

TEXT = r"=<script>[red]$\x{|_&%"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A half-finished sweep over rate, U and folds, with awkward text wherever a user can put some."""
    folder = tmp_path_factory.mktemp("sweep")
    methods = [regularized("rotaflip", rate) for rate in (0, 0.1, 0.2)]
    methods += [{"conv.name": "dgconv", "conv.orientations": u, "conv.scales": 4} for u in (2, 4)]
    methods += [{"augment.name": TEXT}]
    for (index, changes), fold in product(enumerate(methods), range(2)):
        changes = changes | {"data.fold": fold}
        run = write_run(folder, changes, classes=["a", "b", TEXT], metrics={"parameters": 1000 + index})
    (run / "overlays.png").write_bytes(b"a patient")
    failed, stopped, damaged = (write_run(folder, {"seed": seed}, classes=["a", "b", TEXT]) for seed in (1, 2, 3))
    (failed / "metrics.json").unlink()
    (failed / "error.txt").write_text(f"{TEXT}\x1b[2J\nTraceback")
    (stopped / "metrics.json").unlink()
    (damaged / "metrics.json").write_text("{")
    (folder / "sweep.json").write_text(json.dumps({"format": 1, "name": TEXT, "jobs": [run.name, "later"]}))
    return write_report(folder)


def read(report, name):
    return (report.sweep.folder / name).read_text(encoding="utf-8")


def test_every_job_is_accounted_for(report):
    rows = pd.read_csv(report.sweep.folder / "results.csv")
    counts = {"finished": 12, "failed": 1, "unreadable": 1, "running or stopped": 1, "not started": 1}
    assert rows["status"].value_counts().to_dict() == counts
    assert report.progress.startswith("12 of 16 runs finished")
    for row in rows[rows["status"] == "finished"].to_dict("records"):
        assert row["test/auroc"] == pytest.approx(json.loads(read(report, row["run"] + "/metrics.json"))["test/auroc"])
    summary = pd.read_csv(report.sweep.folder / "summary.csv", index_col="setting")
    assert summary["test"].to_dict() == pytest.approx(rows.groupby("setting")["test/auroc"].mean().to_dict())
    assert all(
        (report.sweep.folder / name).exists() for name in pd.read_csv(report.sweep.folder / "pooled.csv")["file"]
    )


def test_the_page_is_self_contained_and_only_links_to_patients_images(report):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := read(report, "report.html"))
    (section,) = report.sections
    assert [chart.key for chart in section.charts] == ["rates", "uv_0", "sizes", "curves"]
    assert [table.key for table in section.tables] == ["comparison", "rates", "classes", "pooled", "scores", "cost"]
    assert [each["src"][:15] for _, each in tags if "src" in each] == ["data:image/png;"] * 4
    assert not {"script", "link"} & {tag for tag, _ in tags}
    links = [each["href"] for _, each in tags if each.get("href", "#")[0] != "#"]
    assert any(link.endswith("overlays.png") for link in links)
    assert all((report.sweep.folder / link).exists() for link in links)
    assert "patient-0" not in page


def test_users_text_stays_text(report, capsys):
    assert "=&lt;script&gt;" in read(report, "report.html")
    assert f"'{TEXT}" in read(report, "results.csv")
    assert r"=\<script\>\[red\]\$\\x{\|\_\&%" in read(report, "tables.md")
    assert r"{[}red]\$\textbackslash{}x\{\textbar{}\_\&\%" in read(report, "tables.tex")
    report.show()
    shown = capsys.readouterr().out
    assert f"augment={TEXT}" in shown
    assert "\x1b[2J" not in shown


def test_latex_rows_have_as_many_cells_as_their_table(report):
    tables = re.findall(r"\\begin\{tabular\}\{(\w+)\}(.*?)\\end\{tabular\}", read(report, "tables.tex"), re.DOTALL)
    assert len(tables) == 6
    for columns, body in tables:
        assert {row.count(" & ") + 1 for row in body.splitlines() if row.endswith(r"\\")} == {len(columns)}


def test_a_sweep_that_has_not_begun_has_a_report(tmp_path):
    (tmp_path / "sweep.json").write_text('{"format": 1, "jobs": ["a"]}')
    assert "No run has finished" in write_report(tmp_path).page.read_text(encoding="utf-8")


def test_runs_with_no_scores_history_or_predictions_have_a_report(tmp_path):
    for rate in (0, 0.1):
        run = write_run(tmp_path, regularized("dropout", rate))
        (run / "metrics.json").write_text("{}")
        (run / "history.csv").unlink()
        (run / "predictions.csv").unlink()
    assert "no verdict" in write_report(tmp_path).sections[0].answer.headline


@pytest.mark.parametrize("name", ["sweep.json", "run/run.json"])
def test_a_newer_format_is_refused(tmp_path, name):
    (tmp_path / "run").mkdir()
    (tmp_path / name).write_text('{"format": 2}')
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        write_report(tmp_path)
