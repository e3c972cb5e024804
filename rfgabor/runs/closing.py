"""The few lines that end a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

HEADLINES = (
    *("accuracy", "auroc", "auprc", "sensitivity", "specificity", "accuracy_8view", "agreement", "accuracy_tta"),
    *("pointing", "dice", "boundary", "density_error", "cv_error", "hex_error"),
)
NOTES = {"test/density_error": "  in percent", "test/cv_error": "  in points", "test/hex_error": "  in points"}


def closing_summary(metrics: Mapping[str, Any], folder: Path) -> str:
    keys = [f"test/{name}" for name in HEADLINES]
    keys += [f"{part}/{name}" for part in ("test_deform", "test_noise") for name in ("accuracy", "auroc")]
    lines = [""]
    if "best_epoch" in metrics:
        chosen = "best on validation" if "val/loss" in metrics else "the last, as there is no validation part"
        lines.append(f"Epoch {metrics['best_epoch']} of {metrics['epochs']} ({chosen}):")
    for key in keys:
        if key in metrics:
            value, low, high = (metrics.get(key + end) for end in ("", "_low", "_high"))
            interval = f"  (95%: {low:.3f} to {high:.3f})" if low is not None and high is not None else ""
            lines.append(f"  {key:<22}{'undefined' if value is None else f'{value:.4f}'}{interval}{NOTES.get(key, '')}")
    if "test/density_error" in metrics:
        lines.append("Accuracy and Dice are against the edge labels thickened to about three pixels.")
    return "\n".join([*lines, f"Results are in {folder}"])
