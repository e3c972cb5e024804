import numpy as np
import pytest

from rfgabor.data.prepare import prepare
from rfgabor.data.settings import DataSettings
from rfgabor.errors import InputError


def write(path, shape=(6, 6), findings=1, order="C"):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (12, *shape), np.uint8)
    labels = np.repeat(np.arange(12, dtype=np.uint8)[:, None] % 2, findings, axis=1)
    arrays = {}
    for name, rows in zip(("train", "val", "test"), np.split(np.arange(12), 3), strict=True):
        arrays |= {f"{name}_images": np.asarray(images[rows], order=order), f"{name}_labels": labels[rows]}
    np.savez_compressed(path, **arrays)
    return images


def load(root, **options):
    return prepare(DataSettings(name="medmnist", target="rfgabor.data.medmnist.medmnist", root=str(root), **options))


@pytest.mark.parametrize(
    ("name", "shape", "findings", "last"),
    [("pneumoniamnist_64", (6, 6), 1, "pneumonia"), ("chestmnist", (6, 6), 14, "hernia"), ("mine", (6, 6, 3), 1, "1")],
)
def test_grey_colour_and_multi_label_sets(tmp_path, name, shape, findings, last):
    images = write(tmp_path / f"{name}.npz", shape, findings)
    dataset = load(tmp_path)
    assert np.array_equal(dataset.pixels.take(np.arange(12)), images.reshape(12, 6, 6, -1))
    assert dataset.labels.shape == ((12,) if findings == 1 else (12, findings))
    assert (dataset.classes[-1], dataset.rows("val").tolist()) == (last, [4, 5, 6, 7])


def test_malignant_is_breastmnists_positive_class(tmp_path):
    write(tmp_path / "breastmnist.npz")
    dataset = load(tmp_path)
    assert dataset.classes[1] == "malignant" and dataset.labels[:2].tolist() == [1, 0]  # the file has 0, 1


def test_one_of_several_sets_must_be_chosen(tmp_path):
    write(tmp_path / "a.npz")
    write(tmp_path / "b.npz", (7, 7))
    with pytest.raises(InputError, match=r"data\.file .* a\.npz, b\.npz"):
        load(tmp_path)
    assert load(tmp_path, file="b").preprocess.size == (7, 7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "There is no"),
        (lambda path: write(path, (6, 6, 6)), "must be 2-D"),
        (lambda path: write(path, order="F"), "C order"),
        (lambda path: np.savez(path, x=[1]), "lacks train_images"),
        (lambda path: path.write_bytes(b"PK"), "cannot be read"),
    ],
)
def test_unusable_files_are_refused(tmp_path, make, message):
    make(tmp_path / "set.npz")
    with pytest.raises(InputError, match=message):
        load(tmp_path)
