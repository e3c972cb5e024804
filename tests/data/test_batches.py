import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rfgabor.data.batches import BagBatches, CropBatches, ImageBatches
from rfgabor.data.dataset import Dataset
from rfgabor.data.feed import Feed, fits, read_ahead
from rfgabor.data.manifest import UNLABELLED
from rfgabor.data.order import epoch_order, stream
from rfgabor.data.preprocess import Preprocess
from rfgabor.data.store import Store

CPU = torch.device("cpu")


def feed(path, count, pixels, resident=True, masks=None, **fields):
    def store(name, array):
        np.save(path / name, array)
        return Store.from_npy(path / f"{name}.npy")

    ids, splits = np.arange(count).astype(str), np.full(count, "train")
    masks = None if masks is None else store("masks", masks)
    dataset = Dataset(
        ids, ids, "image", splits, ["a", "b"], store("pixels", pixels), Preprocess(), "", masks=masks, **fields
    )
    return Feed(dataset, CPU, resident)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(1, 16), st.integers(1, 4))
def test_batches_are_full_and_everyone_has_a_turn_first(count, size, kinds):
    rows = np.arange(count) * 2
    order = epoch_order(rows, size, stream(0, "order"))
    assert order.shape == (-(-count // size), size) and sorted(order.ravel()[:count]) == list(rows)
    classes = np.minimum(np.arange(count), kinds - 1)  # all but the last are rare
    for batch in epoch_order(rows, size, stream(0, "order"), classes):
        assert np.ptp(np.bincount(classes[batch // 2], minlength=min(kinds, count))) <= 1


@pytest.mark.parametrize("resident", [True, False])
def test_ranks_share_out_each_balanced_batch(tmp_path, resident):
    pixels, labels = np.arange(20, dtype=np.uint8).reshape(20, 1, 1, 1), (np.arange(20) < 3).astype(np.int64)
    batches = ImageBatches(feed(tmp_path, 20, pixels, resident, labels=labels))
    whole, first, second = (batches.training(0, 0, 8, True, *place) for place in ((0, 1), (0, 2), (1, 2)))
    for one, a, b in zip(whole, first, second, strict=True):
        assert torch.equal(one["target"], (one["image"].flatten() < 3).long()) and a["target"].sum() == 2
        assert all(torch.equal(one[key][::2], a[key]) and torch.equal(one[key][1::2], b[key]) for key in one)


def test_bags_give_distinct_files_of_their_own_and_all_get_a_turn(tmp_path):
    pixels = np.arange(13, dtype=np.uint8).reshape(13, 1, 1, 1)
    batches = BagBatches(feed(tmp_path, 2, pixels, labels=np.arange(2), bags=np.array([0, 2, 13])), bag_size=4)
    seen = {0: set(), 1: set()}
    for epoch in range(30):
        (batch,) = batches.training(0, epoch, 2)
        for files, present, bag in zip(
            batch["image"].view(2, 4), batch["present"], batch["target"].tolist(), strict=True
        ):
            assert len(files[present].unique()) == present.sum() == (4 if bag else 2)
            seen[bag] |= set(files.tolist())
    assert seen == {0: {0, 1}, 1: set(range(2, 13))}


@pytest.mark.parametrize("resident", [True, False])
def test_crops_find_the_labelled_part_and_small_images_are_padded_as_unlabelled(tmp_path, resident):
    large, small = np.full((40, 50), UNLABELLED, np.uint8), np.arange(60, dtype=np.uint8).reshape(6, 10)
    large[30:35, 3:9] = np.arange(100, 130).reshape(5, 6)
    flat = np.concatenate([large.ravel(), small.ravel()])
    batches = CropBatches(feed(tmp_path, 2, flat[:, None], resident, flat, sizes=np.array([[40, 50], [6, 10]])), 12, 10)
    for batch in batches.training(0, 0, 4):
        inside = batch["target"] != UNLABELLED
        assert torch.equal(batch["image"][..., 0][inside], batch["target"][inside])
        assert set(inside.sum((1, 2)).tolist()) <= {30, 60}
    assert np.array_equal(batches.scoring_batch(torch.tensor(1))["target"][0], small)


def test_reading_ahead_is_bounded_and_in_order():
    asked = []
    for value in read_ahead(lambda key: asked.append(key) or key, range(50), CPU, ahead=3):
        assert value in asked and len(asked) <= value + 4


@pytest.mark.parametrize(("free", "resident"), [(80e9, True), (23e9, True), (11e9, False)])
def test_all_of_pcam_stays_on_a_gpu_that_can_hold_it(monkeypatch, free, resident):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, free))
    assert fits(327_680 * 96 * 96 * 3, torch.device("cuda")) == resident
