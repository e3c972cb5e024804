"""Checkpoints as each format's release wrote them, with shapes for weights. Never edit one: write a migration."""

import math
import zlib
from pathlib import Path

import pytest
import torch
import yaml

import rfgabor


def waves(name, shape):
    return (torch.arange(math.prod(shape)).double() * 0.7 + zlib.crc32(name.encode()) % 100).sin().float().view(shape)


def weights_for(shapes):
    positive = ("running_var", "std", "positive_share")
    return {name: waves(name, shape) / 2 + name.endswith(positive) for name, shape in shapes.items()}


def picture(task):
    return waves("picture", (1, len(task.mean), 32, 32)).abs()


@pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("format*/*.yaml")), ids=lambda file: file.stem)
def test_a_stored_checkpoint_opens_and_predicts_as_it_did(file, tmp_path):
    stored = yaml.safe_load(file.read_text(encoding="utf-8"))
    content = stored["checkpoint"]
    torch.save(content | {"state_dict": weights_for(content["state_dict"])}, tmp_path / "best.ckpt")
    model = rfgabor.load(tmp_path / "best.ckpt")
    assert model(picture(model.task)).flatten()[:4].tolist() == pytest.approx(stored["probabilities"], abs=1e-4)
