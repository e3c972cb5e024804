import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_modality_lut, apply_windowing, convert_color_space

from rfgabor.data.images import image_size, read_image, read_mask
from rfgabor.data.prepare import prepare
from rfgabor.data.settings import DataSettings
from rfgabor.errors import InputError

RNG = np.random.default_rng(0)
TWELVE = RNG.integers(4096, size=(32, 40), dtype=np.uint16)
RGB = RNG.integers(256, size=(32, 40, 3), dtype=np.uint8)


def dicom(pixels, photometric="MONOCHROME2", bits=12, **tags):
    dataset = Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(tags)
    return dataset


@pytest.fixture
def read(tmp_path):
    def write_and_read(dataset, reader=read_image):
        dataset.save_as(tmp_path / "IM0001", enforce_file_format=True)
        return reader(tmp_path / "IM0001")

    return write_and_read


def test_stored_values_and_depth_are_kept(read):
    picture = read(dicom(TWELVE))
    np.testing.assert_array_equal(picture.pixels, TWELVE[..., None], strict=True)
    assert picture.bits == 12
    assert read(dicom(TWELVE), image_size) == (32, 40)


@pytest.mark.parametrize("tags", [{}, {"PresentationLUTShape": "INVERSE"}])
def test_monochrome1_is_inverted_once(read, tags):
    np.testing.assert_array_equal(read(dicom(4095 - TWELVE, "MONOCHROME1", **tags)).pixels[..., 0], TWELVE)


@pytest.mark.parametrize(
    ("patients", "group_by", "groups"), [(10, "patient", 10), (10, "image", 20), (1, "patient", 20)]
)
def test_headers_name_the_patients_unless_all_share_one_id(tmp_path, patients, group_by, groups):
    for number in range(20):
        (path := tmp_path / f"{number % 2}/{number}.dcm").parent.mkdir(exist_ok=True)
        dicom(np.roll(TWELVE, number), PatientID=f"P{number % patients}").save_as(path, enforce_file_format=True)
    settings = DataSettings(name="folder", target="rfgabor.data.folder.folder", root=str(tmp_path), group_by=group_by)
    assert len(set(prepare(settings).groups)) == groups


def test_a_placeholder_beside_real_ids_is_no_patient(tmp_path):
    for number in range(30):
        (path := tmp_path / f"{number % 2}/{number}.dcm").parent.mkdir(exist_ok=True)
        patient = f"P{number // 2}" if number < 10 else "Anonymous"
        dicom(np.roll(TWELVE, number), PatientID=patient).save_as(path, enforce_file_format=True)
    settings = DataSettings(name="folder", target="rfgabor.data.folder.folder", root=str(tmp_path))
    assert len(set(prepare(settings).groups)) == 25


def test_signed_values_start_at_black(read):
    np.testing.assert_array_equal(read(dicom(TWELVE.astype(np.int16) - 2048)).pixels[..., 0], TWELVE)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_rescale_then_window_then_inversion(read, function):
    window = {"WindowCenter": [40, 900], "WindowWidth": [2000, 10], "VOILUTFunction": function}
    dataset = dicom(TWELVE, "MONOCHROME1", RescaleSlope=2, RescaleIntercept=-1024, **window)
    expected = 4095 - (apply_windowing(apply_modality_lut(TWELVE, dataset), dataset) + 1024) / 2
    np.testing.assert_allclose(read(dataset).pixels[..., 0], expected, atol=0.501)


def test_a_voi_table_sets_the_depth(read):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [4096, 0, 8])
    item.add_new("LUTData", "OW", (np.arange(4096) >> 4).astype("<u2").tobytes())
    picture = read(dicom(TWELVE, VOILUTSequence=[item]))
    np.testing.assert_array_equal(picture.pixels[..., 0], TWELVE >> 4)
    assert picture.bits == 8


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEG2000Lossless])
def test_compression_that_pydicom_decodes(read, syntax):
    dataset = dicom(TWELVE)
    dataset.compress(syntax)
    np.testing.assert_array_equal(read(dataset).pixels[..., 0], TWELVE)


@pytest.mark.parametrize(("pixels", "photometric", "bits"), [(TWELVE, "MONOCHROME2", 12), (RGB, "RGB", 8)])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless])
def test_lossless_jpeg(read, syntax, pixels, photometric, bits):
    dataset = dicom(pixels, photometric, bits)
    if syntax == uid.JPEGLSLossless:
        frame = imagecodecs.jpegls_encode(pixels)
    else:
        frame = imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, bitspersample=bits)
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([bytes(frame)]), syntax
    np.testing.assert_array_equal(read(dataset).pixels, np.atleast_3d(pixels))


def test_ybr_becomes_rgb(read):
    pixels = read(dicom(convert_color_space(RGB, "RGB", "YBR_FULL"), "YBR_FULL", 8)).pixels
    np.testing.assert_allclose(pixels.astype(int), RGB, atol=1)


def test_a_palette_becomes_rgb(read):
    colours = RNG.integers(256, size=(256, 3))
    dataset = dicom(RGB[..., 0].copy(), "PALETTE COLOR", 8)
    for name, table in zip(("Red", "Green", "Blue"), colours.T, strict=True):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", (table * 257).astype("<u2").tobytes())
    np.testing.assert_array_equal(read(dataset).pixels, colours[RGB[..., 0]])


def test_a_mask_is_not_windowed(read):
    np.testing.assert_array_equal(read(dicom(TWELVE % 3, WindowCenter=1, WindowWidth=2), read_mask), TWELVE % 3)


def test_a_file_without_a_preamble(tmp_path):
    dataset = dicom(TWELVE)
    del dataset.file_meta
    dataset.save_as(tmp_path / "a.dcm", implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(read_image(tmp_path / "a.dcm").pixels[..., 0], TWELVE)


def test_several_frames_are_refused(read):
    with pytest.raises(InputError, match="IM0001: it holds several frames"):
        read(dicom(np.stack([TWELVE, TWELVE])), image_size)
