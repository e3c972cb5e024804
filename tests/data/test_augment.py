import numpy as np
import pytest
import torch

from rfgabor.data.augment import DRAWS, Augment, to_float, warp
from rfgabor.data.feed import as_tensor
from rfgabor.data.manifest import UNLABELLED
from rfgabor.data.variants import VARIANTS
from rfgabor.ops.dihedral import view


def test_eight_and_sixteen_bits_read_the_same():
    pixels = np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1)
    torch.testing.assert_close(to_float(as_tensor(pixels)), to_float(as_tensor(pixels.astype(np.uint16) * 257)))


def test_each_sample_draws_its_own_of_the_eight_transforms():
    image = torch.rand(1, 2, 4, 4)
    out, _ = Augment(dihedral=True)(image.expand(800, -1, -1, -1), torch.rand(800, DRAWS))
    counts = [int((out == view(image, code)).flatten(1).all(1).sum()) for code in range(8)]
    assert sum(counts) == 800 and min(counts) > 70


@pytest.mark.parametrize("options", [{"dihedral": True}, {"flip": True, "shift": 0.25}, {"rotate": 60, "shift": 0.1}])
def test_masks_move_with_images_and_what_comes_in_is_unlabelled(options):
    masks = torch.randint(1, 4, (16, 3, 3), dtype=torch.uint8).repeat_interleave(12, 1).repeat_interleave(16, 2)
    images, moved = Augment(**options)(masks[:, None].float(), torch.rand(16, DRAWS), masks)
    inside = moved != UNLABELLED
    assert set(moved.unique().tolist()) <= {1, 2, 3, UNLABELLED} and (images[:, 0][~inside] < 1.6).all()
    assert (images[:, 0].round() == moved)[inside].float().mean() > (0.9 if "rotate" in options else 0.9999)


def test_shifts_are_whole_pixels_up_to_the_limit():
    image = torch.zeros(400, 1, 32, 32)
    image[..., 16, 16] = 1
    found = Augment(shift=0.125)(image, torch.rand(400, DRAWS))[0].nonzero()
    assert len(found) == 400 and found[:, 2].unique().tolist() == list(range(12, 21))


def test_a_quarter_turn_is_exact_and_a_turn_keeps_circles_round():
    image = torch.rand(1, 1, 6, 6)
    torch.testing.assert_close(warp(image, torch.tensor([torch.pi / 2]), 1.0), image.rot90(1, (2, 3)))
    disc = (torch.hypot(torch.arange(21.0)[:, None] - 10, torch.arange(41.0) - 20) < 8).float()[None, None]
    torch.testing.assert_close(warp(disc, torch.tensor([torch.pi / 2]), 1.0), disc, atol=1e-4, rtol=0)


def test_cutout_is_one_whole_box():
    out, _ = Augment(cutout=5)(torch.ones(50, 1, 12, 9), torch.rand(50, DRAWS))
    assert ((out == 0).sum((1, 2, 3)) == 25).all()


def test_stain_jitter_is_centred_on_the_image():
    images = torch.rand(2, 3, 4, 4) * 0.9 + 0.05
    torch.testing.assert_close(Augment(stain=0.2)(images, torch.full((2, DRAWS), 0.5))[0], images)
    assert (Augment(stain=0.2)(images, torch.rand(2, DRAWS))[0] - images).abs().mean() > 0.01


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_do_not_depend_on_batches(name):
    images, rows = torch.rand(4, 3, 64, 64) / 2, torch.arange(4)
    whole = VARIANTS[name](images, rows, 0)
    torch.testing.assert_close(whole[2:], VARIANTS[name](images[2:], rows[2:], 0))
    assert not torch.equal(whole, VARIANTS[name](images, rows, 1))
    assert name != "noise" or (whole == 1).float().mean() == pytest.approx(0.01, abs=0.003)
