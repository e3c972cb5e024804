import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from rfgabor.data.manifest import Box
from rfgabor.metrics.cells import biomarkers, cell_scores
from rfgabor.metrics.localization import box_scores
from rfgabor.metrics.segmentation import boundary_score, overlap_scores
from rfgabor.tasks.segmentation import soften


def honeycomb(spacing, side=300):
    centres = [((x + y % 2 / 2) * spacing, y * spacing * 3**0.5 / 2) for x in range(-1, 40) for y in range(-1, 40)]
    distances = KDTree(centres).query(np.indices((side, side)).reshape(2, -1).T, 2)[0]
    return soften(torch.tensor(np.diff(distances) < 1.2).float().view(1, side, side))[0].numpy()


@pytest.mark.parametrize("spacing", [14, 30])
def test_a_honeycomb_has_its_known_density_and_only_hexagons(spacing):
    inside = np.ones((300, 300), bool)
    inside[:, 200:] = False
    found = biomarkers(honeycomb(spacing) * inside, inside, pixel_size=2)
    assert found["density"] == pytest.approx(1e6 / (3**0.5 / 2 * (2 * spacing) ** 2), rel=0.02)
    assert found["hex"] == 100 and found["cv"] < 10


def test_finding_no_cells_is_a_whole_error():
    scores = cell_scores(
        np.random.default_rng(0).random((300, 300)) / 10, honeycomb(20), np.ones((300, 300), bool), None
    )
    assert scores["cells"] == 0 and scores["density_error"] == 100


def test_dice_by_class_leaves_out_absent_classes_and_outside_pixels():
    said, true = np.array([[1, 1, 0, 2, 3]]), np.array([[1, 0, 0, 2, 0]])
    scores = overlap_scores(said, true, np.array([[1, 1, 1, 1, 0]], bool), "-abc")
    assert scores == pytest.approx(
        {"accuracy": 0.75, "dice": 5 / 6, "dice/a": 2 / 3, "dice/b": 1, "dice/c": np.nan}, nan_ok=True
    )


@pytest.mark.parametrize("thin", [True, False])
@pytest.mark.parametrize(("shift", "score"), [(2, 1), (3, 0)])
def test_the_boundary_score_forgives_two_pixels(thin, shift, score):
    def mask(at):
        return np.tile(np.arange(20) == at if thin else np.arange(20) >= at, (20, 1)).astype(int)

    assert boundary_score(mask(8 + shift), mask(8), np.ones((20, 20), bool), 2, thin) == score


def test_pointing_at_a_box():
    heat, box = np.zeros((10, 20)), Box(0, 0, left=0.5, top=0, right=1, bottom=0.5)
    assert box_scores(heat, box)["pointing"] == 0.25  # a flat map points nowhere
    heat[:5, 15:] = 1
    assert box_scores(heat, box) == {"pointing": 1, "pointing_chance": 0.25, "box_iou": 0.5}
