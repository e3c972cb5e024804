import pytest
import torch
from timm.layers import BatchNormAct2d
from torch import nn

from rfgabor.data.augment import DRAWS
from rfgabor.runs.calibrate import calibrate
from rfgabor.tasks.classification import ClassificationTask


def test_statistics_are_the_batches_own_and_nothing_else_changes():
    backbone = nn.Sequential(nn.BatchNorm2d(1), nn.BatchNorm2d(1).eval())
    backbone.out_channels = 1
    backbone[0].running_mean.fill_(9)
    task, images = ClassificationTask(backbone, 1, ["a", "b"]), torch.randint(256, (3, 4, 8, 8, 1), dtype=torch.uint8)
    modes = [module.training for module in task.modules()]
    rest = {"target": torch.zeros(4, dtype=torch.long), "draws": torch.zeros(4, DRAWS)}
    calibrate(task, [{"image": each} | rest for each in images], steps=3)
    assert float(backbone[0].running_mean) == pytest.approx(float((images / 255).mean()), abs=1e-5)
    assert float(backbone[1].running_mean) == 0  # frozen
    assert [module.training for module in task.modules()] == modes and backbone[0].momentum == 0.1


def test_a_norm_with_layers_inside_it_is_measured_too():
    backbone = nn.Sequential(BatchNormAct2d(1))
    backbone.out_channels = 1
    batch = {"image": torch.full((2, 4, 4, 1), 51, dtype=torch.uint8), "target": torch.arange(2)}
    calibrate(ClassificationTask(backbone, 1, ["a", "b"]), [batch | {"draws": torch.zeros(2, DRAWS)}], steps=1)
    assert float(backbone[0].running_mean) == pytest.approx(0.2)


def test_it_moves_the_scored_statistics_but_not_the_training(train, tmp_path):
    runs = [train(tmp_path / on, f"trainer.calibrate={on}", "regularizer=both") for on in ("true", "false")]
    fresh, lagging = (torch.load(run.last, weights_only=True)["state_dict"] for run in runs)
    changed = {key.rpartition(".")[2] for key in fresh if not torch.equal(fresh[key], lagging[key])}
    assert changed == {"running_mean", "running_var", "num_batches_tracked"}
