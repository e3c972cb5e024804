"""How scores are named and printed."""

import numpy as np

_NAMES = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "dice": "Dice",
    "boundary": "boundary score",
    "accuracy_8view": "eight-view accuracy",
    "accuracy_tta": "accuracy, views averaged",
    "auroc_tta": "AUROC, views averaged",
    "pointing": "heat map peaks in the box",
    "density_error": "cell density error",
    "cv_error": "CV error",
    "hex_error": "HEX error",
}
_PARTS = {
    "val": "validation {}",
    "valtest": "{} (validation + test)",
    "val_last10": "validation {} (last 10 epochs)",
    "test_deform": "test {} (deformed)",
    "test_noise": "test {} (noise)",
}
NOTHING = "–"


def lower_is_better(key: str) -> bool:
    """Losses and errors. They keep their own units, and every other score is a share, shown in percent."""
    name = key.split("/")[1]
    return name == "loss" or name.endswith("_error")


def interval(low: float, high: float, key: str) -> str:
    """Of a difference. Two shares cannot differ by more than the whole."""
    if not lower_is_better(key):
        low, high = max(low, -1), min(high, 1)
    return f"{number(low, key, '+')} to {number(high, key, '+')}"


def scale(key: str) -> int:
    return 1 if lower_is_better(key) else 100


def title(key: str) -> str:
    """`test/auroc/Edema` reads "test AUROC of Edema"."""
    part, name, *rest = key.split("/", 2)
    name = " of ".join([_NAMES.get(name, name), *rest])
    return _PARTS[part].format(name) if part in _PARTS else f"{part} {name}"


def heading(key: str) -> str:
    return capital(title(key)) + ("" if lower_is_better(key) else ", %")


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def number(value: float, key: str, sign: str = "") -> str:
    if np.isnan(value):
        return NOTHING
    return f"{value * scale(key):{sign}.{3 if lower_is_better(key) else 2}f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def duration(seconds: float) -> str:
    if np.isnan(seconds):
        return NOTHING
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
