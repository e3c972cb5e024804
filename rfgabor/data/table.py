"""`data=table`: a CSV, TSV or Excel file with a row for each image."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rfgabor.data.columns import Columns, read_columns
from rfgabor.data.labels import ZERO, Labels, class_names, column_labels, joined_labels, single_labels
from rfgabor.data.locate import ImageFinder, existing_folder, report_missing
from rfgabor.data.manifest import Background, Manifest
from rfgabor.data.naming import one_spelling, patients_by_pattern, split_named
from rfgabor.data.tables import is_blank
from rfgabor.errors import InputError

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Row:
    origin: str
    cells: dict[str, str]  # by role
    labels: list[str]  # a cell for each label column
    files: dict[str, Path] = field(default_factory=dict)  # by role


def table(
    file: str | None = None,
    root: str | None = None,
    columns: Columns | None = None,
    allow_missing: bool = False,
    patient_pattern: str | None = None,
    classes: Sequence[Any] | None = None,
    multilabel: bool = False,
    sheet: str | None = None,
    mask_kind: Literal["classes", "edges"] = "classes",
    background: Background = None,
) -> Manifest:
    if not file:
        raise InputError("Set data.file to a CSV, TSV or Excel table with the columns image and label (or mask).")
    path = Path(file).expanduser().absolute()
    source, roles = read_columns(path, columns or {}, sheet)
    top = existing_folder(root, "the table's images") if root else path.parent
    problems = list(source.problems)
    listed = [
        _Row(
            source.origin(number),
            {role: cells[indices[0]] for role, indices in roles.items() if role != "label"},
            [cells[i] for i in roles.get("label", [])],
        )
        for number, cells in source.rows
    ]
    listed = [row for row in listed if any(row.cells.values()) or any(row.labels)]
    # Rows under merged cells may differ only in columns that we do not read.
    listed = [next(same) for _, same in groupby(listed, lambda row: (row.cells, row.labels))]
    rows = _with_files(listed, top, path.parent, allow_missing, problems)
    if not rows:
        raise InputError(" ".join([f"{path} has no usable row below its header.", *problems[:3]]))
    _read_patients(rows, top, patient_pattern, problems)
    _read_splits(rows, problems)

    samples = _samples(rows, top, problems)
    names, values = class_names(classes), None
    if "label" in roles:
        # From every listed row, so that absent images do not change what kind of task this is.
        multilabel = multilabel or any("|" in row.labels[0] for row in listed)
        labels = _labels(rows, [source.header[i] for i in roles["label"]], classes, multilabel)
        problems += labels.problems
        samples, values = _label_samples(samples, rows, labels, problems)
        names = labels.classes
        if not samples:
            raise InputError(" ".join([f"{path} has no row with a label.", *problems[:3]]))

    heads = [rows[members[0]] for members in samples.values()]
    splits = [row.cells.get("split", "") for row in heads]
    return Manifest(
        ids=list(samples),
        images=[rows[i].files["image"] for members in samples.values() for i in members],
        classes=names,
        labels=values,
        groups=[row.cells["patient"] for row in heads] if "patient" in heads[0].cells else None,
        splits=splits if any(splits) else None,
        bags=np.array([0, *accumulate(map(len, samples.values()))], np.int64) if "bag" in roles else None,
        masks=[row.files["mask"] for row in heads] if "mask" in roles else None,
        rois=[row.files.get("roi") for row in heads] if "roi" in roles else None,
        mask_kind=mask_kind,
        background=background,
        origins=[row.origin for row in heads],
        problems=problems,
    )


def _with_files(rows: list[_Row], top: Path, home: Path, allow_missing: bool, problems: list[str]) -> list[_Row]:
    """The rows whose files are all there. Masks and regions may also lie by the table, when the images do not."""
    finders = [ImageFinder(folder) for folder in dict.fromkeys([top, home])]
    kept, missing = [], []
    seen: dict[str, str] = {}
    for row in rows:
        for role in ("image", "mask", "roi"):
            name = row.cells.get(role)
            if name is None or (role == "roi" and is_blank(name)):
                continue
            searches = (finder.find(name, role) for finder in finders[: 1 if role == "image" else 2] if name)
            found = next((paths for paths in searches if paths and paths != [row.files.get("image")]), [])
            if len(found) == 1:
                row.files[role] = found[0]
                continue
            if found:
                options = " or ".join(_relative(path, top) for path in found[:3])
                problems.append(f"{row.origin}: {name!r} could be {options}. Write the path out.")
            elif name or role != "image":
                missing.append(f"{row.origin}: {name if role == 'image' else f'the {role} {name}'.strip()}")
            else:
                problems.append(f"{row.origin}: the image cell is empty. Fill it in, or delete the row.")
            break
        else:
            first = seen.setdefault(os.path.normpath(row.files["image"]), row.origin)
            if first == row.origin:
                kept.append(row)
            else:
                problems.append(
                    f"{row.origin}: {row.cells['image']} is also in {first}. Give an image one row, and join several "
                    "labels with |."
                )
    problems += report_missing(missing, sum(bool(row.cells["image"]) for row in rows), top, allow_missing)
    return kept


def _relative(path: Path, top: Path) -> str:
    return os.path.relpath(path, top).replace(os.sep, "/")


def _read_patients(rows: list[_Row], top: Path, pattern: str | None, problems: list[str]) -> None:
    if pattern:
        patients, unmatched = patients_by_pattern(pattern, [_relative(row.files["image"], top) for row in rows])
        problems += unmatched
    elif "patient" in rows[0].cells:
        patients = one_spelling([row.cells["patient"] for row in rows])
        unnamed = (row.origin for row in rows if is_blank(row.cells["patient"]))
        problems += (f"{origin}: the patient is missing. Fill it in, since splits go by patient." for origin in unnamed)
    else:
        return
    for row, patient in zip(rows, patients, strict=True):
        row.cells["patient"] = patient


def _read_splits(rows: list[_Row], problems: list[str]) -> None:
    unknown: dict[str, str] = {}
    for row in rows if "split" in rows[0].cells else ():
        cell = row.cells["split"]
        row.cells["split"] = split_named(cell) or ""
        if not row.cells["split"] and not is_blank(cell):
            unknown.setdefault(cell, row.origin)
    problems += (f"{origin}: the split {cell!r} is not train, val or test." for cell, origin in unknown.items())


def _samples(rows: list[_Row], top: Path, problems: list[str]) -> dict[str, list[int]]:
    """The rows of each sample, by its id: the bag, or the image as the table names it."""
    samples = defaultdict(list)
    for i, row in enumerate(rows):
        name = row.cells.get("bag")
        if name is None:
            name = row.cells["image"].replace("\\", "/").removeprefix("./")
            name = _relative(row.files["image"], top) if os.path.isabs(name) else name  # noqa: PTH117 (quicker)
        elif is_blank(name):
            problems.append(f"{row.origin}: the bag is missing. Fill it in.")
            continue
        samples[name].append(i)
    for name, (first, *others) in samples.items():
        for role in ("patient", "split") if others else ():
            if odd := next((rows[i] for i in others if rows[i].cells.get(role) != rows[first].cells.get(role)), None):
                problems.append(f"{odd.origin}: the bag {name!r} has another {role} in {rows[first].origin}.")
    return samples


def _labels(rows: list[_Row], headers: list[str], classes: Sequence[Any] | None, multilabel: bool) -> Labels:
    origins = [row.origin for row in rows]
    if len(headers) > 1:
        if classes is not None:
            raise InputError("data.classes does not go with several label columns: data.columns.label sets the order.")
        return column_labels({name: [row.labels[i] for row in rows] for i, name in enumerate(headers)}, origins)
    cells = [row.labels[0] for row in rows]
    if multilabel:
        return joined_labels(cells, origins, classes)
    # Beside + or 2+, a dash is a result and not a blank, unless another label says "negative".
    words = {cell.casefold() for cell in cells} - {"-"}
    result = any(each.endswith("+") for each in words) and not any(each.endswith("-") or each in ZERO for each in words)
    signs = {"+": "positive", "-": "negative"} if "-" in cells and (result or "+" in cells) else {}
    return single_labels([signs.get(cell, None if is_blank(cell) else cell) for cell in cells], origins, classes)


def _label_samples(
    samples: dict[str, list[int]], rows: list[_Row], labels: Labels, problems: list[str]
) -> tuple[dict[str, list[int]], Any]:
    """The samples that have a label, and those labels. A bag needs its label on one row only."""
    known = labels.known
    kept, chosen, unlabelled = {}, [], []
    for name, members in samples.items():
        if not (labelled := [i for i in members if known[i]]):
            unlabelled.append(rows[members[0]].origin)
            continue
        first, *others = [i for i in labelled if any(rows[i].labels)] or labelled
        for i in others:
            if labels.values[i].tobytes() != labels.values[first].tobytes():
                problems.append(f"{rows[i].origin}: the bag {name!r} has another label in {rows[first].origin}.")
                break
        kept[name] = members
        chosen.append(first)
    if unlabelled:
        log.warning("Left out %d samples that have no label. The first is in %s.", len(unlabelled), unlabelled[0])
    return kept, labels.values[chosen]
