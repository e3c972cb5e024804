"""From the `data` settings to a Dataset: list, check, pack, split."""

import difflib
import inspect
import logging
import pkgutil
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np
import xxhash
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from rfgabor.data import check
from rfgabor.data.cache import cache_root
from rfgabor.data.dataset import Dataset
from rfgabor.data.geometry import Window
from rfgabor.data.manifest import SPLITS, Box, Manifest
from rfgabor.data.pack import Packed, Unreadable, pack
from rfgabor.data.preprocess import Preprocess
from rfgabor.data.settings import DataSettings
from rfgabor.data.splits import connect, draw_splits, name_groups, thin
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

HANDED = ("root", "file", "columns", "allow_missing", "patient_pattern", "download", "cache")


def list_samples(settings: DataSettings) -> Manifest:
    """Call the dataset function with the keys that it names. A key that would do nothing is refused."""
    try:
        function = pkgutil.resolve_name(settings.target)
        parameters = inspect.signature(function).parameters
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"data._target_={settings.target} is not a function that can be imported ({error}): "
            "check its spelling and PYTHONPATH."
        ) from error
    named = {name: p for name, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    offered = {key: getattr(settings, key) for key in HANDED} | (settings.model_extra or {})
    offered["cache"] = str(cache_root(settings.cache))
    arguments = {}
    for key, value in offered.items():
        if key in named:
            if value is not None or "None" in str(named[key].annotation):
                arguments[key] = _checked(key, value, named[key].annotation)
        elif key in ("cache", "download") or (key in HANDED and value == DataSettings.model_fields[key].default):
            continue  # packing uses the cache too, and a function that never downloads obeys download=false
        elif takes_any:
            arguments[key] = value
        else:
            close = difflib.get_close_matches(key, {*named, *DataSettings.model_fields} - {key}, 1)
            hint = f"did you mean data.{close[0]}?" if close else f"it takes {', '.join(named) or 'none'}."
            if settings.name == "synthetic" and key in ("file", "root"):  # the default, so probably forgotten
                hint = f"add data={'table' if key == 'file' else 'folder, or the name of your dataset'}."
            raise InputError(f"data.{key} is not an option of data={settings.name}: {hint}")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"data={settings.name} needs data.{name}: set it.")
    manifest = function(**arguments)
    if not isinstance(manifest, Manifest):
        raise InputError(f"{settings.target} must return a rfgabor.data.manifest.Manifest.")
    if not len(manifest.ids):
        check.refuse(manifest.problems or [f"data={settings.name} found no samples: check data.root and data.file."])
    if broken := check.malformed(manifest):
        check.refuse(manifest.problems, broken)
    return manifest


def _checked(key: str, value: Any, annotation: Any) -> Any:
    """Numbers, switches and choices are held to their annotation; anything richer is the function's own business."""
    origins = map(get_origin, (annotation, *get_args(annotation)))
    if annotation not in (bool, int, float) and not {Annotated, Literal}.intersection(origins):
        return value
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        raise InputError(f"data.{key}={value}: {error.errors()[0]['msg']}.") from error


def prepare(settings: DataSettings, trained: Preprocess | None = None) -> Dataset:
    """The checked, packed and split dataset.

    With `trained`, it is one to evaluate a model on: images are handled as that model's were, nothing is drawn, and
    all samples are in test unless the data gives a test part of its own.
    """
    manifest = list_samples(settings)
    count = len(manifest.ids)
    owner = np.arange(count) if manifest.bags is None else np.repeat(np.arange(count), np.diff(manifest.bags))
    packed: Packed | Unreadable
    try:
        packed, unreadable = pack(manifest, settings, trained), {}
    except Unreadable as error:
        packed, unreadable = error, error.problems

    if isinstance(packed, Packed) and not any(manifest.groups or ()):
        manifest = replace(manifest, groups=_patients_in_headers(manifest, packed, settings))
    ids = np.array(manifest.ids, str)
    given = np.array(manifest.splits, "<U5") if manifest.splits else np.full(count, "", "<U5")
    patients = np.array(manifest.groups, str) if manifest.groups and any(manifest.groups) else None
    by_patient = patients is not None and settings.group_by == "patient"
    telling = ~packed.blank  # blank tiles and slices are alike in any two patients, and tie nothing together
    telling[list(unreadable)] = False
    copies = owner[telling], packed.digests[telling]
    groups, leaks = _group(manifest, ids, patients if by_patient else None, given, copies)

    labels: NDArray[Any] | None = manifest.labels
    if labels is not None:
        labels = labels.astype(np.int64 if labels.ndim == 1 else np.float32, copy=False)
        if labels.ndim == 1 and manifest.bags is None and not manifest.trusted_splits:
            check.warn_of_conflicts(manifest, check.straddling(*copies, labels + 1))
    splits, lacking = given, []
    try:
        if trained is None:
            splits = draw_splits(given, groups, labels, settings)
        elif not (given == "test").any():
            splits = np.full(count, "test", "<U5")
        if settings.limit:
            splits = thin(splits, ids, labels, settings.limit, settings.split_seed)
        if trained is None:
            lacking = check.absent_classes(manifest, splits, settings.validation, bool(settings.limit))
    except InputError as error:
        lacking = [str(error)]

    origins = manifest.origins
    bad_files = [f"{origins[owner[at]]}: {text}" if origins else text for at, text in unreadable.items()]
    check.refuse(manifest.problems, bad_files, check.duplicate_ids(manifest), *leaks, lacking)
    assert isinstance(packed, Packed)
    if not by_patient and trained is None and (splits != given)[splits != ""].any():
        reason = "the data names no patients" if patients is None else "data.group_by=image"
        log.info("The split is by image (%s): one patient's images may be on both sides of it", reason)

    classes = packed.classes or list(manifest.classes)
    content = [ids, patients, given, labels, manifest.bags, packed.digests, packed.mask_digests]
    return Dataset(
        ids=ids,
        groups=groups,
        grouped_by="patient" if by_patient else "image",
        splits=splits,
        classes=classes,
        pixels=packed.pixels,
        preprocess=packed.preprocess,
        fingerprint=_fingerprint(content, (classes, manifest.boxes)),
        labels=labels,
        bags=manifest.bags,
        masks=packed.masks,
        sizes=packed.sizes,
        boxes=_place_boxes(manifest, packed),
        digests=copies,
        edges=manifest.mask_kind == "edges",
    )


def _patients_in_headers(manifest: Manifest, packed: Packed, settings: DataSettings) -> list[str] | None:
    """DICOM's PatientID, if it ties any samples together. One that most files share is an anonymizer's."""
    if packed.patients is None:
        return None
    patients = packed.patients if manifest.bags is None else packed.patients[manifest.bags[:-1]]
    names, counts = np.unique(patients, return_counts=True)
    patients = np.where(np.isin(patients, names[counts > len(patients) / 2]), "", patients)
    named = patients[patients != ""]
    if not 2 < len(set(named)) < len(named) or settings.group_by != "patient":
        return None
    log.info("Patients are taken from the DICOM files' PatientID; data.group_by=image passes them over")
    return patients.tolist()


def _group(
    manifest: Manifest,
    ids: NDArray[np.str_],
    patients: NDArray[np.str_] | None,
    given: NDArray[np.str_],
    copies: tuple[NDArray[np.int64], NDArray[np.uint64]],
) -> tuple[NDArray[np.str_], list[list[str]]]:
    """Each sample's group, and the ways in which given splits cut through groups."""
    sides = np.select([given == name for name in SPLITS], [1, 2, 3]).astype(np.uint64)
    identical = check.straddling(*copies, sides)
    if manifest.trusted_splits:
        if identical:
            log.info("%d images are in more than one of the publisher's splits, which are kept", len(identical))
        identical, copies = [], (copies[0], copies[1] ^ sides[copies[0]])
    links: list[tuple[NDArray[np.int64], NDArray[Any]]] = [copies]
    names, shared = ids, []
    if patients is not None:
        known = np.flatnonzero(patients != "")
        links.append((known, patients[known]))
        names = np.where(patients != "", patients, np.char.add("image ", ids))
        shared = check.straddling(*links[1], sides)
    group = connect(len(ids), links)
    if patients is not None and (merged := len(set(names)) - len(set(group))):
        log.info("Patients who share an identical image count as one, which makes %d fewer", merged)
    chained = [] if identical or shared or patients is None else check.straddling(np.arange(len(ids)), group, sides)
    return name_groups(group, names), [
        check.leaks(manifest, shared, "are both of patient {patient}"),
        check.leaks(manifest, identical, "hold an identical image"),
        check.leaks(manifest, chained, "are of patients who share an identical image"),
    ]


def _place_boxes(manifest: Manifest, packed: Packed) -> list[Box]:
    """Boxes in fractions of the packed image, less any that cropping removed."""
    if packed.windows is None:
        return list(manifest.boxes)
    boxes = []
    for box in manifest.boxes:
        window = Window(*packed.windows[box.sample if manifest.bags is None else manifest.bags[box.sample]])
        corners = *window.to_packed(box.left, box.top), *window.to_packed(box.right, box.bottom)
        left, top, right, bottom = np.clip(corners, 0, 1).tolist()
        if left < right and top < bottom:
            boxes.append(replace(box, left=left, top=top, right=right, bottom=bottom))
    return boxes


def _fingerprint(arrays: list[NDArray[Any] | None], rest: object) -> str:
    digest = xxhash.xxh3_128(repr(rest).encode())
    for array in arrays:
        digest.update(b"none" if array is None else repr((array.shape, array.dtype.str)).encode() + array.tobytes())
    return digest.hexdigest()
