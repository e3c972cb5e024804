"""INbreast (Moreira et al. 2012): 410 mammograms of 108 patients, as DICOM or as copies that keep the file names."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from rfgabor.data.formats import DICOM_SUFFIXES
from rfgabor.data.images import find_images
from rfgabor.data.locate import existing_folder, find_named, report_missing
from rfgabor.data.manifest import Manifest
from rfgabor.data.tables import read_table
from rfgabor.errors import InputError

# The table's patient column says "removed": only the file name has the patient.
_NAME = re.compile(r"(?P<id>\d+)_(?P<patient>[0-9a-z]+)_MG_[LR]_[A-Z]+(_ANON)?(\.[a-z]+)+", re.IGNORECASE)
_BIRADS = re.compile(r"([1-6]) ?[abc]?(\.0)?", re.IGNORECASE)


def inbreast(root: str | None = None, file: str | None = None, allow_missing: bool = False) -> Manifest:
    """Positive is BI-RADS 4 or above."""
    top = existing_folder(root, "INbreast.csv (or .xls) and AllDICOMs/, which its authors give out on request")
    path = Path(file).expanduser() if file else find_named(top, r"INbreast\.csv", r"INbreast\.xlsx?")
    if path is None:
        raise InputError(f"data.root: {top} holds no INbreast.csv or INbreast.xls. Add one, or set data.file to it.")
    table = read_table(path, ["filename", "birads"])
    id_column, birads_column = table.column("File Name"), table.column("Bi-Rads")

    copies = defaultdict(list)
    for image in find_images(top):
        if match := _NAME.fullmatch(image.name):
            copies[match["id"]].append((image.suffix.lower() not in DICOM_SUFFIXES, image, match["patient"].lower()))
    if not copies:
        raise InputError(
            f"data.root: {top} holds no image named like 20586908_6c613a14b80a8591_MG_R_CC_ANON.dcm. Copies must keep "
            "these names, since only they say who the patient is."
        )

    ids: list[str] = []
    origins: list[str] = []
    images, patients, labels = [], [], []
    problems, missing = list(table.problems), []
    rows = [(table.origin(n), cells[id_column].removesuffix(".0"), cells[birads_column]) for n, cells in table.rows]
    rows = [row for row in rows if row[1]]  # the spreadsheet ends in a row of totals, which has no file name
    for origin, name, birads in rows:
        if not (grade := _BIRADS.fullmatch(birads)):
            problems.append(f"{origin}: Bi-Rads is {birads!r}, but must be 1 to 6, or 4a, 4b or 4c.")
        elif name in ids:
            problems.append(f"{origin}: {name} is also in {origins[ids.index(name)]}. Delete one of the rows.")
        elif name not in copies:
            missing.append(f"{origin}: {name}")
        else:
            _, image, patient = min(copies[name])  # the DICOM, where there is also a copy
            ids.append(name)
            images.append(image)
            patients.append(patient)
            labels.append(int(grade[1]) >= 4)
            origins.append(origin)
    problems += report_missing(missing, len(rows), top, allow_missing)
    classes = ["benign", "malignant"]
    return Manifest(ids, images, classes, np.array(labels, np.int64), patients, origins=origins, problems=problems)
