"""Reading the run folders of a sweep, finished or not."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter

from rfgabor.errors import InputError
from rfgabor.reports.paired import Replicate

FORMAT = 1
_METRICS = TypeAdapter(dict[str, Any])


class Axes(BaseModel):
    regularizer: str = "none"
    rate: float | None = None
    conv: str = "conv"
    U: int | None = None
    V: int | None = None
    fold: int | None = None
    seed: int | None = None


class Record(BaseModel):
    """What the report needs of run.json."""

    settings: dict[str, Any]
    axes: Axes
    data: str
    code: str
    grouped_by: str = "patient"
    classes: list[str] = []
    multilabel: bool = False
    counts: dict[str, int] = {}
    monitor: str | None = None


class _Jobs(BaseModel):
    name: str | None = None
    jobs: list[str] = []


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run."""

    folder: Path
    record: Record
    metrics: dict[str, float]  # without what is undefined

    @property
    def replicate(self) -> Replicate:
        return self.record.axes.fold or 0, self.record.axes.seed or 0


@dataclass(frozen=True)
class Unfinished:
    name: str
    status: str  # failed, unreadable, running or stopped, not started
    reason: str = ""
    record: Record | None = None


@dataclass
class Sweep:
    folder: Path
    name: str
    finished: list[Run] = field(default_factory=list)
    unfinished: list[Unfinished] = field(default_factory=list)

    @property
    def group(self) -> str:
        """The wandb group that the runs log to."""
        return self.folder.resolve().name


def read_sweep(folder: Path) -> Sweep:
    """A damaged run costs only itself: it is listed as unreadable."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the runs, such as multirun/NAME.")
    plan = _Jobs()
    if (folder / "sweep.json").is_file():
        try:
            plan = _Jobs.model_validate(_versioned(folder / "sweep.json"))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{folder / 'sweep.json'} is damaged. Delete it, or run the sweep again.") from error
    sweep = Sweep(folder, plan.name or folder.resolve().name)
    started = {path.parent.name for name in ("run.json", "error.txt") for path in folder.glob(f"*/{name}")}
    for name in sorted(started):
        run = _read_run(folder / name)
        if isinstance(run, Run):
            sweep.finished.append(run)
        else:
            sweep.unfinished.append(run)
    sweep.unfinished += [Unfinished(name, "not started") for name in dict.fromkeys(plan.jobs) if name not in started]
    if not sweep.finished and not sweep.unfinished:
        hint = "It is a run itself: give its parent." if (folder / "run.json").exists() else "Give the sweep's folder."
        raise InputError(f"{folder} holds no runs (folders with a run.json). {hint}")
    return sweep


def _versioned(path: Path) -> Any:
    content = json.loads(path.read_bytes())
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{path} has format {version}, and this rfgabor reads up to {FORMAT}. Upgrade rfgabor.")
    return content


def _read_run(folder: Path) -> Run | Unfinished:
    record, path = None, folder / "run.json"
    try:
        if path.exists():
            record = Record.model_validate(_versioned(path))
            if (path := folder / "metrics.json").exists():
                values = _METRICS.validate_json(path.read_bytes()).items()
                metrics = {key: value for key, value in values if isinstance(value, int | float) and np.isfinite(value)}
                return Run(folder, record, metrics)
        if (path := folder / "error.txt").exists():
            summary = path.read_text(encoding="utf-8", errors="replace").strip().partition("\n")[0]
            return Unfinished(folder.name, "failed", summary[:500], record)
    except InputError:
        raise
    except (OSError, ValueError):
        return Unfinished(folder.name, "unreadable", f"{path.name} is damaged or cannot be opened.", record)
    return Unfinished(folder.name, "running or stopped", record=record)
