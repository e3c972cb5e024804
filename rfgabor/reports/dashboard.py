"""The sweep on wandb: the report as one more run, the upload of offline runs, and a ready workspace.

Only scores and figures of scores are logged: no patient id, image or error text.
"""

import io
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal

from PIL import Image

from rfgabor.errors import InputError
from rfgabor.reports.privacy import wandb_settings
from rfgabor.reports.series import by_rate, by_uv
from rfgabor.reports.sweep import Report
from rfgabor.reports.tables import setting_records

_SYNCED_AT_ONCE = 200  # paths: well within the longest command line


def destination(report: Report) -> tuple[str, str | None]:
    """The project and entity that the runs logged to."""
    import yaml

    for run in report.sweep.finished:
        try:
            logger = yaml.safe_load((run.folder / "config.yaml").read_bytes())["logger"]
            return str(logger["project"]), logger.get("entity")
        except (OSError, yaml.YAMLError, KeyError, TypeError):
            continue
    return "rfgabor", None


def log_report(
    report: Report,
    project: str,
    group: str,
    mode: Literal["offline", "online", "disabled"] = "offline",
    entity: str | None = None,
) -> None:
    """Log the report's tables and figures as a run of the sweep's group, kept in the sweep's wandb/ folder."""
    settings = wandb_settings(load=False)
    import wandb

    content: dict[str, Any] = {}
    with wandb.init(
        project=project,
        entity=entity,
        group=group,
        name=f"{group} report",
        job_type="report",
        mode=mode,
        dir=report.sweep.folder,
        settings=settings,
    ) as run:
        for index, section in enumerate(report.sections):
            prefix = f"report_{index}" if index else "report"
            for table in section.tables:
                content[f"{prefix}/{table.key}_table"] = wandb.Table(columns=[*table.header], data=table.rows)
            for chart in section.charts:
                content[f"{prefix}/{chart.key}"] = wandb.Image(Image.open(io.BytesIO(chart.png)), caption=chart.title)
            records = setting_records(section.study)
            columns: list[Any] = list(dict.fromkeys(key for each in records for key in each))
            rows = [[None if (value := each.get(key)) != value else value for key in columns] for each in records]
            content[f"{prefix}/settings"] = wandb.Table(columns=columns, data=rows)
            run.summary[f"{prefix}/answer"] = " ".join([section.answer.headline, *section.answer.details])
        run.log(content)


def unsynced(report: Report) -> list[Path]:
    """Offline runs that wandb has not marked as uploaded.

    A job that may still be running waits, or half of it would be marked as done. Of the reports, only the newest goes.
    """
    sweep = report.sweep
    ended = [run.folder for run in sweep.finished]
    ended += [sweep.folder / run.name for run in sweep.unfinished if run.status == "failed"]
    logs = [log for folder in ended for log in sorted(folder.glob("wandb/offline-run-*/*.wandb"))]
    logs += sorted(sweep.folder.glob("wandb/offline-run-*/*.wandb"))[-1:]
    return [log.parent.absolute() for log in logs if not log.with_suffix(".wandb.synced").exists()]


def sync(report: Report) -> int:
    """Upload the offline runs through `wandb sync`, and return how many went."""
    folders = unsynced(report)
    for start in range(0, len(folders), _SYNCED_AT_ONCE):
        batch = folders[start : start + _SYNCED_AT_ONCE]
        environment = os.environ | {"WANDB_MODE": "online", "WANDB_DIR": str(report.sweep.folder.absolute())}
        subprocess.run([sys.executable, "-m", "wandb", "sync", *map(str, batch)], env=environment, check=False)
        # Its exit status is no guide: it is 0 when nobody is logged in. The marks that it leaves are.
        if set(batch) & set(left := unsynced(report)):
            raise InputError(
                f"{len(left)} of {len(folders)} runs were not uploaded. Run `wandb login`, check the network, "
                "and repeat the command: it goes on where it stopped."
            )
    return len(folders)


def workspace(report: Report, project: str, entity: str) -> Any:
    """A saved view of the sweep's group, built but not yet sent."""
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as views
    except ImportError as error:
        raise InputError("The dashboard needs one more package: pip install wandb-workspaces.") from error
    if not report.sections:
        raise InputError(f"No run in {report.sweep.folder} has finished, so there is nothing to put on a dashboard.")
    study, config = report.sections[0].study, panels.Config
    keys = [key for key in (study.val, study.test) if study.has(key)]
    scores = [panels.SummaryMetric(key) for key in keys]
    axes = [
        axis
        for axis in ("regularizer", "rate", "conv", "U", "V")
        if len({getattr(each.axes, axis) for each in study.settings}) > 1
    ]
    coordinates: list[Any] = [*map(config, axes), *scores]
    columns = [panels.ParallelCoordinatesPlotColumn(each) for each in coordinates]
    sections: dict[str, list[Any]] = {"All settings": [panels.ParallelCoordinatesPlot(columns=columns)]}
    if by_rate(study):
        sections["Rate"] = [panels.ScatterPlot(title=y.name, x=config("rate"), y=y) for y in scores]
    if by_uv(study):
        sections["U and V"] = [panels.ScatterPlot(title=z.name, x=config("V"), y=config("U"), z=z) for z in scores]
    curves = dict.fromkeys(["train/loss", *(["val/loss", study.val] if study.has(study.val) else [])])
    sections["Curves"] = [panels.LinePlot(title=key, x="epoch", y=[key]) for key in curves]
    sections["Report"] = [panels.WeavePanelSummaryTable(table_name="report/comparison_table")]
    sections["Report"] += [panels.MediaBrowser(media_keys=[f"report/{each.key}"]) for each in report.sections[0].charts]
    return views.Workspace(
        entity=entity,
        project=project,
        name=report.sweep.group.encode("ascii", "ignore").decode() or "sweep",  # wandb refuses emoji here
        sections=[views.Section(name=name, panels=each, is_open=True) for name, each in sections.items()],
        # The library parses a filter as Python, and its own quoting breaks on an apostrophe.
        runset_settings=views.RunsetSettings(filters=f"Metric('Group') == {report.sweep.group!r}"),
    )


def save_dashboard(report: Report, project: str, entity: str | None) -> str:
    """Save the workspace to the user's wandb account, and return its address."""
    import wandb

    view = workspace(report, project, entity or "")
    try:
        view.entity = entity or wandb.Api().default_entity
        return str(view.save().url)
    except wandb.Error as error:
        raise InputError(f"wandb did not save the dashboard: {error} Run `wandb login`, then --sync.") from error
