"""What the names of files and folders say: the split, and the patient."""

import re
from collections.abc import Sequence
from functools import lru_cache

from rfgabor.data.tables import fold, name_key
from rfgabor.errors import InputError

_SPLIT = re.compile(
    "(?:(?P<train>train|training|tr)|(?P<val>val|valid|validation|validate|dev)|(?P<test>test|testing|ts|holdout|heldout))"
    "(?:set|data|split|images)?"
)


@lru_cache(maxsize=4096)
def split_named(name: str) -> str | None:
    """train, val or test, if `name` is one of their usual spellings."""
    match = _SPLIT.fullmatch(name_key(name))
    return match.lastgroup if match else None


def patients_by_pattern(pattern: str, paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """The patient of each relative path, and the problems. We search the file names or, if none fits, the paths."""
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise InputError(f"data.patient_pattern={pattern} is not a regular expression: {error}.") from error
    group = "patient" if "patient" in regex.groupindex else min(regex.groups, 1)
    matches = [regex.search(path.rpartition("/")[2]) for path in paths]
    if not any(matches):
        matches = [regex.search(path) for path in paths]
    patients = [(match and match[group]) or "" for match in matches]
    if paths and not any(patients):
        raise InputError(f"data.patient_pattern={pattern} fits no file. The first is {paths[0]}.")
    problems = [
        f"{path}: data.patient_pattern={pattern} finds no patient in this name."
        for path, patient in zip(paths, patients, strict=True)
        if not patient
    ]
    return one_spelling(patients), problems


def one_spelling(patients: Sequence[str]) -> list[str]:
    """P01 and p01 are one patient. Taking them for two would let that patient into both sides of a split."""
    first: dict[str, str] = {}
    return [first.setdefault(fold(patient), patient) for patient in patients]
