"""DICOM as a viewer shows it: the modality transform, the VOI transform, then one inversion (PS3.3 C.11)."""

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import apply_color_lut, get_decoder, pixel_array
from pydicom.pixels.decoders.base import DecodeRunner

from rfgabor.data.formats import Header, Samples
from rfgabor.errors import InputError


def dicom_header(file: BinaryIO) -> Header:
    header = dcmread(file, stop_before_pixels=True, force=True)
    if not header.get("Rows") or not header.get("Columns"):
        raise InputError("it holds no DICOM image. Replace or remove it.")

    def decode(display: bool) -> Samples:
        file.seek(0)
        return _decode(dcmread(file, force=True), display)

    several, patient = int(header.get("NumberOfFrames") or 1) > 1, str(header.get("PatientID") or "")
    return Header(header.Rows, header.Columns, several, decode, patient=patient)


def _decode(dicom: Dataset, display: bool) -> Samples:
    if "TransferSyntaxUID" not in dicom.file_meta:
        dicom.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian  # the standard's default
    syntax = dicom.file_meta.TransferSyntaxUID
    stored = pixel_array(dicom, index=0, decoding_plugin="imagecodecs" if syntax in _CODED_HERE else "")  # YBR → RGB
    bits = int(dicom.get("BitsStored") or dicom.BitsAllocated)
    if dicom.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, dicom)[..., :3]
        return Samples((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8), 8)
    if stored.ndim == 3 or not display:
        return Samples(np.atleast_3d(stored), bits)
    if bits > 16:
        raise InputError(f"it has {bits} bits a pixel. Save it with 8 to 16.")

    # Transform each possible value once, not each pixel.
    lowest = -(2 ** (bits - 1)) if dicom.PixelRepresentation else 0
    brightness, bits = _brightness(np.arange(lowest, lowest + 2**bits), dicom, max(bits, 8))
    if dicom.PhotometricInterpretation == "MONOCHROME1" or dicom.get("PresentationLUTShape") == "INVERSE":
        brightness = 1 - brightness
    table = np.rint(brightness.clip(0, 1) * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)
    return Samples(table.take(stored.astype(np.int32) - lowest if lowest else stored, mode="clip")[..., None], bits)


def _brightness(values: NDArray[Any], dicom: Dataset, bits: int) -> tuple[NDArray[Any], int]:
    """0 for black and 1 for white, and the depth to keep. It depends on the header only, never on the pixels."""
    if dicom.get("ModalityLUTSequence"):
        values, _ = _look_up(values, dicom.ModalityLUTSequence[0], dicom)
    else:
        values = values * float(dicom.get("RescaleSlope") or 1) + float(dicom.get("RescaleIntercept") or 0)

    if dicom.get("VOILUTSequence") and dicom.VOILUTSequence[0].get("LUTData"):
        values, depth = _look_up(values, dicom.VOILUTSequence[0], dicom)
        return values / (2**depth - 1), max(depth, 8)
    centre, width = (np.ravel(dicom.get(key) or 0).astype(float)[0] for key in ("WindowCenter", "WindowWidth"))
    if width <= 0:
        return (values - values.min()) / (np.ptp(values) or 1), bits
    if dicom.get("VOILUTFunction") == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width), bits
    if dicom.get("VOILUTFunction") != "LINEAR_EXACT" and width > 1:
        centre, width = centre - 0.5, width - 1
    return (values - centre) / width + 0.5, bits


def _look_up(values: NDArray[Any], item: Dataset, dicom: Dataset) -> tuple[NDArray[Any], int]:
    """pydicom's own lookup wraps its index around when a table of 8-bit entries has more than 256 of them."""
    entries, first, depth = item.LUTDescriptor
    table = item.LUTData
    if isinstance(table, bytes):
        word = "<u2" if dicom.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        table = np.frombuffer(table, word if len(table) >= 2 * (entries or 2**16) else "u1")
    return np.asarray(table, float).take(np.rint(values - first).astype(int), mode="clip"), depth


# A pydicom decoding plugin. Lossless JPEG, 12-bit JPEG and JPEG-LS are common in radiology archives, and imagecodecs,
# which we need for TIFF anyway, reads them all. The three names below are the ones that pydicom looks for.
_CODED_HERE = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGLSNearLossless)
DECODER_DEPENDENCIES = dict.fromkeys(_CODED_HERE, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in _CODED_HERE


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    import imagecodecs

    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        array = imagecodecs.jpegls_decode(frame)
    else:  # equal colour spaces leave the conversion to pydicom, which knows what the DICOM header says
        space = "RGB" if runner.samples_per_pixel == 3 else None
        array = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * array.itemsize)
    return array.tobytes()


for _syntax in _CODED_HERE:
    get_decoder(_syntax).add_plugin("imagecodecs", (__name__, "decode_frame"))
