"""What can be wrong with a dataset, found before training and told all at once."""

import logging
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfgabor.data.manifest import SPLITS, Manifest
from rfgabor.data.store import Store
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

SHOWN = 15  # problems of each kind


def refuse(*kinds: list[str]) -> None:
    """Raise if there are problems. Each kind is capped apart, so that a flood of one hides no other."""
    if count := sum(map(len, kinds)):
        lines = []
        for problems in kinds:
            lines += problems[:SHOWN] + [f"… and {len(problems) - SHOWN:,} more like these"] * (len(problems) > SHOWN)
        raise InputError(lines[0] if count == 1 else "\n  ".join([f"The data has {count:,} problems:", *lines]))


def where(manifest: Manifest, sample: int) -> str:
    images = manifest.images
    name = manifest.ids[sample] if isinstance(images, Store) or manifest.bags is not None else str(images[sample])
    origin = manifest.origins[sample] if manifest.origins else ""
    return f"{name} ({origin})" if origin and origin != name else name


def malformed(manifest: Manifest) -> list[str]:
    """Breaches of Manifest's own rules, which only a user's dataset function can commit."""
    count, bags, labels, images = len(manifest.ids), manifest.bags, manifest.labels, manifest.images
    lists = ["labels", "groups", "splits", "masks", "rois", "origins"] + ["images"] * (bags is None)
    problems = [
        f"The manifest has {count} ids but {len(values)} {name}."
        for name in lists
        if (values := getattr(manifest, name)) is not None and len(values) != count
    ]
    if (labels is None) == (manifest.masks is None):
        problems.append("The manifest needs either labels or masks.")
    if bags is not None and (
        manifest.masks or len(bags) != count + 1 or bags[0] or bags[-1] != len(images) or (np.diff(bags) < 1).any()
    ):
        problems.append("The manifest's bags must rise from 0 to the number of images, a step an id, with no masks.")
    if unknown := set(manifest.splits or ()) - {*SPLITS, ""}:
        problems.append(f"The manifest's splits must be train, val, test or empty, not {sorted(unknown)[0]!r}.")
    if labels is not None:
        classes = len(manifest.classes)
        if labels.ndim == 1:
            valid = labels.dtype.kind in "iu" and ((labels >= 0) & (labels < classes)).all()
        else:
            valid = labels.shape[1:] == (classes,) and ((labels == 0) | (labels == 1) | np.isnan(labels)).all()
        if not valid:
            problems.append(f"The manifest's labels must be indices into its {classes} classes, or rows of 0, 1, NaN.")
    if isinstance(images, Store) and (
        len(images.row_shape) != 3 or images.row_shape[2] not in (1, 3) or images.dtype not in ("uint8", "uint16")
    ):
        problems.append(f"Stored images must be (H, W, 1 or 3) uint8 or uint16, not {images.row_shape} {images.dtype}.")
    return problems


def duplicate_ids(manifest: Manifest) -> list[str]:
    if len(set(manifest.ids)) == len(manifest.ids):
        return []
    first: dict[str, int] = {}
    return [
        f"The id {name} is used twice, by {where(manifest, first[name])} and {where(manifest, row)}: keep one."
        for row, name in enumerate(manifest.ids)
        if first.setdefault(name, row) != row
    ]


def straddling(samples: NDArray[np.int64], keys: NDArray[Any], sides: NDArray[Any]) -> list[tuple[int, int]]:
    """For each key that is found in two given splits (`sides`: 0 for none), a sample from either."""
    keys, samples = keys[sides[samples] > 0], samples[sides[samples] > 0]
    order = np.argsort(keys, kind="stable")
    keys, samples = keys[order], samples[order]
    at = np.flatnonzero((keys[1:] == keys[:-1]) & (sides[samples[1:]] != sides[samples[:-1]]))
    at = at[np.unique(keys[at], return_index=True)[1]]
    return list(zip(samples[at].tolist(), samples[at + 1].tolist(), strict=True))


def leaks(manifest: Manifest, pairs: list[tuple[int, int]], relation: str) -> list[str]:
    splits = manifest.splits or []
    return [
        f"{where(manifest, a)} in {splits[a]} and {where(manifest, b)} in {splits[b]} "
        f"{relation.format(patient=manifest.groups and manifest.groups[a])}: put them in one split."
        for a, b in pairs
    ]


def warn_of_conflicts(manifest: Manifest, pairs: list[tuple[int, int]]) -> None:
    if pairs:
        first = " and ".join(where(manifest, sample) for sample in pairs[0])
        log.warning("%d identical images have different labels, such as %s", len(pairs), first)


def absent_classes(manifest: Manifest, splits: NDArray[np.str_], validation: bool, limited: bool) -> list[str]:
    labels, classes, problems = manifest.labels, manifest.classes, []
    if labels is not None and labels.ndim == 1 and len(classes) < 2:
        return [f"All samples are of one class, {classes[0]}: there is nothing to tell apart. Check the labels."]
    given = Counter(manifest.splits or ())
    for name in SPLITS:
        here = splits == name
        if not here.any():
            if name != "val" or validation:
                problems.append(f"No sample is in {name}: give it some, or leave the splits for us to draw.")
        elif labels is not None and labels.ndim == 1:
            remedy = "add some there" if given[name] else "add patients of that class, or lower data.folds"
            problems += [
                f"Class {classes[index]} has no sample in {name} ({np.sum(labels == index):,} in all): "
                f"{'raise data.limit, ' * limited}{remedy}, or drop the class."
                for index in np.flatnonzero(np.bincount(labels[here], minlength=len(classes)) == 0)
            ]
        elif labels is not None:
            one_sided = ~((labels[here] == 1).any(axis=0) & (labels[here] == 0).any(axis=0))
            if one_sided.any():
                outcome = "it cannot be learned" if name == "train" else "its score there is undefined"
                findings = ", ".join(np.array(classes)[one_sided])
                log.warning("A finding lacks positives or negatives in %s, so %s: %s", name, outcome, findings)
    return problems
