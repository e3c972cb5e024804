"""The file formats behind images.py. Each gives a header at once, and its samples only when asked."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgabor.errors import InputError

DICOM_SUFFIXES = {".dcm", ".dicom", ".dic", ".ima"}
SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", *DICOM_SUFFIXES}
_PILLOW = {b"\x89PNG": "Png", b"\xff\xd8\xff": "Jpeg", b"BM": "Bmp", b"GIF8": "Gif", b"RIFF": "WebP"}
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 274  # the tag's number, in EXIF and TIFF alike


class Samples(NamedTuple):
    values: NDArray[Any]  # (H, W, 1) or (H, W, 3)
    bits: int
    alpha: NDArray[Any] | None = None  # (H, W), of the same depth


class Header(NamedTuple):
    height: int
    width: int
    several_frames: bool
    decode: Callable[[bool], Samples]  # True: for display. False: stored numbers, which in a mask are classes.
    orientation: int = 1
    patient: str = ""


def without_suffix(name: str) -> str:
    """Only an image's suffix goes: a DICOM file named 1.2.840.7 keeps its last number."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


def is_dicom(start: bytes) -> bool:
    return start[128:132] == b"DICM"


def read_header(file: BinaryIO, suffix: str) -> Header:
    """The content decides the format, since files often carry the wrong suffix."""
    start = file.read(132)
    file.seek(0)
    if not is_dicom(start):
        if start.startswith(_TIFF):
            return _tiff_header(file)
        for magic, plugin in _PILLOW.items():
            if start.startswith(magic):
                return _pillow_header(file, plugin, start)
        if suffix not in DICOM_SUFFIXES:  # old DICOM files have no signature
            raise InputError("it is not a PNG, JPEG, TIFF, BMP, GIF, WebP or DICOM image. Replace or remove it.")
    from rfgabor.data.dicom import dicom_header

    return dicom_header(file)


def _split_alpha(array: NDArray[Any], bits: int) -> Samples:
    array = np.atleast_3d(array)
    return Samples(array, bits) if array.shape[2] % 2 else Samples(array[..., :-1], bits, array[..., -1])


def _pillow_header(file: BinaryIO, plugin: str, start: bytes) -> Header:
    from PIL import Image

    # Not Image.open, which tries one format after another and has a size limit of its own.
    image = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(file)
    exif = Image.Exif()
    if "exif" in image.info:
        exif.load(image.info["exif"])

    def decode(display: bool) -> Samples:
        if plugin == "Png" and start[24] == 16:  # Pillow would cut 16-bit colour down to 8 bits
            from imagecodecs import png_decode

            file.seek(0)
            return _split_alpha(png_decode(file.read()), 16)
        if not display and image.mode == "P" and not any(image.getpalette()):  # class numbers, saved without colours
            return _split_alpha(np.asarray(image), 8)
        if image.has_transparency_data:
            return _split_alpha(np.asarray(image.convert("RGBA")), 8)
        mode = "L" if image.mode in ("1", "L") else "RGB"
        return _split_alpha(np.asarray(image if image.mode == mode else image.convert(mode)), 8)

    return Header(image.height, image.width, getattr(image, "is_animated", False), decode, exif.get(_ORIENTATION, 1))


def _tiff_header(file: BinaryIO) -> Header:
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

    tiff = TiffFile(file)
    page = tiff.pages.first
    # Smaller pages are thumbnails or the levels of a pyramid.
    several = page.imagedepth > 1 or any(p.index and p.size >= page.size for p in tiff.pages)
    kind, bits = page.photometric, int(np.max(page.bitspersample))
    colour = kind == PHOTOMETRIC.RGB or (kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG)
    if not colour and kind not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE):
        raise InputError(f"its colours are stored as {PHOTOMETRIC(kind).name}. Save it as grey or RGB.")
    has_alpha = any(extra != EXTRASAMPLE.UNSPECIFIED for extra in page.extrasamples)
    if page.samplesperpixel - has_alpha not in (1, 3):
        raise InputError(f"it has {page.samplesperpixel} channels. Save it as grey or RGB.")

    def decode(display: bool) -> Samples:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, H, W, samples)
        array = planes.transpose(1, 2, 0, 3).reshape(page.imagelength, page.imagewidth, -1)
        values, _, alpha = _split_alpha(array.astype(np.uint8) if bits == 1 else array, bits)
        if kind == PHOTOMETRIC.PALETTE and (display or np.asarray(page.colormap).any()):
            colours = np.asarray(page.colormap).T
            colours = colours >> 8 if colours.max() > 255 else colours
            return Samples(colours.astype(np.uint8)[values[..., 0]], 8, alpha)
        if kind == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            values = 2**bits - 1 - values
        return Samples(values, bits, alpha)

    return Header(page.imagelength, page.imagewidth, several, decode, int(page.tags.valueof(_ORIENTATION, 1)))
