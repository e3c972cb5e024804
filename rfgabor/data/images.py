"""One reader for image files. A picture gives the same pixels whichever format or colour mode holds it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgabor.data.formats import SUFFIXES, Header, Samples, is_dicom, read_header
from rfgabor.errors import InputError

MAX_SIDE = 10_000  # an image may hold MAX_SIDE² pixels, in any shape
COLOUR = 1 << 24  # a mask's code for a colour is COLOUR + 0xRRGGBB, which no grey level reaches
_SYSTEM_NAMES = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found", "dicomdir"}

# What makes an array upright, by EXIF orientation.
_UPRIGHT: dict[int, Callable[[NDArray[Any]], NDArray[Any]]] = {
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a),
}


class Picture(NamedTuple):
    pixels: NDArray[Any]  # (H, W, C), uint8 or uint16; C is 1 for a grey picture, even in an RGB file, and otherwise 3
    bits: int  # 8 to 16: white is 2**bits - 1
    patient: str = ""  # as a DICOM header names them


def read_image(path: Path) -> Picture:
    """The picture as a viewer shows it: upright, with bright meaning bright, and transparent parts on black."""
    with _opened(path) as header:
        values, bits, alpha = _upright(header, header.decode(True))
    if values.dtype.kind != "u" or bits > 16:
        values, bits = _as_16_bits(values, path), 16
    if alpha is not None and alpha.any():  # some writers leave an unused alpha channel at 0
        values = np.rint(values * (alpha / np.float32(2**bits - 1))[..., None]).astype(values.dtype)
    if bits < 8:
        values, bits = np.rint(values * (255 / (2**bits - 1))), 8
    pixels = np.require(_fewest_channels(values), np.uint8 if bits == 8 else np.uint16, ["C", "W"])
    return Picture(pixels, bits, header.patient)


def read_mask(path: Path) -> NDArray[np.int32]:
    """(H, W) codes: a grey level is itself, a colour is COLOUR + 0xRRGGBB, and transparent is 0."""
    with _opened(path) as header:
        values, bits, alpha = _upright(header, header.decode(False))
    values = _fewest_channels(values)
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.rint(values))).all():
        raise InputError(f"{path}: a mask must hold whole numbers, one for each class, but this holds fractions.")
    codes = values.astype(np.int32)
    if bits == 1:
        codes *= 255
    elif bits == 16 and (codes.shape[2] == 3 or not (codes % 257).any()):  # 8-bit levels, stretched
        codes >>= 8
    if codes.shape[2] == 3:
        red, green, blue = codes.transpose(2, 0, 1)
        codes = np.where((red == green) & (green == blue), red, COLOUR + (red << 16) + (green << 8) + blue)
    else:
        codes = codes[..., 0]
    if alpha is not None and not alpha.all():
        codes = np.where(alpha > 0, codes, 0)
        if not codes.any():  # drawn in black on a transparent layer
            codes[alpha > 0] = 255
    return np.ascontiguousarray(codes, np.int32)


def image_size(path: Path) -> tuple[int, int]:
    """(H, W) of what `read_image` would return, from the header alone."""
    with _opened(path) as header:
        return (header.width, header.height) if header.orientation in (5, 6, 7, 8) else (header.height, header.width)


def find_images(root: Path) -> list[Path]:
    """Every image file under `root`, sorted. Links are followed; hidden and system files are left out."""
    root = Path(root)
    return [root / name for name in relative_images(root)]


def relative_images(root: Path) -> list[str]:
    """The same files as `find_images`, as paths from `root` with forward slashes."""
    try:
        return list(_walk(root, "", frozenset()))
    except OSError as error:
        raise InputError(f"Cannot list the images in {error.filename or root}: {error.strerror}.") from error


def _walk(folder: Path, prefix: str, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that we are inside
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        name = entry.name.lower()
        if name.startswith(".") or name in _SYSTEM_NAMES or name == "contact_sheet.png":  # the check's own
            continue
        _, dot, suffix = name.rpartition(".")
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
        elif dot + suffix in SUFFIXES:
            yield prefix + entry.name
        elif not (dot and suffix.isalpha()) and entry.is_file():  # scanners write IM0001 or 1.2.840.113619.2
            with (folder / entry.name).open("rb") as file:
                if is_dicom(file.read(132)):
                    yield prefix + entry.name


@contextmanager
def _opened(path: Path) -> Iterator[Header]:
    """Refuses what is past our limits before any pixel is decoded, and names the file in every failure."""
    file: BinaryIO
    try:
        with Path(path).open("rb") as file:
            header = read_header(file, Path(path).suffix.lower())
            if header.several_frames:
                raise InputError("it holds several frames, and images must be 2-D. Save each frame as a file.")
            if header.height * header.width > MAX_SIDE**2:
                raise InputError(
                    f"{header.width}×{header.height} pixels is past the limit of {MAX_SIDE**2 // 10**6} megapixels. "
                    "Shrink it, or cut it into tiles."
                )
            if not header.height * header.width:
                raise InputError("it holds no pixels. Remove it.")
            yield header
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # the decoders raise all kinds of exception on a damaged file
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: cannot be read ({reason}). Replace or remove it.") from error


def _upright(header: Header, samples: Samples) -> Samples:
    if (turn := _UPRIGHT.get(header.orientation)) is None:
        return samples
    return Samples(turn(samples.values), samples.bits, None if samples.alpha is None else turn(samples.alpha))


def _fewest_channels(values: NDArray[Any]) -> NDArray[Any]:
    # The middle row settles most colour pictures at once.
    if values.shape[2] == 3 and all(
        (part[..., 0] == part[..., 1]).all() and (part[..., 0] == part[..., 2]).all()
        for part in (values[len(values) // 2], values)
    ):
        return values[..., :1]
    return values


def _as_16_bits(values: NDArray[Any], path: Path) -> NDArray[np.uint16]:
    if values.dtype == np.int16:  # like signed DICOM: the lowest value that the type can hold is black
        return (values.astype(np.int32) + 2**15).astype(np.uint16)
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < 2**16:
        return values.astype(np.uint16)
    raise InputError(f"{path}: {values.dtype} pixels do not say which value is white. Save it with 8 to 16 bits.")
