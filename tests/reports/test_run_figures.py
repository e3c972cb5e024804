import numpy as np
import pytest
from PIL import Image

from rfgabor.reports.run_figures import plot_calibration, plot_curves, plot_roc

CLASSES = ["_absent", r"$\broken{$", "c"]  # the second would raise if it were parsed as mathtext


def coloured(path):
    return np.ptp(np.asarray(Image.open(path).convert("RGB")), axis=2).max() > 100


def test_curves_take_gaps(tmp_path):
    history = [{"epoch": 0, "train/loss": 1.0, "val/loss": None}, {"epoch": 1, "train/loss": np.nan, "val/loss": 0.4}]
    plot_curves(history, tmp_path / "curves.png")
    assert coloured(tmp_path / "curves.png")


@pytest.mark.parametrize("plot", [plot_roc, plot_calibration])
@pytest.mark.parametrize(
    ("labels", "count"),
    [([0, 1, 1], 2), ([1, 2, 1], 3), ([[0, 1, np.nan], [0, 0, 1], [0, 1, 0]], 3)],
    ids=["binary", "classes", "labels"],
)
def test_every_kind_of_label_is_drawn_and_names_stay_text(tmp_path, plot, labels, count):
    plot(np.array(labels), np.random.default_rng(0).dirichlet(np.ones(count), 3), CLASSES[:count], tmp_path / "a.png")
    assert coloured(tmp_path / "a.png")
