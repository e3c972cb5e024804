"""A manifest's images as one array in the cache, which all jobs share."""

import json
import logging
import math
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from rfgabor.data import masks
from rfgabor.data.cache import cache_root, cached, code_key, key_of, locked, need_space, stamp
from rfgabor.data.decode import Note, decode, decode_one, plan_lots, progress
from rfgabor.data.images import MAX_SIDE, image_size
from rfgabor.data.manifest import UNLABELLED, Manifest
from rfgabor.data.preprocess import Preprocess, white_for
from rfgabor.data.settings import DataSettings
from rfgabor.data.store import Part, Store
from rfgabor.data.threads import in_parallel
from rfgabor.errors import InputError

log = logging.getLogger(__name__)

OWN_SIZE_UP_TO = 512
DEFAULT_SIDE = 224
SMALLER = "set a smaller data.size, or data.cache to another folder"


@dataclass(frozen=True)
class Packed:
    """Arrays have an entry an image."""

    pixels: Store
    preprocess: Preprocess
    digests: NDArray[np.uint64]
    blank: NDArray[np.bool_]  # of one colour
    windows: NDArray[np.float64] | None = None
    masks: Store | None = None
    sizes: NDArray[np.int64] | None = None
    classes: list[str] | None = None  # of the masks
    mask_digests: NDArray[np.uint64] | None = None
    patients: NDArray[np.str_] | None = None  # from the files' headers


class Unreadable(InputError):
    """Packing stopped at these images' problems. The digests of the others still tell which are identical."""

    def __init__(self, problems: dict[int, str], digests: NDArray[np.uint64], blank: NDArray[np.bool_]):
        super().__init__("\n".join(problems.values()))
        self.problems, self.digests, self.blank = problems, digests, blank


def pack(manifest: Manifest, settings: DataSettings, trained: Preprocess | None = None) -> Packed:
    """Pack as `settings` and the images themselves suggest, or exactly as a `trained` model's images were."""
    images, root = manifest.images, cache_root(settings.cache)
    if isinstance(images, Store):
        stamps = [key_of([(stamp(part.path), part.offset, part.rows) for part in images.parts], images.row_shape)]
        own = trained or replace(_geometry(manifest, settings), channels=settings.channels or images.row_shape[2])
        as_is = own.size and (*own.size, own.channels) == images.row_shape and not own.foreground
        if as_is and images.dtype == own.dtype == "uint8" and manifest.masks is None:
            folder = cached(root, f"digests-{stamps[0]}", lambda folder: _digest_store(images, folder))
            return Packed(images, own, **_load(folder))
        stamps = [f"{stamps[0]}|{row}" for row in range(len(images))]
    else:
        stamps = [stamp(path) for path in images]
    for paths in manifest.masks, manifest.rois:
        if paths:
            stamps = [f"{known}|{path and stamp(path)}" for known, path in zip(stamps, paths, strict=True)]

    code = code_key("images", "formats", "dicom", "geometry", "preprocess", "masks", "decode", "pack")
    asked = trained or (settings.size, settings.fit, settings.foreground, settings.channels)
    key = key_of(code, asked, stamps, manifest.mask_kind, manifest.masks and (manifest.classes, manifest.background))

    def build(folder: Path) -> None:
        shaping = trained or _geometry(manifest, settings)
        home = stamps[0] if isinstance(images, Store) else os.path.commonpath(map(os.path.abspath, images))
        name = f"decoding-{key_of(code, shaping, home, manifest.mask_kind)}"
        with locked(root, name):
            (root / name).mkdir(exist_ok=True)
            lots = plan_lots(stamps, root / name)
            _foresee_space(manifest, lots, shaping, root)
            notes = decode(manifest, lots, shaping)
            preprocess = trained or _intensity(shaping, notes, settings.channels)
            _assemble(manifest, lots, notes, preprocess, trained is not None, folder)
            shutil.rmtree(root / name)

    folder = cached(root, f"pack-{key}", build)
    about, arrays = json.loads((folder / "about.json").read_text()), _load(folder)
    preprocess = Preprocess.from_dict(about["preprocess"])
    if not trained and settings.size is None and manifest.masks is None and preprocess.size:
        log.info("Images are packed at %d×%d; data.size chooses another size", *preprocess.size)
    dtype = np.dtype(preprocess.dtype)
    if manifest.masks is None:
        shape = (*arrays.pop("sizes")[0].tolist(), preprocess.channels)
        return Packed(Store((Part(folder / "pixels", 0, len(images)),), shape, dtype), preprocess, **arrays)
    rows = int(arrays["sizes"].prod(axis=1).sum())
    pixels = Store((Part(folder / "pixels", 0, rows),), (preprocess.channels,), dtype)
    classes = Store((Part(folder / "masks", 0, rows),), (), np.dtype(np.uint8))
    return Packed(pixels, preprocess, masks=classes, classes=about["classes"], **arrays)


def _load(folder: Path) -> dict[str, Any]:
    with np.load(folder / "arrays.npz") as arrays:
        return dict(arrays)


def _digest(pixels: NDArray[Any]) -> int:
    return xxhash.xxh3_64_intdigest(pixels.reshape(-1).view(np.uint8).data, seed=len(pixels))


def _is_blank(pixels: NDArray[Any]) -> bool:
    return pixels[0, 0].tobytes() == pixels[-1, -1].tobytes() and bool((pixels == pixels[0, 0]).all())


def _digest_store(store: Store, folder: Path) -> None:
    digests, blank = np.empty(len(store), np.uint64), np.empty(len(store), bool)
    step = max(1, 2**23 // math.prod(store.row_shape))

    def work(start: int) -> int:
        rows = store.take(np.arange(start, min(start + step, len(store))))
        digests[start : start + step] = [_digest(row) for row in rows]
        blank[start : start + step] = [_is_blank(row) for row in rows]
        return len(rows)

    with progress("Checking", len(store)) as bar:
        for count in in_parallel(work, range(0, len(store), step)):
            bar.update(count)
    np.savez(folder / "arrays.npz", digests=digests, blank=blank)


def _geometry(manifest: Manifest, settings: DataSettings) -> Preprocess:
    size = (settings.size, settings.size) if isinstance(settings.size, int) else settings.size
    if size and max(size) > MAX_SIDE:
        raise InputError(f"data.size={settings.size} is past the limit of {MAX_SIDE:,} pixels a side: lower it.")
    if manifest.masks is None:
        size = size or _default_size(manifest.images)
    elif size and manifest.mask_kind == "edges":
        raise InputError("Resizing would break the thin lines of edge masks: set data.size=null.")
    elif settings.foreground and not size:
        raise InputError("data.foreground crops and then resizes: set data.size as well.")
    return Preprocess(size, fit=settings.fit, foreground=settings.foreground)


def _default_size(images: list[Path] | Store) -> tuple[int, int]:
    def header(path: Path) -> tuple[int, int] | None:
        try:
            return image_size(path)
        except InputError:
            return None  # decoding reports it

    if isinstance(images, Store):
        sizes = [(images.row_shape[0], images.row_shape[1])]
    else:
        sizes = []
        with progress("Measuring", len(images)) as bar:
            for path in images:
                sizes += filter(None, [header(path)])
                bar.update()
    if len(set(sizes)) == 1 and max(sizes[0]) <= OWN_SIZE_UP_TO:
        return sizes[0]
    # Square, as the eight transforms need, and no larger than the typical image.
    side = min(DEFAULT_SIDE, 8 * math.ceil(np.median([max(size) for size in sizes] or [DEFAULT_SIDE]) / 8))
    return side, side


def _foresee_space(manifest: Manifest, lots: dict[Path, range], shaping: Preprocess, root: Path) -> None:
    """Refuse at once, not after an hour. The lots and the array made of them lie side by side for a moment."""
    count = len(manifest.images)
    if count > 256:
        trial = [decode_one(manifest, index, shaping)[1] for index in range(0, count, count // 4)]
        each = np.mean([sum(array.nbytes for array in arrays) for arrays in trial])
        to_decode = sum(len(rows) for lot, rows in lots.items() if not lot.exists())
        need_space(root, int(each * (count + to_decode)), SMALLER)


def _intensity(shaping: Preprocess, notes: list[Note], channels: int | None) -> Preprocess:
    """One white point for all 16-bit files, so that a dark image stays darker than a bright one."""
    good = [note for note in notes if not note.problem]
    peaks = [note.peak for note in good if note.bits >= 16]
    white = white_for(max(peaks), math.gcd(*(note.step for note in good if note.bits >= 16))) if peaks else None
    brightness = [note.peak / _white(note, white) for note in good]
    if white and (dark := sum(peak * 16 <= white for peak in peaks)):
        log.warning(
            "%d of %d 16-bit files use under a sixteenth of the range 0-%d and will look nearly black. "
            "If they hold fewer bits than the others, save all at one depth",
            *(dark, len(peaks), white),
        )
    return replace(
        shaping,
        channels=channels or max((note.shape[2] for note in good), default=1),
        dtype="uint16" if any(note.bits > 8 for note in good) else "uint8",
        white=white,
        dim=round(min(brightness, default=0.5) if white else float(np.quantile(brightness or [0.5], 0.01)), 4),
    )


def _white(note: Note, deep: int | None) -> int:
    return deep if deep and note.bits >= 16 else 2**note.bits - 1


def _assemble(
    manifest: Manifest, lots: dict[Path, range], notes: list[Note], preprocess: Preprocess, unseen: bool, folder: Path
) -> None:
    """Packing's quick half: the lots, toned alike, end to end."""
    problems = {index: note.problem for index, note in enumerate(notes) if note.problem}
    segmented = manifest.masks is not None and not problems
    table: dict[int, int] = {}
    classes = None
    if manifest.masks and segmented:
        found = [list(note.codes) for note in notes]
        table, classes = masks.class_table(
            found, manifest.classes, manifest.mask_kind, manifest.masks[0], manifest.background
        )
    area = sum(math.prod(note.shape[:2]) for note in notes)
    need_space(folder.parent, area * (preprocess.channels * np.dtype(preprocess.dtype).itemsize + segmented), SMALLER)

    digests, mask_digests = np.zeros((2, len(notes)), np.uint64)
    blank, rim = np.zeros(len(notes), bool), np.zeros(2, np.int64)
    with (
        (folder / "pixels").open("wb") as pixel_file,
        (folder / "masks").open("wb") as mask_file,
        progress("Packing", len(notes)) as bar,
    ):
        for lot, rows in lots.items():
            with lot.open("rb") as file:
                for index in (index for index in rows if index not in problems):
                    note = notes[index]
                    white = _white(note, preprocess.white)
                    if unseen:
                        name = "An image" if isinstance(manifest.images, Store) else str(manifest.images[index])
                        white = preprocess.white_of(note.bits, note.peak, note.step, name)
                    pixels = preprocess.tone(np.load(file), white)
                    digests[index], blank[index] = _digest(pixels), _is_blank(pixels)
                    codes = np.load(file) if manifest.masks is not None else None
                    if not problems:
                        pixel_file.write(pixels.tobytes())
                    if segmented and codes is not None:
                        mask = masks.to_classes(codes, table)
                        mask_digests[index] = _digest(mask)
                        mask_file.write(mask.tobytes())
                        rim += masks.count_white_rim(codes)
            bar.update(len(rows))
    if problems:
        raise Unreadable(problems, digests, blank)
    if not manifest.background and rim[0] > 0.95 * rim[1] and table[255] not in (0, UNLABELLED):
        raise InputError(
            "The masks are white all around their borders. If white is the background, set data.background=white; "
            "if it is a class, data.background=black."
        )

    sizes = np.array([note.shape[:2] for note in notes], np.int64)
    windows = np.array([note.window for note in notes], np.float64)
    found_in_files: dict[str, Any] = {
        "sizes": sizes,
        "windows": windows,
        "patients": np.array([note.patient for note in notes], str),
    }
    np.savez(folder / "arrays.npz", digests=digests, blank=blank, mask_digests=mask_digests, **found_in_files)
    (folder / "about.json").write_text(json.dumps({"preprocess": preprocess.to_dict(), "classes": classes}))
