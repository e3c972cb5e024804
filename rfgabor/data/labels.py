"""From labels as people write them to class indices."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgabor.data.tables import fold, is_blank, name_key
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

MAX_CLASSES = 1000
_NO_FINDING = {"nofinding", "nofindings", "none"}
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_NEGATIONS = ("no", "non", "not", "without", "un")
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W_a-z]+(?![a-z])")  # NonDemented is two
_HEALTHY = {"normal", "normals", "healthy", "control", "controls"}
ZERO, _ONE = (
    {"0", "no", "n", "false", "neg", "negative", "absent"},
    {"1", "yes", "y", "true", "pos", "positive", "present"},
)
# Of two classes, the one with the higher rank is the positive one. Any other name has rank 0.
_RANKS = {
    **dict.fromkeys(_HEALTHY, -4),
    **dict.fromkeys([*ZERO, *_NO_FINDING, "background", "wildtype"], -2),
    **dict.fromkeys(["benign", "low", "lowgrade", "mild", "other", "others", "nevus", "uninfected"], -1),
    **dict.fromkeys([*_ONE, "abnormal", "tumor", "tumour", "cancer", "malignant", "disease", "diseased", "case"], 1),
}


class Labels(NamedTuple):
    classes: list[str]
    values: NDArray[Any]  # as Manifest.labels, but -1 where a sample's one class is missing
    problems: list[str]

    @property
    def known(self) -> NDArray[np.bool_]:
        """Which samples have any label at all."""
        return self.values >= 0 if self.values.ndim == 1 else np.asarray(~np.isnan(self.values).all(axis=1))


def order_classes(names: Iterable[str]) -> list[str]:
    """Numbers in numeric order and words in alphabetical order, except that of two classes the positive comes last."""
    names = list(names)
    if all(_NUMBER.fullmatch(name) for name in names):
        return sorted(names, key=float)
    names.sort(key=lambda name: [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", name.casefold()))])
    if len(names) == 2:
        names = sorted(names, key=lambda name: _rank(name, names))
    return names


def single_labels(names: Sequence[str | None], origins: Sequence[str], classes: Sequence[Any] | None) -> Labels:
    """One class a sample, or None. `classes` fixes the names and their order."""
    ordered, index = _index(Counter(name for name in names if name is not None), classes)
    values = np.array([-1 if name is None else index.get(name, -1) for name in names], np.int64)
    unknown = {
        name: origin for name, origin in reversed(list(zip(names, origins, strict=True))) if name and name not in index
    }
    problems = _not_listed(unknown)
    keys = {_key(name) for name in ordered}
    for name in ordered if classes is None else ():
        parts = re.split("[;,]", name)
        if len(parts) > 1 and (re.fullmatch(r"\[['\"].*\]", name) or any(_key(part) in keys for part in parts)):
            problems.append(
                f"{origins[names.index(name)]}: {name!r} looks like several labels. Join them with |, or list the "
                "classes in data.classes if it is one."
            )
    return Labels(ordered, values, problems)


def joined_labels(cells: Sequence[str], origins: Sequence[str], classes: Sequence[Any] | None) -> Labels:
    """Any number of labels a sample, joined by |."""
    parts = {cell: [part.strip() for part in cell.split("|") if not is_blank(part.strip())] for cell in set(cells)}
    found = {cell: [name for name in names if name_key(name) not in _NO_FINDING] for cell, names in parts.items()}
    ordered, index = _index(Counter(name for cell in cells for name in found[cell]), classes)
    # A table that has words for "nothing found" means something else by an empty cell.
    empty_is_missing = any(found[cell] != parts[cell] for cell in parts)
    if "" in parts and not empty_is_missing:
        log.info("An empty label cell counts as no finding. Write NA where the labels are unknown.")

    values = np.zeros((len(cells), len(ordered)), np.float32)
    unknown: dict[str, str] = {}
    for row, cell in enumerate(cells):
        if not parts[cell] and (cell or empty_is_missing):
            values[row] = np.nan
        for name in found[cell]:
            if name in index:
                values[row, index[name]] = 1
            else:
                unknown.setdefault(name, origins[row])
    return Labels(ordered, values, _not_listed(unknown))


def column_labels(columns: Mapping[str, Sequence[str]], origins: Sequence[str]) -> Labels:
    """A column a label, holding 0, 1 or nothing."""
    values = np.full((len(origins), len(columns)), np.nan, np.float32)
    problems = []
    for label, (name, cells) in enumerate(columns.items()):
        meanings = {cell: 0 if _key(cell) in ZERO else 1 if _key(cell) in _ONE else None for cell in set(cells)}
        for row, cell in enumerate(cells):
            if meanings[cell] is not None:
                values[row, label] = meanings[cell]
            elif not is_blank(cell):
                problems.append(f"{origins[row]}: {name} is {cell!r}. Write 0 or 1, or leave it empty if unknown.")
    if np.isnan(values).any() and not (values == 0).any():
        problems.append("The label columns hold no 0. An empty cell means unknown: write 0 where a finding is absent.")
    return Labels(list(columns), values, problems)


def _key(name: str) -> str:
    """Spellings of one label share a key: Tumor, tumor and "tumor."; 1, 1.0 and 1,00."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", " ".join(fold(name).split()).removesuffix("."))


def _rank(name: str, names: Iterable[str]) -> int:
    if name.endswith(("+", "-")):  # HER2+ and HER2-, or the scores 1+ and 2+
        return -3 if name.endswith("-") else 0
    key, words = name_key(name), [word.casefold() for word in _WORD.findall(name)]
    known = {*map(name_key, names), *(word for word in _RANKS if len(word) > 3)}
    for prefix in _NEGATIONS:
        rest = key.removeprefix(prefix)
        if rest != key and (rest in known or (words[:1] == [prefix] and rest)):
            return 1 if _RANKS.get(rest, 0) < 0 else -3  # what is not benign is the finding
    return _RANKS.get(key, -2 if _HEALTHY.intersection(words) else 0)


def _index(counts: Counter[str], classes: Sequence[Any] | None) -> tuple[list[str], dict[str, int]]:
    """The classes in order, and the index of each spelling that is one of them."""
    if classes is None:
        spellings: dict[str, str] = {}
        for name in sorted(counts, key=lambda name: (-counts[name], name)):
            spellings.setdefault(_key(name), _key(name) if _NUMBER.fullmatch(_key(name)) else name)
        if len(spellings) > MAX_CLASSES:
            raise InputError(
                f"There are {len(spellings)} different labels, such as {next(iter(counts))!r}, and the limit is "
                f"{MAX_CLASSES}. Check that the folders or the label column really are the classes."
            )
        ordered = order_classes(spellings.values())
    else:
        ordered = class_names(classes)
    position = {_key(name): i for i, name in enumerate(ordered)}
    return ordered, {name: position[_key(name)] for name in counts if _key(name) in position}


def class_names(classes: Sequence[Any] | None) -> list[str]:
    """The option `data.classes`, checked."""
    if classes is None:
        return []
    if (
        isinstance(classes, str)
        or not isinstance(classes, Sequence)
        or len({_key(str(c)) for c in classes}) < len(classes)
    ):
        raise InputError(f"data.classes must list each class once, such as [normal,tumor], but is {classes!r}.")
    return [str(name) for name in classes]


def _not_listed(first_seen: Mapping[str, str]) -> list[str]:
    return [f"{origin}: the label {name!r} is not one of data.classes." for name, origin in first_seen.items()]
