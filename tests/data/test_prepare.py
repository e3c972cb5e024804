import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from rfgabor.data import decode
from rfgabor.data.manifest import UNLABELLED, Box, Manifest
from rfgabor.data.overview import contact_sheet, describe
from rfgabor.data.prepare import prepare
from rfgabor.data.preprocess import Preprocess
from rfgabor.data.settings import DataSettings
from rfgabor.errors import InputError

GIVEN = ["train"] * 12 + ["val"] * 4 + ["test"] * 4


def noise(seed, shape=(12, 12), top=256, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, top, shape).astype(dtype)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Writes arrays as files, and prepares any manifest through a dataset function of the user's own."""
    plugin = SimpleNamespace()
    monkeypatch.setitem(sys.modules, "my_data", plugin)
    (tmp_path / "data").mkdir()

    def save(arrays, stem="image"):
        paths = [tmp_path / "data" / f"{stem}{index}.png" for index in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            Image.fromarray(array).save(path)
        return paths

    def listing(arrays=None, **fields):
        paths = save([noise(seed) for seed in range(20)] if arrays is None else arrays)
        return replace(Manifest([p.stem for p in paths], paths, ["a", "b"], np.arange(len(paths)) % 2), **fields)

    def run(source, trained=None, **options):
        plugin.load = source if callable(source) else lambda: source
        return prepare(
            DataSettings(name="mine", target="my_data.load", cache=str(tmp_path / "cache"), **options), trained
        )

    return SimpleNamespace(save=save, listing=listing, run=run)


@pytest.fixture
def reads(monkeypatch):
    seen, read = [], decode.read_image
    monkeypatch.setattr(decode, "read_image", lambda path: (seen.append(path), read(path))[1])
    return seen


def pixels(dataset):
    return dataset.pixels.take(np.arange(len(dataset.pixels)))


def test_a_dataset_function_gets_the_keys_that_it_names(lab):
    manifest, calls = lab.listing(), []

    def load(root, stain="he", level: int = 0):
        calls.append((root, stain, level))
        return manifest

    lab.run(load, root="here", level=2, download=False)
    assert calls == [("here", "he", 2)]
    for options, message in [
        ({"root": "here", "stian": 1}, "did you mean data.stain"),
        ({"root": "here", "file": "x.csv"}, "data.file is not an option"),
        ({"root": "here", "level": "deep"}, "data.level=deep"),
        ({}, "needs data.root"),
    ]:
        with pytest.raises(InputError, match=message):
            lab.run(load, **options)
    with pytest.raises(InputError, match="PYTHONPATH"):
        prepare(DataSettings(name="x", target="no_such.module"))


@pytest.mark.parametrize(
    "fields", [{"groups": ["p"]}, {"labels": None}, {"labels": np.full(20, 2)}, {"splits": ["dev"] * 20}]
)
def test_a_malformed_manifest_is_refused(lab, fields):
    with pytest.raises(InputError, match="The manifest"):
        lab.run(lab.listing(**fields))


@pytest.mark.parametrize(
    "options", [{}, {"size": (8, 10), "fit": "pad"}, {"size": 7, "fit": "crop", "foreground": True}]
)
def test_prediction_sees_the_pixels_that_training_saw(lab, options):
    arrays = [noise(seed, (12 + seed, 20), 100 + 200 * seed, np.uint16) for seed in range(10)]
    manifest = lab.listing(arrays + [noise(seed, (9, 9, 3)) for seed in range(10)])
    dataset = lab.run(manifest, **options)
    preprocess = Preprocess.from_dict(dataset.preprocess.to_dict())
    assert np.array_equal(pixels(dataset), [preprocess.load(path) for path in manifest.images])
    assert np.array_equal(pixels(dataset), pixels(lab.run(manifest, preprocess)))


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [([(20, 30)], (20, 30, 1)), ([(20, 30), (30, 31, 3)], (32, 32, 3)), ([(513, 4)], (224, 224, 1))],
)
def test_size_and_channels_are_read_from_the_images(lab, shapes, expected):
    assert lab.run(lab.listing([noise(n, shapes[n % len(shapes)]) for n in range(10)])).pixels.row_shape == expected


def test_grey_pictures_in_colour_files_have_one_channel(lab):
    assert lab.run(lab.listing([np.dstack([noise(n)] * 3) for n in range(10)])).preprocess.channels == 1


def test_deep_images_share_one_white_and_keep_their_precision(lab):
    arrays = np.array([noise(seed, top=400 * (seed + 1), dtype=np.uint16) for seed in range(10)])
    packed = pixels(lab.run(lab.listing(arrays)))[..., 0]
    assert np.array_equal(np.rint(packed / 65535 * 4095), arrays)


def test_a_dark_dataset_is_the_same_in_8_12_and_16_bits(lab):
    arrays = np.array([noise(seed, top=50) for seed in range(10)])
    for factor in (16, 257):
        packed = pixels(lab.run(lab.listing(arrays.astype(np.uint16) * factor)))[..., 0]
        assert np.abs(packed / 257 - arrays).max() < 0.5


def test_images_are_decoded_once_even_by_parallel_jobs_and_their_folder_is_left_alone(lab, reads, tmp_path):
    manifest = lab.listing()
    with ThreadPoolExecutor(3) as pool:
        jobs = list(pool.map(lambda fold: lab.run(manifest, fold=fold), range(3)))
    assert sorted(reads) == sorted(manifest.images) == sorted((tmp_path / "data").iterdir())
    assert len({job.fingerprint for job in jobs}) == 1


def test_a_changed_file_never_meets_a_stale_cache(lab):
    manifest = lab.listing()
    path = manifest.images[0] = manifest.images[0].with_suffix(".bmp")
    Image.fromarray(noise(98)).save(path)
    before, status = lab.run(manifest), path.stat()
    Image.fromarray(noise(99)).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = lab.run(manifest)
    assert path.stat().st_size == status.st_size
    assert np.array_equal(after.image(0)[..., 0], noise(99))
    assert after.fingerprint != before.fingerprint


def test_the_fingerprint_follows_content_and_not_paths(lab):
    manifest = lab.listing()
    known = lab.run(manifest).fingerprint
    moved = replace(manifest, images=lab.save([noise(seed) for seed in range(20)], "copy"))
    assert lab.run(moved, split_seed=3).fingerprint == known
    for fields in {"labels": 1 - manifest.labels}, {"groups": manifest.ids}, {"splits": GIVEN}, {"classes": ["b", "a"]}:
        assert lab.run(replace(manifest, **fields)).fingerprint != known


def test_interrupted_packing_goes_on_where_it_stopped(lab, reads, monkeypatch, tmp_path):
    arrays = [noise(seed) for seed in range(200)]
    manifest, counting = lab.listing(arrays), decode.read_image

    def interrupted(path):
        if path == manifest.images[-1]:
            raise KeyboardInterrupt
        return counting(path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(decode, "read_image", interrupted)
        lab.run(manifest)
    reads.clear()
    assert np.array_equal(pixels(lab.run(manifest))[..., 0], arrays)
    assert len(reads) <= 4 * decode.LOT
    assert sorted(path.name.split("-")[0] for path in (tmp_path / "cache").iterdir()) == ["locks", "pack"]


def test_a_full_disk_is_found_before_decoding(lab, reads, monkeypatch):
    manifest = lab.listing([noise(seed) for seed in range(300)])
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match=r"GB free.*data\.cache"):
        lab.run(manifest)
    assert len(reads) < 10


def test_a_cache_that_cannot_be_written_is_named(lab, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="RFGABOR_CACHE"):
        lab.run(lab.listing())


def test_every_problem_is_told_at_once_with_file_and_row(lab):
    manifest = lab.listing(
        [noise(seed % 19) for seed in range(20)],
        splits=GIVEN,
        groups=[f"p{row if row != 13 else 2}" for row in range(20)],
        labels=np.array([0, 1] * 8 + [0] * 4),
        origins=[f"labels.csv row {row + 2}" for row in range(20)],
        problems=["labels.csv row 30: no such file"],
    )
    manifest.ids[4] = manifest.ids[3]
    manifest.images[5].write_bytes(b"not an image")
    with pytest.raises(InputError, match="has 6 problems") as caught:
        lab.run(manifest)
    for pattern in (
        "row 30",
        r"row 7: .*image5\.png",
        "id image3 is used twice",
        r"row 4\) in train and .*row 15\) in val are both of patient p2",
        r"image0\.png .* in train and .*image19\.png .* in test hold an identical",
        "Class b has no sample in test",
    ):
        caught.match(pattern)


def test_a_flood_of_one_problem_hides_no_other(lab):
    manifest = lab.listing(problems=[f"row {row}" for row in range(5000)])
    manifest.images[0].unlink()
    with pytest.raises(InputError, match=r"(?s)4,985 more.*image0\.png") as caught:
        lab.run(manifest)
    assert len(str(caught.value).splitlines()) < 20


def test_identical_images_and_patients_stay_together(lab, caplog):
    manifest = lab.listing([noise(row // 2) for row in range(40)], groups=[f"p{row % 20}" for row in range(40)])
    assert len(set(lab.run(manifest).groups)) == 10
    with caplog.at_level(logging.INFO):
        dataset = lab.run(manifest, group_by="image")
    assert (dataset.grouped_by, len(set(dataset.groups))) == ("image", 20)
    assert (dataset.splits[::2] == dataset.splits[1::2]).all()
    assert "split is by image" in caplog.text


def test_samples_with_no_patient_are_not_one_patient(lab):
    assert len(set(lab.run(lab.listing(groups=["p", "p"] + [""] * 18)).groups)) == 19


def test_a_publishers_duplicates_are_logged_and_join_no_groups_across_splits(lab, caplog):
    with caplog.at_level(logging.INFO):
        dataset = lab.run(lab.listing([noise(seed % 19) for seed in range(20)], splits=GIVEN, trusted_splits=True))
    assert dataset.splits.tolist() == GIVEN
    assert len(set(dataset.groups)) == 20
    assert "publisher's splits" in caplog.text


def test_bags_are_joined_by_a_shared_tile_but_not_by_a_blank_one(lab):
    tiles = [tile for bag in range(12) for tile in (noise(bag % 11), np.full((12, 12), 255, np.uint8))]
    manifest = lab.listing(tiles, ids=list("abcdefghijkl"), labels=np.arange(12) % 2, bags=np.arange(0, 25, 2))
    assert lab.run(manifest).groups.tolist() == list("abcdefghijka")


def test_a_blank_slice_joins_no_patients(lab):
    slices = [each for patient in range(10) for each in (noise(patient), np.zeros((12, 12), np.uint8))]
    patients = [str(row // 2) for row in range(20)]
    assert lab.run(lab.listing(slices, groups=patients)).groups.tolist() == patients


def test_one_image_with_two_labels_is_pointed_out(lab, caplog):
    lab.run(lab.listing([noise(max(seed, 1)) for seed in range(20)]))
    assert "1 identical images have different labels" in caplog.text


def test_masks_with_white_borders_are_never_guessed(lab):
    mask = np.pad(np.zeros((4, 4), np.uint8), 4, constant_values=255)
    manifest = lab.listing(labels=None, classes=[], masks=lab.save([mask] * 20, "mask"))
    with pytest.raises(InputError, match=r"data\.background=white"):
        lab.run(manifest, size=(12, 20), fit="pad")
    for background, foreground in ("white", 0), ("black", 255):
        assert np.array_equal(next(lab.run(replace(manifest, background=background)).masks_of([0])), mask == foreground)


def test_a_finding_absent_from_test_is_only_logged(lab, caplog):
    labels = np.c_[np.arange(20) % 2, np.arange(20) < 2].astype(np.float32)
    assert len(lab.run(lab.listing(labels=labels, splits=GIVEN)).rows("test")) == 4
    assert "in test, so its score there is undefined: b" in caplog.text


def test_limit_and_evaluation_choose_rows(lab):
    manifest = lab.listing()
    dataset = lab.run(manifest, limit=2)
    assert [len(dataset.rows(name)) for name in ("train", "val", "test")] == [2, 2, 2]
    other = lab.run(replace(manifest, labels=np.zeros(20, int)), Preprocess((5, 5), 3))
    assert (len(other.rows("test")), other.pixels.row_shape) == (20, (5, 5, 3))


@pytest.mark.parametrize("options", [{}, {"fit": "pad"}, {"fit": "crop"}, {"foreground": True, "fit": "pad"}])
def test_boxes_follow_their_pixels(lab, options, tmp_path):
    arrays = np.zeros((10, 100, 200), np.uint8)
    arrays[:, 10:90, 60:180] = np.arange(120, 130)[:, None, None]
    arrays[:, 30:50, 80:120] = 255
    dataset = lab.run(lab.listing(arrays, boxes=[Box(0, 1, 0.4, 0.3, 0.6, 0.5)]), size=64, **options)
    (box,), (rows, columns) = dataset.boxes, np.nonzero(dataset.image(0)[..., 0] > 187)
    found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert np.allclose(found, 64 * np.array([box.left, box.top, box.right, box.bottom]), atol=1)
    contact_sheet(dataset, tmp_path / "sheet.png")
    assert (np.array(Image.open(tmp_path / "sheet.png")) == (255, 255, 0)).all(axis=2).any()


def test_masks_lie_beside_their_pixels_at_native_size(lab, tmp_path):
    arrays = [noise(seed, (10 + seed, 16)) for seed in range(10)]
    masks = lab.save([(array > 128).astype(np.uint8) * (1, 255)[n % 2] for n, array in enumerate(arrays)], "mask")
    rois = [*lab.save([np.tri(10, 16, dtype=bool)], "roi"), *[None] * 9]
    manifest = lab.listing(arrays, labels=None, classes=[], masks=masks, rois=rois)
    dataset = lab.run(manifest)
    assert dataset.sizes.tolist() == [list(array.shape) for array in arrays]
    assert np.array_equal(dataset.image(7)[..., 0], arrays[7])
    first, *others = dataset.masks_of(range(10))
    assert np.array_equal(first, np.where(np.tri(10, 16), arrays[0] > 128, np.uint8(UNLABELLED)))
    assert all(np.array_equal(mask, array > 128) for mask, array in zip(others, arrays[1:], strict=True))
    assert "foreground" in describe(dataset)
    contact_sheet(dataset, tmp_path / "sheet.png")

    padded = next(lab.run(manifest, size=32, fit="pad").masks_of([2]))
    assert (padded[:4] == UNLABELLED).all()
    assert np.array_equal(padded[4:28], np.kron(arrays[2] > 128, np.ones((2, 2))))

    lab.save([arrays[0] < 99], "mask")
    assert lab.run(manifest).fingerprint != dataset.fingerprint
    lab.save([noise(0, (5, 6), 2)], "mask")
    with pytest.raises(InputError, match=r"mask0\.png is 6×5 but its image is 16×10"):
        lab.run(manifest)


def test_describe_counts_classes_by_split(lab):
    lines = describe(lab.run(lab.listing(splits=GIVEN))).splitlines()
    assert [line.split() for line in lines[2:4]] == [["samples", "12", "4", "4"], ["a", "6", "2", "2"]]


def test_no_heavy_library_is_imported():
    script = """
import sys
from rfgabor.data.prepare import DataSettings, prepare
import rfgabor.data.pcam
prepare(DataSettings(name="x", target="rfgabor.data.synthetic.synthetic", samples=20))
assert not {"torch", "torchvision", "pandas", "skimage", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
