"""A look at a dataset that passed its checks: counts, and a contact sheet."""

from pathlib import Path

import numpy as np

from rfgabor.data.dataset import Dataset
from rfgabor.data.geometry import Window, nearest, place, resample
from rfgabor.data.manifest import SPLITS, UNLABELLED
from rfgabor.files import atomic

CELL, ACROSS, ROWS = 128, 8, 24  # of the contact sheet


def describe(dataset: Dataset) -> str:
    """A line on the images, then counts by class and split. With masks, a class's count is its share of pixels."""
    parts = {name: rows for name in SPLITS if len(rows := dataset.rows(name))}
    table = [["", *parts], ["samples", *(f"{len(rows):,}" for rows in parts.values())]]
    if dataset.grouped_by == "patient":
        table.append(["patients", *(f"{len(np.unique(dataset.groups[rows])):,}" for rows in parts.values())])
    if dataset.bags is not None:
        table.append(["images", *(f"{np.diff(dataset.bags)[rows].sum():,}" for rows in parts.values())])
    names, columns = list(dataset.classes), []
    if dataset.labels is None:
        names.append("unlabelled")
        for rows in parts.values():
            area = np.sum([np.bincount(mask.ravel(), minlength=256) for mask in dataset.masks_of(rows)], axis=0)
            columns.append([f"{share:.1%}" for share in (area / np.sum(area))[[*range(len(names) - 1), UNLABELLED]]])
    else:
        for labels in (dataset.labels[rows] for rows in parts.values()):
            counts = np.bincount(labels, minlength=len(names)) if labels.ndim == 1 else (labels == 1).sum(axis=0)
            columns.append([f"{count:,}" for count in counts])
    table += [[f"  {name}", *cells] for name, *cells in zip(names, *columns, strict=True)]
    width = max(len(row[0]) for row in table)
    how = dataset.preprocess
    size = "{}×{}".format(*how.size) if how.size else "at their own sizes"
    kind = f"{'grey' if how.channels == 1 else 'colour'}, {8 * dataset.pixels.dtype.itemsize}-bit"
    head = f"Images {size}, {kind}, {dataset.pixels.nbytes / 1e6:,.1f} MB; grouped by {dataset.grouped_by}"
    head += f"; {dataset.about_classes}"
    return "\n".join([head, *(row[0].ljust(width) + "".join(cell.rjust(10) for cell in row[1:]) for row in table)])


def contact_sheet(dataset: Dataset, path: Path) -> None:
    """Images as the model gets them: a row a class, with boxes; or a row a split, with masks in colour."""
    from matplotlib import colormaps
    from PIL import Image, ImageDraw

    labels, used = dataset.labels, dataset.splits != ""
    if labels is None:
        sets = [(name, dataset.rows(name)) for name in SPLITS]
    else:
        sets = [
            (name, np.flatnonzero(used & (labels == index if labels.ndim == 1 else labels[:, index] == 1)))
            for index, name in enumerate(dataset.classes)
        ]
    sets = [(name, rows) for name, rows in sets if len(rows)][:ROWS]
    sheet = Image.new("RGB", (ACROSS * (CELL + 4), len(sets) * (CELL + 32)), "white")
    pen, tints = ImageDraw.Draw(sheet), 255 * colormaps["Set1"](np.arange(256) % 8)[:, :3]
    for line, (name, rows) in enumerate(sets):
        top = line * (CELL + 32) + 16
        pen.text((2, top - 13), name, "black")
        for column, row in enumerate(np.random.default_rng(0).permutation(rows)[:ACROSS]):
            left, pixels = column * (CELL + 4) + 2, dataset.image(row)
            window = place(Window(), pixels.shape[:2], (CELL, CELL), "pad")
            cell = resample(pixels, window, (CELL, CELL)) * np.full(3, 255 / np.iinfo(pixels.dtype).max)
            if labels is None:
                mask = nearest(next(dataset.masks_of([row])), window, (CELL, CELL), UNLABELLED)
                tint = np.where((mask == UNLABELLED)[..., None], 0, tints[mask - 1])
                cell = np.where((mask > 0)[..., None], 0.4 * cell + 0.6 * tint, cell)
            sheet.paste(Image.fromarray(cell.round().astype(np.uint8)), (left, top))
            for box in (box for box in dataset.boxes if box.sample == row):
                corners = window.to_packed(box.left, box.top), window.to_packed(box.right, box.bottom)
                pen.rectangle([(left + CELL * x, top + CELL * y) for x, y in corners], outline="yellow")
            pen.text((left, top + CELL), str(dataset.ids[row])[-22:], "grey")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as scratch:
        sheet.save(scratch)
