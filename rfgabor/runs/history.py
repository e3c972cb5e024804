"""What follows from a run's history, a row an epoch."""

import math
from collections.abc import Mapping, Sequence

Row = Mapping[str, float]
LAST = 10  # the Rotaflip paper averages this many epochs


def best_epoch(history: Sequence[Row], monitor: str | None) -> int:
    """Counted from 1. Ties go to the lower validation loss; with no validation part, the last epoch counts."""
    if monitor is None:
        return len(history)
    sign = -1 if monitor.endswith("loss") else 1

    def merit(row: Row) -> tuple[float, float]:
        score = row.get(monitor, math.nan)
        return -math.inf if math.isnan(score) else sign * score, -row.get("val/loss", 0)

    return int(max(history, key=merit)["epoch"])


def is_over(history: Sequence[Row], monitor: str | None, max_epochs: int, patience: int | None) -> bool:
    stalled = bool(history and patience and len(history) - best_epoch(history, monitor) >= patience)
    return stalled or len(history) >= max_epochs


def summary(history: Sequence[Row]) -> dict[str, float]:
    """The means of the last ten epochs' validation scores, and the run's length and speed."""
    last = history[-LAST:]
    keys = [key for key in last[-1] if key.startswith("val/") and all(key in row for row in last)]
    means = {key.replace("val/", "val_last10/", 1): sum(row[key] for row in last) / len(last) for key in keys}
    speeds = sorted(row["images_per_second"] for row in history)
    return means | {
        "epochs": len(history),
        "seconds": sum(row["seconds"] for row in history),
        "images_per_second": speeds[len(speeds) // 2],
    }
