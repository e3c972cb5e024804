import json

import numpy as np
import pytest
from PIL import Image

from rfgabor.data.geometry import Window, foreground
from rfgabor.data.preprocess import Preprocess

MODELS = {
    "8 bits": Preprocess((8, 8), 1, dim=0.9),
    "12 bits in 16": Preprocess((8, 8), 1, dtype="uint16", white=4095, dim=0.9),
    "16 bits": Preprocess((8, 8), 3, dtype="uint16", white=65535, dim=0.9),
}


def seen(preprocess, array, folder):
    Image.fromarray(array).save(folder / "image.png")
    return preprocess.load(folder / "image.png") / np.iinfo(preprocess.dtype).max


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("peak", [255, 140, 40])
def test_one_picture_gives_one_input_whatever_file_holds_it(model, peak, tmp_path):
    picture = np.random.default_rng(0).integers(0, peak + 1, (16, 16)).astype(np.uint16)
    expected = seen(MODELS[model], picture.astype(np.uint8), tmp_path)
    assert expected.mean() == pytest.approx(picture.mean() / 255, abs=0.01)
    for copy in picture * 257, picture * 16, np.dstack([picture] * 3).astype(np.uint8):
        assert np.abs(seen(MODELS[model], copy, tmp_path) - expected).max() < 1.5 / 255


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("white", [4095, 65535])
def test_truly_deep_files_are_read_at_their_depth(model, white, tmp_path):
    picture = np.random.default_rng(0).uniform(0, 0.8, (8, 8, 1))
    assert (
        np.abs(seen(MODELS[model], np.rint(picture[..., 0] * white).astype(np.uint16), tmp_path) - picture).max()
        < 0.003
    )


def test_a_dark_file_from_the_same_scanner_stays_dark(tmp_path):
    picture = np.random.default_rng(0).integers(0, 600, (8, 8, 1)).astype(np.uint16)
    assert np.allclose(seen(MODELS["12 bits in 16"], picture[..., 0], tmp_path), picture / 4095, atol=1e-4)


def test_shrinking_is_antialiased(tmp_path):
    stripes = np.tile(np.array([0, 255], np.uint8), (88, 44))
    assert np.abs(seen(MODELS["8 bits"], stripes, tmp_path) - 0.5).max() < 0.03


def test_colour_meets_a_grey_model_as_luminance(tmp_path):
    assert np.allclose(seen(MODELS["8 bits"], np.full((8, 8, 3), (0, 255, 0), np.uint8), tmp_path), 0.587, atol=0.003)


@pytest.mark.parametrize("preprocess", [*MODELS.values(), Preprocess()])
def test_it_survives_json(preprocess):
    assert Preprocess.from_dict(json.loads(json.dumps(preprocess.to_dict()))) == preprocess


def test_the_foreground_leaves_out_lettering_and_survives_a_blank_image():
    pixels = np.zeros((100, 200, 1), np.uint16)
    assert foreground(pixels) == Window()
    pixels[20:80, :50], pixels[2:6, 180:190] = 2000, 4095
    assert foreground(pixels) == Window(0, 0.2, 0.25, 0.8)


@pytest.mark.parametrize("fit", ["resize", "pad", "crop"])
def test_a_mask_of_the_packed_image_returns_to_its_place(fit, tmp_path):
    picture = np.zeros((60, 120), np.uint8)
    picture[12:36, 48:72] = 255
    Image.fromarray(picture).save(tmp_path / "image.png")
    pixels, window = Preprocess((30, 30), 1, fit).locate(tmp_path / "image.png")
    restored = window.restore((pixels[..., 0] > 127).astype(np.uint8), picture.shape)
    assert ((restored > 0.5) != (picture > 0)).mean() < 0.02
    assert window.inverse().to_packed(*window.to_packed(0.3, 0.9)) == pytest.approx((0.3, 0.9))
