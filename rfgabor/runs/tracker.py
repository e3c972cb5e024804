"""wandb mirrors what is in the run folder: offline unless asked, with no images or patient ids unless asked."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rfgabor.errors import InputError
from rfgabor.reports.privacy import wandb_settings
from rfgabor.runs.history import Row
from rfgabor.settings import Settings

PLOTS = ("curves", "roc", "calibration")
PICTURES = ("overlays", "heatmaps", "features")  # these show patients' images


class Tracker:
    """With no wandb run, it does nothing."""

    def __init__(self, run: Any = None, figures: Sequence[Path] = ()) -> None:
        self.run, self.figures = run, figures

    def epoch(self, row: Row) -> None:
        if self.run:
            self.run.log(dict(row), step=int(row["epoch"]), commit=True)

    def results(self, metrics: Mapping[str, Any]) -> None:
        if self.run:
            import wandb

            self.run.log({path.stem: wandb.Image(str(path)) for path in self.figures if path.exists()})
            self.run.summary.update(dict(metrics))


@contextmanager
def tracking(settings: Settings, folder: Path, record: Mapping[str, Any], history: Sequence[Row]) -> Iterator[Tracker]:
    """One wandb run a job. A resumed job replays its `history`, since an offline run cannot be continued."""
    own = settings.logger
    if own.mode == "disabled":
        yield Tracker()
        return
    private = wandb_settings(load=True)
    import wandb

    for superseded in folder.glob("wandb/offline-run-*"):
        shutil.rmtree(superseded)
    try:
        run = wandb.init(
            dir=folder,
            project=own.project,
            entity=own.entity,
            mode=own.mode,
            name=folder.name,
            id=record["id"],
            resume="allow" if own.mode == "online" else None,
            group=folder.parent.name if (folder.parent / "sweep.json").exists() else settings.name,
            # `seed` and the rest are flat keys to plot against. The canonical settings hold no paths.
            config={**record["axes"], "settings": record["settings"]},
            settings=private,
        )
    except wandb.Error as error:
        raise InputError(f"wandb could not start: {error} Run `wandb login`, or set logger.mode=offline.") from None
    tracker = Tracker(run, [folder / f"{name}.png" for name in (*PLOTS, *(PICTURES if own.images else ()))])
    exit_code = 1
    try:
        for row in [row for row in history if row["epoch"] >= run.step]:
            tracker.epoch(row)
        yield tracker
        exit_code = 0
    finally:
        run.finish(exit_code=exit_code)
