"""`data=folder`: a folder a class, or images beside their masks, either one under train, val and test if wished."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from rfgabor.data.images import relative_images
from rfgabor.data.labels import class_names, single_labels
from rfgabor.data.locate import existing_folder
from rfgabor.data.manifest import Background, Manifest
from rfgabor.data.naming import one_spelling, patients_by_pattern, split_named
from rfgabor.data.pairing import Pairing, pair_files
from rfgabor.data.tables import fold
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

Subfolders = Literal["patients", "bags", "ignore"] | None


class _Place(NamedTuple):
    path: str
    split: str
    label: str
    subfolder: str  # the first folder that is neither split nor class, as a path


def folder(
    root: str | None = None,
    allow_missing: bool = False,
    patient_pattern: str | None = None,
    classes: Sequence[Any] | None = None,
    subfolders: Subfolders = None,
    use_masks: bool = True,
    mask_kind: Literal["classes", "edges"] = "classes",
    background: Background = None,
) -> Manifest:
    top = existing_folder(root, "a folder for each class, or images/ and masks/")
    if not (paths := relative_images(top)):
        raise InputError(f"data.root: {top} holds no PNG, JPEG, TIFF, BMP or DICOM image.")
    pairing = pair_files(paths, allow_missing)
    if pairing and use_masks:
        if pairing.left_out:
            log.warning(
                "Left out %d files without a partner. The first is %s.", len(pairing.left_out), pairing.left_out[0]
            )
        manifest = _with_masks(top, pairing, patient_pattern, subfolders)
        return replace(manifest, classes=class_names(classes), mask_kind=mask_kind, background=background)
    if mask_kind != "classes":
        raise InputError(
            f"data.root: {top} holds no masks that pair with images. Name them images/a.png and masks/a.png, or "
            "a.png and a_mask.png."
        )
    return _with_classes(top, pairing.images if pairing else paths, patient_pattern, subfolders, classes)


def _with_masks(top: Path, pairing: Pairing, pattern: str | None, subfolders: Subfolders) -> Manifest:
    if subfolders == "bags":
        raise InputError(f"data.subfolders=bags needs classes, but {top} holds masks. Set data.use_masks=false.")
    rests = [[name for name in pair.folders if not split_named(name)] for pair in pairing.pairs]
    # Folders that hold every image tell no two patients apart.
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*rests, strict=False))))
    places = [
        _Place(pair.image, next(filter(None, map(split_named, pair.folders)), ""), "", "".join(rest[shared:][:1]))
        for pair, rest in zip(pairing.pairs, rests, strict=True)
    ]
    rois = [top / pair.roi if pair.roi else None for pair in pairing.pairs]
    groups, problems = _patients(places, pattern, subfolders)
    if {"train", ""} <= {place.split for place in places}:  # beside train/, it may well be meant for testing
        stray = next(place.path for place in places if not place.split)
        problems.append(f"{stray}: not under train/, val/ or test/, as other images are. Rename its folder or move it.")
    return Manifest(
        ids=[pair.image for pair in pairing.pairs],
        images=[top / pair.image for pair in pairing.pairs],
        classes=[],
        groups=groups,
        splits=_splits(places),
        masks=[top / pair.mask for pair in pairing.pairs],
        rois=rois if any(rois) else None,
        problems=pairing.problems + problems,
    )


def _with_classes(
    top: Path, paths: list[str], pattern: str | None, subfolders: Subfolders, classes: Sequence[Any] | None
) -> Manifest:
    places, problems = _read_places(top, paths)
    groups, unmatched = _patients(places, pattern, subfolders)
    problems += unmatched

    samples = defaultdict(list)
    for i, place in enumerate(places):
        samples[(subfolders == "bags" and place.subfolder) or place.path].append(i)
    firsts = [members[0] for members in samples.values()]
    for name, members in samples.items():
        if groups and len(members) > 1 and len(found := sorted({groups[i] for i in members})) > 1:
            problems.append(
                f"{name}: this bag holds several patients ({', '.join(found[:3])}). Check data.patient_pattern."
            )
    labels = single_labels([places[i].label for i in firsts], list(samples), classes)
    if classes is None and (named := [name for name in labels.classes if fold(name) in ("images", "imgs", "img")]):
        problems.append(f"{top / named[0]} would be a class. Put masks in masks/, or list the classes in data.classes.")
    return Manifest(
        ids=list(samples),
        images=[top / places[i].path for members in samples.values() for i in members],
        classes=labels.classes,
        labels=np.maximum(labels.values, 0),  # a class that is not listed is among the problems
        groups=groups and [groups[i] for i in firsts],
        splits=_splits([places[i] for i in firsts]),
        bags=np.array([0, *accumulate(map(len, samples.values()))], np.int64) if subfolders == "bags" else None,
        problems=problems + labels.problems,
    )


def _read_places(top: Path, paths: list[str]) -> tuple[list[_Place], list[str]]:
    """The split comes before the class or, less often, after it."""
    folders = {path: tuple(path.split("/")[:-1]) for path in paths}
    distinct = set(folders.values()) - {()}
    # An archive often unpacks into a folder of its own name, around the splits.
    wrapped = len({names[0] for names in distinct}) == 1 and any(
        names[2:] and split_named(names[1]) for names in distinct
    )
    start = int(wrapped and not any(split_named(names[0]) for names in distinct))
    split_first = any(split_named(names[start]) for names in distinct if names[start:])
    split_second = not split_first and {bool(split_named(names[1])) for names in distinct if names[1:]} == {True}

    places, strays = [], defaultdict(list)
    for path, all_names in folders.items():
        names = all_names[start:]
        depth = 2 if split_first or split_second else 1
        if len(names) < depth or (split_first and not split_named(names[0])):
            strays[names[:1]].append(path)
            continue
        split = (split_named(names[split_second]) or "") if depth == 2 else ""
        subfolder = "/".join(all_names[: start + depth + 1]) if names[depth:] else ""
        places.append(_Place(path, split, names[split_first], subfolder))
    if not places:
        raise InputError(
            f"data.root: the images in {top} lie in no class folder. Put them in <class>/ or train/<class>/, put "
            "masks in masks/, or list them in a table and use data=table."
        )

    problems = []
    for names, files in strays.items():
        if names and split_named(names[0]) == "test" and all(place.split != "test" for place in places):
            log.warning("Left out the %d images in %s, which has no class folders.", len(files), top / names[0])
        else:
            where = "train/<class>/, val/<class>/ or test/<class>/" if split_first else "a class folder"
            more = f" and {len(files) - 1} more" if files[1:] else ""
            problems.append(f"{files[0]}{more}: not in {where}. Move or remove {'them' if more else 'it'}.")
    return places, problems


def _patients(places: list[_Place], pattern: str | None, subfolders: Subfolders) -> tuple[list[str] | None, list[str]]:
    if pattern:
        return patients_by_pattern(pattern, [place.path for place in places])
    names = [place.subfolder.rpartition("/")[2] for place in places]
    if subfolders == "patients":
        problems = [f"{place.path}: not in a patient's subfolder. Move it." for place in places if not place.subfolder]
        return one_spelling(names), problems
    # Splitting by image would leak if these are patients, and grouping would mislead if they are not.
    if subfolders is None and len(set(names) - {""}) > 1:
        example = next(place.path for place in places if place.subfolder)
        raise InputError(
            f"The images lie in subfolders, as {example} does. Say what a subfolder is: data.subfolders=patients keeps "
            "its images in one split, data.subfolders=bags makes them one sample, and data.subfolders=ignore treats "
            "them as unrelated."
        )
    return None, []


def _splits(places: list[_Place]) -> list[str] | None:
    splits = [place.split for place in places]
    return splits if any(splits) else None
