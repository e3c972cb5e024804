"""CIFAR-10 (Krizhevsky 2009), from the publisher's archive or the folder that torchvision unpacks it into."""

import pickle
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from rfgabor.data.cache import cached, key_of, stamp
from rfgabor.data.download import fetch
from rfgabor.data.manifest import Manifest
from rfgabor.data.store import Store
from rfgabor.errors import InputError

ROOT = "datasets/cifar10"
URL = "https://www.cs.toronto.edu/~kriz/"
ARCHIVE = "cifar-10-python.tar.gz"
MD5 = "c58f30108f718f92721af3b95e74349a"
BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


def cifar10(root: str = ROOT, download: bool = True, cache: str | None = None) -> Manifest:
    folder = Path(root).expanduser()
    unpacked = ([place / name for name in BATCHES] for place in (folder, folder / "cifar-10-batches-py"))
    files = next((paths for paths in unpacked if all(map(Path.is_file, paths))), [folder / ARCHIVE])
    if not files[0].is_file():
        fetch({ARCHIVE: MD5}, URL, folder, default=ROOT, download=download, cache=cache)

    def unpack(target: Path) -> None:
        try:
            batches = {name: _Arrays(file, encoding="latin1").load() for name, file in _opened(files)}
            images = [batches[name]["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1) for name in BATCHES]
            labels = [np.array(batches[name]["labels"], np.int64) for name in BATCHES]
        except (OSError, EOFError, KeyError, ValueError, zlib.error, tarfile.TarError, pickle.PickleError) as error:
            raise InputError(f"CIFAR-10 in {folder} is damaged ({error}): delete it, and get it anew.") from error
        for name, part in ("train", slice(-1)), ("test", slice(-1, None)):
            np.save(target / f"{name}_images.npy", np.ascontiguousarray(np.concatenate(images[part])))
            np.save(target / f"{name}_labels.npy", np.concatenate(labels[part]))

    arrays = cached(cache, f"cifar10-{key_of(*map(stamp, files))}", unpack)
    parts = {name: np.load(arrays / f"{name}_labels.npy") for name in ("train", "test")}
    return Manifest(
        [f"{name}-{row}" for name, labels in parts.items() for row in range(len(labels))],
        Store.from_npy(*(arrays / f"{name}_images.npy" for name in parts)),
        CLASSES,
        np.concatenate(list(parts.values())),
        splits=[name for name, labels in parts.items() for _ in labels],
        trusted_splits=True,
    )


def _opened(files: list[Path]) -> Iterator[tuple[str, IO[bytes]]]:
    if files[0].name == ARCHIVE:
        with tarfile.open(files[0]) as archive:
            for member in archive:
                if (name := Path(member.name).name) in BATCHES and (file := archive.extractfile(member)):
                    yield name, file
    else:
        for path in files:
            with path.open("rb") as file:
                yield path.name, file


class _Arrays(pickle.Unpickler):
    """The batches are pickles. This one builds arrays and nothing else, so that a copy cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return {"_reconstruct": np.empty(0).__reduce__()[0], "ndarray": np.ndarray, "dtype": np.dtype}[name]
        raise pickle.UnpicklingError(f"it holds a {module}.{name}, not only arrays")
