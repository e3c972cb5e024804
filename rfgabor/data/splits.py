"""Groups that must stay together, and stratified folds over them. Nothing here depends on the order of listing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfgabor.data.settings import DataSettings
from rfgabor.errors import InputError

Ints = NDArray[np.int64]


def connect(count: int, links: list[tuple[Ints, NDArray[Any]]]) -> Ints:
    """Each sample's group, as its lowest row. A link is (samples, keys): samples with equal keys belong together."""
    pairs = [np.empty((2, 0), np.int64)]
    for samples, keys in links:
        order = np.argsort(keys)
        same = np.flatnonzero(keys[order][1:] == keys[order][:-1])
        pairs.append(samples[order[np.stack([same, same + 1])]])
    ends = np.concatenate(pairs, axis=1)
    group = np.arange(count)
    while (group[ends[0]] != group[ends[1]]).any():
        roots = group[ends]
        np.minimum.at(group, roots.max(axis=0), roots.min(axis=0))
        while (group[group] != group).any():
            group = group[group]
    return group


def name_groups(group: Ints, names: NDArray[np.str_]) -> NDArray[np.str_]:
    """Every group takes the first, alphabetically, of its samples' names."""
    merged = np.zeros(len(group), bool)
    merged[group[names != names[group]]] = True
    rows = np.flatnonzero(merged[group])
    rows = rows[np.argsort(names[rows])]
    roots, first = np.unique(group[rows], return_index=True)
    named = names.copy()
    named[roots] = names[rows[first]]
    return named[group]


def draw_folds(groups: NDArray[Any], labels: NDArray[Any] | None, folds: int, seed: int) -> Ints:
    """Each sample's fold. Groups go, roughly from the weightiest down, to the fold that has least of what they hold."""
    rng = np.random.default_rng(seed)
    _, group = np.unique(groups, return_inverse=True)
    labels = np.zeros(len(group), np.int64) if labels is None else labels
    if labels.ndim == 1:
        sample, column, width = np.arange(len(group)), labels, int(labels.max()) + 1
    else:  # a column a finding, and one that counts samples
        sample, column = np.nonzero(np.c_[labels == 1, np.ones(len(group), bool)])
        width = labels.shape[1] + 1

    # Groups with equal counts are of one kind and can be dealt in lots, which keeps the loop short.
    signature = np.zeros(group.max() + 1, np.uint64)
    np.add.at(signature, group[sample], rng.integers(2**64, size=width, dtype=np.uint64)[column])
    _, kind, members = np.unique(signature, return_inverse=True, return_counts=True)
    shares = np.zeros((len(members), width))
    np.add.at(shares, (kind[group[sample]], column), 1)
    shares /= members[:, None] * np.maximum(shares.sum(axis=0), 1)

    shuffled = rng.permutation(len(kind))
    by_kind = np.split(shuffled[np.argsort(kind[shuffled], kind="stable")], np.cumsum(members)[:-1])
    weight = shares.max(axis=1) * rng.uniform(0.25, 1, len(members))  # so that the seed matters where all kinds differ
    held, sizes, fold_of = np.zeros((folds, width)), np.zeros(folds), np.empty(len(kind), np.int64)
    for index in np.argsort(-weight):
        waiting, share = by_kind[index], shares[index]
        while len(waiting):
            lot = max(1, len(waiting) // (4 * folds))
            fold = (held @ share + 1e-18 * sizes).argmin()  # ties go to the fold with the fewest groups
            held[fold] += lot * share
            sizes[fold] += lot
            fold_of[waiting[:lot]], waiting = fold, waiting[lot:]
    return rng.permutation(folds)[fold_of[group]]


def draw_splits(
    given: NDArray[np.str_], groups: NDArray[np.str_], labels: NDArray[Any] | None, settings: DataSettings
) -> NDArray[np.str_]:
    """Keep the `given` splits, and draw the parts that they lack: from samples with none, else from train."""
    splits, free = given.astype("<U5"), given == ""
    if free.any() and not free.all():  # a sample follows the rest of its group
        known, first = np.unique(groups[~free], return_index=True)
        at = np.searchsorted(known, groups[free]).clip(max=len(known) - 1)
        splits[free] = np.where(known[at] == groups[free], splits[~free][first[at]], "")
        free = splits == ""
    wanted = [name for name in ("test", "val")[: 1 + settings.validation] if not (splits == name).any()]
    pool = np.flatnonzero(free if free.any() else splits == "train")
    splits[free] = "train"
    fold, folds = settings.fold, settings.folds
    if not wanted:
        if fold:
            raise InputError(
                f"data.fold={fold} would change nothing, as the data's splits are given: vary seed instead."
            )
        return splits
    if fold >= folds:
        raise InputError(f"data.fold={fold} does not exist: with data.folds={folds}, folds run from 0 to {folds - 1}.")
    if folds <= len(wanted):
        raise InputError("data.folds=2 leaves nothing to train on: raise it, or set data.validation=false.")
    if not len(pool):
        return splits  # the check says that there is nothing to train on
    drawn = draw_folds(groups[pool], None if labels is None else labels[pool], folds, settings.split_seed)
    if (filled := len(np.unique(drawn))) < folds:
        raise InputError(
            f"There are only {filled} patients or distinct images to draw data.folds={folds} folds from: "
            "add data, lower data.folds, or give the splits yourself."
        )
    for offset, name in enumerate(wanted):
        splits[pool[drawn == (fold + offset) % folds]] = name
    return splits


def thin(
    splits: NDArray[np.str_], ids: NDArray[np.str_], labels: NDArray[Any] | None, limit: int, seed: int
) -> NDArray[np.str_]:
    """At most `limit` samples a split, in the classes' proportions and with each class if there is room."""
    strata = np.zeros(len(ids), np.int64) if labels is None else labels
    if strata.ndim == 2:  # by a sample's rarest finding
        rarity = np.where(strata == 1, (strata == 1).sum(axis=0), len(ids) + 1)
        strata = np.where((strata == 1).any(axis=1), rarity.argmin(axis=1) + 1, 0)
    splits = splits.copy()
    for name in np.unique(splits):
        rows = np.flatnonzero(splits == name)
        rows = np.random.default_rng(seed).permutation(rows[np.argsort(ids[rows], kind="stable")])
        rows = rows[np.argsort(strata[rows], kind="stable")]
        _, first, counts = np.unique(strata[rows], return_index=True, return_counts=True)
        depth = (np.arange(len(rows)) - np.repeat(first, counts)) / np.repeat(counts, counts)
        splits[rows[np.argsort(depth, kind="stable")[limit:]]] = ""
    return splits
