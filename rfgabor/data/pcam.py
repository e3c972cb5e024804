"""PatchCamelyon (Veeling et al. 2018), from its official HDF5 files or from Kaggle's folder."""

import gzip
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from rfgabor.data.cache import cached, key_of, need_space, stamp
from rfgabor.data.download import fetch
from rfgabor.data.manifest import Manifest
from rfgabor.data.store import Part, Store
from rfgabor.errors import InputError

ROOT = "datasets/pcam"
URL = "https://zenodo.org/records/2546921/files/"
KAGGLE = "train_labels.csv"
CLASSES = ["normal", "tumor"]
PARTS = {"train": "train", "val": "valid", "test": "test"}
MD5 = {  # of the .gz files
    "train_x": "1571f514728f59376b705fc836ff4b63",
    "train_y": "35c2d7259d906cfc8143347bb8e05be7",
    "valid_x": "d5b63470df7cfa627aeec8b9dc0c066e",
    "valid_y": "2b85f58b927af9964a4c15b8f7e8f179",
    "test_x": "d8c2d60d490dbd479f8199bdfa0cf6ec",
    "test_y": "60a7035772fbdb7f34eb86d4420cf66a",
}
BLOCK = 2**25  # bytes in memory while unpacking


def pcam(root: str = ROOT, download: bool = True, allow_missing: bool = False, cache: str | None = None) -> Manifest:
    places = Path(root).expanduser(), Path(root).expanduser() / "pcam"
    official = [place for place in places if any(_find(place, key) for key in MD5)]
    if not official and (tables := [place / KAGGLE for place in places if (place / KAGGLE).is_file()]):
        return _kaggle(tables[0], allow_missing)
    folder = (official or places)[0]
    if missing := {f"{_name(key)}.gz": md5 for key, md5 in MD5.items() if not _find(folder, key)}:
        fetch(missing, URL, folder, default=ROOT, download=download, cache=cache)
    files = {key: path for key in MD5 if (path := _find(folder, key))}

    stores, labels, ids, splits = [], [], [], []
    for split, part in PARTS.items():
        x, y = files[f"{part}_x"], files[f"{part}_y"]
        labels.append(_labels(y))
        stores.append(_images(x, cache))
        count = len(stores[-1])
        if count != len(labels[-1]):
            raise InputError(f"{x} has {count:,} images but {y.name} has {len(labels[-1]):,} labels: get both anew.")
        if stores[-1].row_shape != stores[0].row_shape:
            raise InputError(f"{x} has images of {stores[-1].row_shape}, and train of {stores[0].row_shape}.")
        ids += [f"{part}-{row}" for row in range(count)]
        splits += [split] * count
    images = Store(tuple(store.parts[0] for store in stores), stores[0].row_shape, stores[0].dtype)
    return Manifest(ids, images, CLASSES, np.concatenate(labels), splits=splits, trusted_splits=True)


def _kaggle(file: Path, allow_missing: bool) -> Manifest:
    """Only Kaggle's train folder has labels, so all splits are drawn from it."""
    from rfgabor.data.table import table

    manifest = table(str(file), str(file.parent / "train"), {"image": "id"}, allow_missing, classes=["0", "1"])
    return replace(manifest, classes=CLASSES)


def _name(key: str) -> str:
    return f"camelyonpatch_level_2_split_{key}.h5"


def _find(folder: Path, key: str) -> Path | None:
    return next((path for path in (folder / _name(key), folder / f"{_name(key)}.gz") if path.is_file()), None)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, KeyError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut short ({error}): delete it, and get it anew.") from error


def _labels(path: Path) -> NDArray[np.int64]:
    import h5py

    with _reading(path), (gzip.open if path.suffix == ".gz" else open)(path, "rb") as raw, h5py.File(raw) as file:
        labels = file["y"][()]
    if labels.size != len(labels) or not np.isin(labels, (0, 1)).all():
        raise InputError(f"{path} should hold a label of 0 or 1 for each image: get it anew.")
    return labels.reshape(-1).astype(np.int64)


def _images(path: Path, cache: str | None) -> Store:
    """The file's own bytes where they are one plain array; else a copy in the cache that is."""
    if path.suffix != ".gz" and (store := _in_place(path, path)):
        return store

    def unpack(folder: Path) -> None:
        source = path
        if path.suffix == ".gz":
            source = folder / "x.h5"
            _gunzip(path, source)
            if _in_place(source, path):
                return
        _flatten(source, path, folder / "x.npy")
        (folder / "x.h5").unlink(missing_ok=True)

    folder = cached(cache, f"pcam-{key_of(stamp(path))}", unpack)
    return ((folder / "x.h5").exists() and _in_place(folder / "x.h5", path)) or Store.from_npy(folder / "x.npy")


@contextmanager
def _array(path: Path, origin: Path) -> Iterator[Any]:
    import h5py

    with _reading(origin):
        file = h5py.File(path, locking=False)  # cluster file systems often refuse locks
    with file:
        with _reading(origin):
            array = file["x"]
        if array.dtype != np.uint8 or array.ndim != 4 or array.shape[3] != 3 or not array.size:
            raise InputError(f"{origin} holds {array.shape} {array.dtype}, not (N, H, W, 3) uint8 images.")
        yield array


def _in_place(path: Path, origin: Path) -> Store | None:
    with _array(path, origin) as array:
        offset = array.id.get_offset()
        if offset is None:
            return None
        return Store((Part(path.absolute(), offset, len(array)),), array.shape[1:], array.dtype)


def _gunzip(path: Path, target: Path) -> None:
    size = path.stat().st_size
    need_space(target.parent.parent, int(1.2 * size))  # tissue hardly compresses
    bar = tqdm(desc=f"Unpacking {path.name}", total=size, unit="B", unit_scale=True, delay=1, leave=False)
    with bar, path.open("rb") as raw, gzip.open(raw) as packed, target.open("wb") as file:
        while True:
            with _reading(path):
                block = packed.read(BLOCK)
            if not block:
                return
            need_space(target.parent.parent, len(block))
            file.write(block)
            bar.update(raw.tell() - bar.n)


def _flatten(path: Path, origin: Path, target: Path) -> None:
    """Copy in blocks of whole chunks, so that none is decompressed twice, however the file was chunked."""
    with _array(path, origin) as array:
        need_space(target.parent.parent, array.nbytes)
        np.lib.format.open_memmap(target, "w+", np.uint8, array.shape)
        rows = (array.chunks or (1,))[0]
        step = rows * max(1, BLOCK // (rows * math.prod(array.shape[1:])))
        step = min(step, max(1, 8 * BLOCK // math.prod(array.shape[1:])))
        with target.open("r+b") as file:
            file.seek(-array.nbytes, 2)
            for start in tqdm(range(0, len(array), step), f"Unpacking {origin.name}", delay=1, leave=False):
                with _reading(origin):
                    block = array[start : start + step]
                file.write(block.data)
