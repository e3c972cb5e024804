import numpy as np
import pytest
from PIL import Image, ImageFilter

from rfgabor.data.manifest import UNLABELLED
from rfgabor.data.masks import class_table, read_codes, to_classes
from rfgabor.errors import InputError

Y, X = np.mgrid[:48, :48]
DISC = (np.hypot(Y - 20, X - 25) < 13).astype(np.uint8)
THREE = DISC * (1 + (X > 25)).astype(np.uint8)
LINES = ((Y % 8 == 0) | (X % 12 == 0)).astype(np.uint8)


def painted(indices, *colours):
    return Image.fromarray(np.array(colours, np.uint8)[indices])


def palette(indices):
    image = Image.fromarray(indices)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    return image


@pytest.fixture
def read(tmp_path):
    def read(*images, suffix=".png", kind="classes", names=(), roi=None, background=None):
        if roi is not None:
            Image.fromarray(roi).save(tmp_path / "roi.png")
            roi = tmp_path / "roi.png"
        codes = []
        for image in images:
            image.save(tmp_path / f"mask{suffix}")
            codes.append(read_codes(tmp_path / f"mask{suffix}", roi, (48, 48), kind))
        table, classes = class_table(
            [np.unique(mask).tolist() for mask in codes], list(names), kind, tmp_path / f"mask{suffix}", background
        )
        return np.array([to_classes(mask, table) for mask in codes]), classes

    return read


def test_binary_masks_mean_the_same_however_each_was_saved(read):
    masks, classes = read(
        painted(DISC, 0, 1),
        painted(DISC, 0, 255),
        Image.fromarray(DISC > 0),
        Image.fromarray(DISC.astype(np.uint16) * 65535),
        painted(DISC, (0, 0, 0, 255), (255, 255, 255, 255)),
        painted(DISC, (9, 9, 9, 0), (255, 255, 255, 255)),
        palette(DISC),
    )
    assert (masks == DISC).all()
    assert classes == ["background", "foreground"]


@pytest.mark.parametrize("colours", [(0, 255), ((0, 0, 0), (255, 0, 0))])
def test_noise_along_an_outline_makes_no_classes(read, colours):
    image = painted(DISC, *colours)
    for masks, classes in read(image, suffix=".jpg"), read(image.filter(ImageFilter.GaussianBlur(0.8))):
        assert len(classes) == 2
        assert (masks != DISC).mean() < 0.01


@pytest.mark.parametrize("colours", [(0, 128, 255), (0, 1, 2), ((0, 0, 0), (255, 0, 0), (0, 255, 0))])
def test_several_classes_in_a_jpeg_are_refused(read, colours):
    with pytest.raises(InputError, match="as PNG"):
        read(painted(THREE, *colours), suffix=".jpg")


@pytest.mark.parametrize(
    "save",
    [
        palette,
        lambda indices: painted(indices, 0, 1, 2),
        lambda indices: painted(indices, 0, 128, 255),
        lambda indices: painted(indices, (255, 255, 255), (0, 0, 255), (255, 0, 0)),
    ],
)
def test_a_mask_that_lacks_a_class_keeps_the_others_numbers(read, save):
    masks, classes = read(save(THREE), save(2 * DISC))
    assert np.array_equal(masks, [THREE, 2 * DISC])
    assert len(classes) == 3


def test_named_classes_are_numbered_as_named(read):
    assert np.array_equal(read(painted(DISC, 0, 2), names="abc")[0][0], 2 * DISC)
    with pytest.raises(InputError, match="names 2 classes"):
        read(painted(THREE, 0, 1, 2), names="ab")
    with pytest.raises(InputError, match="names 2 classes"):
        read(painted(np.where(Y > 44, 3, THREE), 0, 1, 2, 255), names="ab")


def test_255_beside_numbered_classes_is_unlabelled(read):
    assert np.array_equal(read(painted(THREE, 0, 1, 255))[0][0], painted(THREE, 0, 1, UNLABELLED))


def test_a_palette_starts_with_the_background_and_may_end_in_void(read):
    image = Image.fromarray(indices := np.where(Y > 44, np.uint8(255), THREE))
    image.putpalette([68, 1, 84, 33, 145, 140, 253, 231, 37, *[1, 2, 3] * 252, 224, 224, 192])
    assert np.array_equal(read(image)[0][0], indices)


def test_a_white_background_reverses_the_order(read):
    assert np.array_equal(read(painted(THREE, 255, 128, 0), background="white")[0][0], THREE)


def test_two_names_make_the_greys_of_a_resized_mask_two_classes(read):
    halved = painted(np.kron(DISC, np.ones((2, 2), np.uint8))[1:, 1:], 0, 255).crop((0, 0, 96, 96)).reduce(2)
    halved.putpixel((25, 20), 191)
    with pytest.raises(InputError, match="five or two names"):
        read(halved)
    assert read(halved, names="abcde")[0].max() == 4
    assert np.array_equal(read(halved, names="ab")[0][0], np.array(halved) > 127)


def test_edges_are_found_in_either_polarity(read):
    images = painted(LINES, 0, 255), painted(LINES, 255, 0), painted(LINES, (255, 255, 255), (255, 0, 0))
    assert (read(*images, kind="edges")[0] == LINES).all()
    assert (read(*images, kind="edges", background="white")[0] == LINES).all()


def test_grey_or_a_region_leaves_edges_unlabelled(read):
    expected = np.where(DISC, LINES, np.uint8(UNLABELLED))
    assert (read(painted(np.where(DISC, LINES, 2), 255, 0, 128), kind="edges")[0] == expected).all()
    # Black is the commoner level overall, but the rarer one inside the region.
    assert (read(painted(DISC & (1 - LINES), 0, 255), kind="edges", roi=DISC)[0] == expected).all()


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (painted(DISC, 0, 0), {}, "nothing to learn"),
        (painted(DISC, 0, 1), {"roi": 0 * DISC}, "is empty"),
        (Image.fromarray((X * 4 + Y).astype(np.uint8)), {}, "the limit is 100"),
        (Image.fromarray(X < 24), {"kind": "edges"}, "is it an edge mask"),
    ],
)
def test_unusable_masks_are_refused(read, image, options, message):
    with pytest.raises(InputError, match=message):
        read(image, **options)
