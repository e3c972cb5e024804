"""ChestX-ray14 (Wang et al. 2017, NIH Clinical Center), in the official layout or Kaggle's."""

from pathlib import Path

from rfgabor.data.images import find_images
from rfgabor.data.labels import joined_labels
from rfgabor.data.locate import existing_folder, find_named, report_missing
from rfgabor.data.manifest import Box, Manifest
from rfgabor.data.tables import is_blank, name_key, read_table
from rfgabor.errors import InputError

# In the order of the dataset's paper.
FINDINGS = (
    *("Atelectasis", "Cardiomegaly", "Effusion", "Infiltration", "Mass", "Nodule", "Pneumonia", "Pneumothorax"),
    *("Consolidation", "Edema", "Emphysema", "Fibrosis", "Pleural_Thickening", "Hernia"),
)
_BOX_FRAME = 1024  # boxes are in pixels of the published images, whatever size the user's copies have


def chestxray14(root: str | None = None, file: str | None = None, allow_missing: bool = False) -> Manifest:
    """The official test list is the test part. There is no official validation list, so that is drawn by patient."""
    top = existing_folder(root, "Data_Entry_2017.csv, test_list.txt and the images of ChestX-ray14")
    path = (
        Path(file).expanduser() if file else find_named(top, r"Data_Entry_2017_v2020\.csv", r"Data_Entry_2017.*\.csv")
    )
    test_list = find_named(top, r"test_list(_NIH)?\.txt")
    if path is None or test_list is None:
        absent = "Data_Entry_2017.csv" if path is None else "test_list.txt"
        raise InputError(f"data.root: {top} holds no {absent}. It comes with the images: put it there.")
    table = read_table(path, ["imageindex", "findinglabels", "patientid"])
    image, findings, patient = map(table.column, ("Image Index", "Finding Labels", "Patient ID"))
    tested = _listed(test_list)
    files = {_stem(found.name): found for found in reversed(find_images(top))}

    rows: dict[str, tuple[str, list[str]]] = {}
    problems, missing = list(table.problems), []
    for number, cells in table.rows:
        origin, stem = table.origin(number), _stem(cells[image])
        if stem not in files:
            missing.append(f"{origin}: {cells[image]}")
        elif stem in rows:
            problems.append(f"{origin}: {cells[image]} is also in {rows[stem][0]}. Delete one of the rows.")
        elif is_blank(cells[patient]) or is_blank(cells[findings]):
            problems.append(f"{origin}: Patient ID or Finding Labels is empty. Restore the published table.")
        else:
            rows[stem] = origin, cells
    problems += report_missing(missing, len(table.rows), top, allow_missing)

    origins = [origin for origin, _ in rows.values()]
    labels = joined_labels([cells[findings] for _, cells in rows.values()], origins, FINDINGS)
    boxes = _boxes(top, {stem: sample for sample, stem in enumerate(rows)}, problems)
    return Manifest(
        ids=[cells[image] for _, cells in rows.values()],
        images=[files[stem] for stem in rows],
        classes=labels.classes,
        labels=labels.values,
        groups=[cells[patient] for _, cells in rows.values()],
        splits=["test" if stem in tested else "train" for stem in rows],
        boxes=boxes,
        origins=origins,
        problems=problems + labels.problems,
        trusted_splits=True,
    )


def _stem(name: str) -> str:
    """Shrunken copies are often JPEG, while the table says .png."""
    return name.partition(".")[0]


def _listed(path: Path) -> set[str]:
    try:
        names = path.read_text(encoding="utf-8-sig").split()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} ({error}). Restore the published list.") from error
    if not names:
        raise InputError(f"{path} is empty. Restore the published list.")
    return set(map(_stem, names))


def _boxes(top: Path, samples: dict[str, int], problems: list[str]) -> list[Box]:
    if (path := find_named(top, r"BBox_List_2017.*\.csv")) is None:
        return []
    table = read_table(path, ["imageindex", "findinglabel"])
    image, finding = table.column("Image Index"), table.column("Finding Label")
    index = {name_key(name): i for i, name in enumerate(FINDINGS)} | {"infiltrate": FINDINGS.index("Infiltration")}
    problems += table.problems
    boxes = []
    for number, cells in table.rows:
        if (sample := samples.get(_stem(cells[image]))) is not None:
            try:  # by position: the header's "Bbox [x,y,w,h]" is cut up at its commas
                x, y, width, height = (float(cell) / _BOX_FRAME for cell in cells[finding + 1 : finding + 5])
                boxes.append(Box(sample, index[name_key(cells[finding])], x, y, x + width, y + height))
            except (KeyError, ValueError):
                problems.append(f"{table.origin(number)}: expected one of the 14 findings, then x, y, width, height.")
    return boxes
