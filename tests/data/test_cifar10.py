import pickle
import tarfile
from fractions import Fraction

import numpy as np
import pytest

from rfgabor.data import cifar10
from rfgabor.data.prepare import prepare
from rfgabor.data.settings import DataSettings
from rfgabor.errors import InputError

IMAGES = np.random.default_rng(0).integers(0, 256, (60, 32, 32, 3), np.uint8)


def load(root):
    return prepare(DataSettings(name="cifar10", target="rfgabor.data.cifar10.cifar10", root=str(root), download=False))


@pytest.fixture
def batches(tmp_path):
    folder = tmp_path / "unpacked" / "cifar-10-batches-py"
    folder.mkdir(parents=True)
    for name, images in zip(cifar10.BATCHES, np.split(IMAGES, 6), strict=True):
        batch = {"data": images.transpose(0, 3, 1, 2).reshape(10, -1), "labels": list(range(10))}
        (folder / name).write_bytes(pickle.dumps(batch, 3))
    with tarfile.open(tmp_path / cifar10.ARCHIVE, "w:gz") as archive:
        archive.add(folder, folder.name)
    return folder


def test_the_archive_and_the_folder_give_the_same_data(batches):
    for root in batches, *batches.parents[:2]:
        dataset = load(root)
        assert np.array_equal(dataset.pixels.take(np.arange(60)), IMAGES)
        assert dataset.labels.tolist() == list(range(10)) * 6
        assert (dataset.rows("test").tolist(), len(dataset.rows("val"))) == (list(range(50, 60)), 10)


def test_a_batch_may_hold_only_arrays(batches):
    (batches / "test_batch").write_bytes(pickle.dumps(Fraction(1, 2)))
    with pytest.raises(InputError, match=r"fractions\.Fraction"):
        load(batches)


def test_a_cut_or_absent_archive_is_named(batches, tmp_path):
    path = tmp_path / cifar10.ARCHIVE
    path.write_bytes(path.read_bytes()[:50000])
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path)
    with pytest.raises(InputError, match=cifar10.ARCHIVE):
        load(tmp_path / "nowhere")


def test_the_source_is_torchvisions():
    from torchvision.datasets import CIFAR10

    assert (CIFAR10.url, CIFAR10.tgz_md5) == (cifar10.URL + cifar10.ARCHIVE, cifar10.MD5)
