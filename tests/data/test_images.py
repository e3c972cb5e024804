import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from rfgabor.data.images import COLOUR, find_images, image_size, read_image, read_mask
from rfgabor.errors import InputError

RNG = np.random.default_rng(0)
GREY = RNG.integers(256, size=(6, 9), dtype=np.uint8)
RGB = RNG.integers(256, size=(6, 9, 3), dtype=np.uint8)
DEEP = RNG.integers(2**16, size=(6, 9, 3), dtype=np.uint16)


def saved(path, image, **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def assert_reads(path, pixels, bits=8):
    picture = read_image(path)
    np.testing.assert_array_equal(picture.pixels, np.atleast_3d(pixels), strict=True)
    assert picture.bits == bits
    assert image_size(path) == pixels.shape[:2]


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_a_grey_picture_is_the_same_in_every_mode(tmp_path, suffix, mode):
    assert_reads(saved(tmp_path / f"a.{suffix}", Image.fromarray(GREY).convert(mode)), GREY)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.png", {}), ("a.bmp", {}), ("a.tif", {"compression": "tiff_lzw"}), ("a.webp", {"lossless": True})],
)
def test_a_colour_picture_is_the_same_in_every_format(tmp_path, name, options):
    assert_reads(saved(tmp_path / name, RGB, **options), RGB)


def test_the_content_decides_the_format(tmp_path):
    path = saved(tmp_path / "a.png", RGB, format="JPEG")
    assert_reads(path, np.asarray(Image.open(path)))


@pytest.mark.parametrize("pixels", [DEEP, DEEP[..., 0].copy(), DEEP[..., 0] >> 4])
def test_sixteen_bits_keep_their_range(tmp_path, pixels):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    tifffile.imwrite(tmp_path / "a.tif", pixels, byteorder=">", compression="lzw")
    assert_reads(tmp_path / "a.png", pixels, 16)
    assert_reads(tmp_path / "a.tif", pixels, 16)


def test_tiff_layouts(tmp_path):
    tifffile.imwrite(tmp_path / "planes.tif", RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    tifffile.imwrite(tmp_path / "white.tif", 255 - GREY, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "signed.tif", (DEEP[..., 0].astype(int) - 2**15).astype(np.int16))
    with tifffile.TiffWriter(tmp_path / "thumbnail.tif") as file:
        file.write(RGB)
        file.write(RGB[::2, ::2], subfiletype=1)
    assert_reads(tmp_path / "planes.tif", RGB)
    assert_reads(tmp_path / "white.tif", GREY)
    assert_reads(tmp_path / "signed.tif", DEEP[..., 0], 16)
    assert_reads(tmp_path / "thumbnail.tif", RGB)


def test_a_tiff_with_jpeg_inside_is_rgb(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.tile(RGB, (4, 4, 1)), compression="jpeg")
    np.testing.assert_allclose(
        read_image(tmp_path / "a.tif").pixels, np.array(Image.open(tmp_path / "a.tif"), int), atol=1
    )


def test_transparent_parts_are_black(tmp_path):
    alpha = np.where(GREY > 100, 255, 0).astype(np.uint8)
    assert_reads(saved(tmp_path / "a.png", np.dstack([RGB, alpha])), RGB * (alpha[..., None] > 0))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    for name in "a.jpg", "a.png":
        upright = np.asarray(ImageOps.exif_transpose(Image.open(saved(tmp_path / name, RGB, exif=exif))))
        assert_reads(tmp_path / name, upright)
    tifffile.imwrite(tmp_path / "a.tif", RGB, extratags=[(274, "H", 1, orientation)])
    assert_reads(tmp_path / "a.tif", upright)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_a_mask_is_the_same_in_every_mode(tmp_path, suffix, mode):
    mask = (GREY > 127).astype(np.uint8) * 255
    path = saved(tmp_path / f"a.{suffix}", Image.fromarray(mask).convert(mode))
    np.testing.assert_array_equal(read_mask(path), mask)


def test_mask_colours_get_distinct_codes(tmp_path):
    palette = Image.fromarray(GREY % 4)
    palette.putpalette([0, 0, 0, 0, 0, 1, 1, 1, 1, 255, 0, 0])
    expected = np.array([0, COLOUR + 1, 1, COLOUR + 0xFF0000])[GREY % 4]
    for name, mode in ("a.png", "P"), ("a.gif", "P"), ("a.tif", "P"), ("b.png", "RGB"), ("c.png", "RGBA"):
        np.testing.assert_array_equal(read_mask(saved(tmp_path / name, palette.convert(mode))), expected)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_palette_without_colours_keeps_its_classes(tmp_path, name):
    palette = Image.fromarray(GREY % 4)
    palette.putpalette(bytes(768))
    np.testing.assert_array_equal(read_mask(saved(tmp_path / name, palette)), GREY % 4)


@pytest.mark.parametrize("ink", [0, 255])
def test_a_mask_drawn_on_a_transparent_layer(tmp_path, ink):
    mask = (GREY > 127).astype(np.uint8) * 255
    np.testing.assert_array_equal(read_mask(saved(tmp_path / "a.png", np.dstack([np.full_like(RGB, ink), mask]))), mask)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_class_numbers_survive_any_type(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", (GREY % 3).astype(dtype))
    np.testing.assert_array_equal(read_mask(tmp_path / "a.tif"), GREY % 3)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    content = bytearray(saved(tmp_path / "a.png", GREY).read_bytes())
    content[16:24] = struct.pack(">II", 60_000, 50_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.png: 60000×50000 pixels is past the limit"):
        image_size(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.gif"])
def test_several_frames_are_refused(tmp_path, name):
    saved(tmp_path / name, GREY, save_all=True, append_images=[Image.fromarray(255 - GREY)])
    with pytest.raises(InputError, match="several frames"):
        image_size(tmp_path / name)


@pytest.mark.parametrize("read", [read_image, read_mask])
def test_every_failure_names_the_file(tmp_path, read):
    for name in "cut.png", "cut.jpg", "cut.tif":
        path = saved(tmp_path / name, np.tile(RGB, (9, 9, 1)))
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.dcm").write_text("not an image")
    tifffile.imwrite(tmp_path / "float.tif", RNG.random((4, 4), np.float32))
    for path in [*tmp_path.iterdir(), tmp_path / "absent.png", tmp_path]:
        with pytest.raises(InputError, match=path.name):
            read(path)


def test_finding_images(tmp_path):
    wanted = ["a/B.PNG", "a/b/c.Tiff", "d.jpeg", "e/1.2.840.7", "e/IM0001"]
    stray = ["a/._B.PNG", ".ipynb_checkpoints/x.png", "__MACOSX/x.png", "Thumbs.db", "e/DICOMDIR", "x.csv"]
    for name in wanted + stray:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(bytes(128) + b"DICM")
    (tmp_path / "README").write_text("no image")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "f").symlink_to(tmp_path / "a/b")
    assert find_images(tmp_path) == [tmp_path / name for name in [*wanted, "f/c.Tiff"]]
    with pytest.raises(InputError, match="absent"):
        find_images(tmp_path / "absent")
