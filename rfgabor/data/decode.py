"""Packing's slow half: every image decoded once, on all cores, into small lots that outlive an interruption."""

import json
import os
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from rfgabor.data import geometry, masks
from rfgabor.data.cache import key_of
from rfgabor.data.images import read_image
from rfgabor.data.manifest import Manifest
from rfgabor.data.preprocess import Preprocess
from rfgabor.data.store import Store
from rfgabor.data.threads import in_parallel
from rfgabor.errors import InputError
from rfgabor.files import atomic

LOT = 16  # images, on average


@dataclass(frozen=True, slots=True)
class Note:
    """What decoding learned of one image."""

    problem: str = ""
    shape: Sequence[int] = ()
    bits: int = 8
    peak: int = 0
    step: int = 1
    window: Sequence[float] = ()
    codes: Sequence[int] = ()
    patient: str = ""


def progress(what: str, total: int) -> "tqdm[Any]":
    return tqdm(desc=what, total=total, unit="image", delay=1, leave=False)


def plan_lots(stamps: list[str], folder: Path) -> dict[Path, range]:
    """Lots end where a stamp says so, not at fixed counts: mending or dropping a file spoils only its own lot."""
    lots, start = {}, 0
    seen: Counter[str] = Counter()  # a table may list the same files twice
    for stop, stamp in enumerate(stamps, 1):
        if zlib.crc32(os.fsencode(stamp)) % LOT == 0 or stop - start == 4 * LOT or stop == len(stamps):
            name = key_of(stamps[start:stop])
            seen[name] += 1
            lots[folder / f"{name}-{seen[name]}.lot"] = range(start, stop)
            start = stop
    return lots


def decode_one(manifest: Manifest, index: int, preprocess: Preprocess) -> tuple[Note, list[NDArray[Any]]]:
    """An image's pixels and, if it has a mask, that mask's codes; or only a note of what is wrong."""
    try:
        if isinstance(manifest.images, Store):
            pixels = manifest.images.take(np.array([index]))[0]
            bits, patient = 8 * pixels.itemsize, ""
        else:
            pixels, bits, patient = read_image(manifest.images[index])
        shaped = preprocess.shape(pixels, bits)
        arrays, found = [shaped.pixels], []
        if manifest.masks is not None:
            roi = manifest.rois[index] if manifest.rois else None
            codes = masks.read_codes(manifest.masks[index], roi, pixels.shape[:2], manifest.mask_kind)
            found = np.unique(codes).tolist()
            arrays.append(geometry.nearest(codes, shaped.window, shaped.pixels.shape[:2], masks.OUTSIDE))
    except InputError as error:
        return Note(str(error)), []
    return Note("", shaped.pixels.shape, bits, shaped.peak, shaped.step, shaped.window, found, patient), arrays


def decode(manifest: Manifest, lots: dict[Path, range], preprocess: Preprocess) -> list[Note]:
    """Write the lots that are not there yet. Each is its arrays end to end, beside a file of notes."""

    def work(lot: Path) -> list[Note]:
        listing = lot.with_suffix(".json")
        if lot.exists() and listing.exists():
            return [Note(*fields) for fields in json.loads(listing.read_text())]
        notes = []
        with atomic(lot) as scratch, scratch.open("wb") as file:
            for index in lots[lot]:
                note, arrays = decode_one(manifest, index, preprocess)
                notes.append(note)
                for array in arrays:
                    np.save(file, array)
        if not any(note.problem for note in notes):  # a failure may pass, as when a decoder is installed
            with atomic(listing) as scratch:
                scratch.write_text(json.dumps([[getattr(note, name) for name in Note.__slots__] for note in notes]))
        return notes

    notes: list[Note] = []
    with progress("Decoding", len(manifest.images)) as bar:
        for some in in_parallel(work, lots):
            notes += some
            bar.update(len(some))
    return notes
