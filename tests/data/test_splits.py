import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rfgabor.data.settings import DataSettings
from rfgabor.data.splits import connect, draw_folds, draw_splits, name_groups, thin
from rfgabor.errors import InputError

quick = settings(max_examples=30, deadline=None, derandomize=True)


def draw(known, groups, labels=None, **options):
    return draw_splits(np.array(known), np.array(groups), labels, DataSettings(name="x", target="x", **options))


def cohort(seed, count=300):
    rng = np.random.default_rng(seed)
    return rng.integers(0, count // 3, count).astype(str), rng.choice(3, count, p=[0.7, 0.2, 0.1])


@quick
@given(st.integers(0, 1000), st.integers(3, 7))
def test_test_folds_partition_the_data_and_keep_patients_whole(seed, folds):
    groups, labels = cohort(seed)
    runs = [draw([""] * 300, groups, labels, folds=folds, fold=fold, split_seed=seed) for fold in range(folds)]
    assert (np.sum([splits == "test" for splits in runs], axis=0) == 1).all()
    for splits, following in zip(runs, runs[1:] + runs[:1], strict=True):
        assert len(set(zip(groups, splits, strict=True))) == len(set(groups))
        assert ((splits == "val") == (following == "test")).all()
        assert np.abs(np.bincount(labels[splits == "test"], minlength=3) - np.bincount(labels) / folds).max() <= 4


@quick
@given(st.integers(0, 1000))
def test_the_order_of_listing_does_not_matter(seed):
    groups, labels = cohort(seed)
    order = np.random.default_rng(seed).permutation(300)
    ids = np.arange(300).astype(str)
    splits = draw([""] * 300, groups, labels)
    assert (draw([""] * 300, groups[order], labels[order]) == splits[order]).all()
    assert (thin(splits[order], ids[order], labels[order], 20, 0) == thin(splits, ids, labels, 20, 0)[order]).all()


def test_the_seed_changes_who_is_together_even_where_no_two_patients_are_alike():
    groups = np.repeat(np.arange(30), np.arange(1, 31))
    a, b = (draw_folds(groups, None, 5, seed) for seed in (0, 1))
    assert ((a[:, None] == a) != (b[:, None] == b)).any()


def test_rare_findings_are_spread_over_the_folds():
    rng = np.random.default_rng(0)
    labels = (rng.random((20000, 4)) < [0.3, 0.1, 0.01, 0.002]).astype(np.float32)
    labels[::7, 0] = np.nan
    folds = draw_folds(rng.zipf(1.1, 20000) % 6000, labels, 5, 0)
    counts = np.array([(labels[folds == fold] == 1).sum(axis=0) for fold in range(5)])
    assert (np.abs(counts / counts.mean(axis=0) - 1) < 0.2).all()


@pytest.mark.parametrize(
    ("rest", "other", "options", "expected"),
    [
        ("train", "test", {}, {"train": 80, "val": 20, "test": 10}),
        ("", "test", {"fold": 4}, {"train": 80, "val": 20, "test": 10}),
        ("", "test", {"validation": False}, {"train": 100, "test": 10}),
        ("train", "val", {}, {"train": 80, "val": 10, "test": 20}),
        ("", "train", {}, {"train": 70, "val": 20, "test": 20}),
    ],
)
def test_given_parts_are_kept_and_the_others_drawn(rest, other, options, expected):
    splits = draw([rest] * 100 + [other] * 10, np.arange(110).astype(str), **options)
    assert dict(zip(*np.unique(splits, return_counts=True), strict=True)) == expected
    assert set(splits[100:]) == {other}


def test_a_sample_with_no_split_follows_its_patient():
    assert (
        draw(["test", "", "val", "", "", "train"], list("aabbcd")).tolist()
        == ["test"] * 2 + ["val"] * 2 + ["train"] * 2
    )


@pytest.mark.parametrize(
    ("known", "options", "message"),
    [
        (["train", "val", "test"], {"fold": 1}, "would change nothing"),
        (["train", "test"], {"fold": 1, "validation": False}, "would change nothing"),
        ([""] * 9, {"fold": 5}, "from 0 to 4"),
        ([""] * 9, {"folds": 2}, "nothing to train on"),
        ([""] * 4, {}, "only 4 patients"),
    ],
)
def test_impossible_requests_are_refused(known, options, message):
    with pytest.raises(InputError, match=message):
        draw(known, np.arange(len(known)).astype(str), **options)


def test_limit_keeps_proportions_and_the_rarest_class():
    labels = np.repeat([0, 1, 2], [700, 298, 2])
    kept = thin(np.full(1000, "train"), np.arange(1000).astype(str), labels, 21, 0) == "train"
    assert np.bincount(labels[kept]).tolist() == [14, 6, 1]


@quick
@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 15)), min_size=1, max_size=25))
def test_groups_are_the_connected_components(keys):
    from scipy.sparse.csgraph import connected_components

    a, b = np.array(keys).T
    rows = np.arange(len(a))
    expected = connected_components((a[:, None] == a) | (b[:, None] == b))[1]
    names = name_groups(connect(len(a), [(rows, a), (rows, b)]), a.astype(str))
    assert names.tolist() == [min(a.astype(str)[expected == group]) for group in expected]
