from pathlib import Path

import numpy as np
import pytest
import yaml

import rfgabor
from rfgabor.data.manifest import UNLABELLED
from rfgabor.data.prepare import prepare
from rfgabor.data.settings import DataSettings
from rfgabor.errors import InputError


def load(name, **options):
    content = yaml.safe_load((Path(rfgabor.__file__).parent / "conf" / "data" / f"{name}.yaml").read_text())
    content.pop("defaults", None)  # Hydra reads this itself
    return prepare(DataSettings(**content | options))


@pytest.mark.parametrize("name", ["synthetic", "synthetic_segmentation", "synthetic_mil"])
def test_the_seed_alone_decides_the_images(name, tmp_path):
    small = {"samples": 15, "side": 48}
    assert load(name, **small).fingerprint == load(name, **small, cache=str(tmp_path)).fingerprint
    assert not np.array_equal(load(name, **small).image(0), load(name, **small, seed=1).image(0))


def test_tissue_has_no_preferred_orientation_and_colour_tells_no_class():
    dataset = load("synthetic", samples=1000)
    images = dataset.pixels.take(np.arange(1000)).astype(float)
    colours = np.c_[images.mean(axis=(1, 2)), np.ones(1000)]
    fit = np.linalg.lstsq(colours[:500], dataset.labels[:500])[0]
    assert ((colours[500:] @ fit > 0.5) == dataset.labels[500:]).mean() < 0.57
    grey = images[dataset.labels == 1].mean(axis=3)
    for a, b in (
        (np.diff(grey, axis=1), np.diff(grey, axis=2)),
        [
            grey[:, 1:, 1:] - grey[:, :-1, :-1],
            grey[:, 1:, :-1] - grey[:, :-1, 1:],
        ],
    ):
        assert a.var() == pytest.approx(b.var(), rel=0.05)


def test_classes_findings_and_size_are_options():
    assert np.bincount(load("synthetic", samples=60, classes=6).labels).tolist() == [10] * 6
    dataset = load("synthetic", samples=60, classes=6, multilabel=True, side=16)
    assert (dataset.labels.shape, dataset.pixels.row_shape) == ((60, 6), (16, 16, 3))
    with pytest.raises(InputError, match=r"data\.classes=9"):
        load("synthetic", classes=9)


def test_mosaics_have_mixed_sizes_regions_and_dark_edges():
    dataset = load("synthetic_segmentation", samples=10, side=48)
    assert len(set(map(tuple, dataset.sizes))) > 5
    (mask,), image = dataset.masks_of([1]), dataset.image(1)
    assert set(np.unique(mask)) == {0, 1, UNLABELLED}
    assert image[mask == 1].mean() < image[mask == 0].mean() - 20


def test_boxes_hold_the_lesions():
    dataset = load("synthetic_mil", samples=40)
    assert [box.sample for box in dataset.boxes] == np.flatnonzero(dataset.labels).tolist()
    assert (dataset.grouped_by, len(set(dataset.groups))) == ("patient", 20)
    for box in dataset.boxes:
        x, y, image = int(32 * (box.left + box.right)), int(32 * (box.top + box.bottom)), dataset.image(box.sample)
        assert image[y - 2 : y + 2, x - 2 : x + 2].mean() > image[y - 7 : y + 7, x - 7 : x + 7].mean() + 10


def test_bags_vary_in_size():
    dataset = load("synthetic_mil", samples=20, tiles=4)
    assert set(np.diff(dataset.bags)) == {2, 3, 4}
    assert dataset.bags[-1] == len(dataset.pixels)
