from functools import partial

import pytest
import torch

from rfgabor.backbones import denseunet
from rfgabor.backbones.densenet import DenseBlock
from rfgabor.nn.regularizer import regularizer


@pytest.mark.parametrize("kernel", [3, 4])
def test_wide_convolutions_give_what_the_layers_do(monkeypatch, kernel):
    options = {"depths": [5, 1, 2], "growth": 3, "kernel_size": kernel, "regularizer": partial(regularizer, 0, 0.5)}
    model, x = denseunet.DenseUnet(2, **options).double(), torch.randn(2, 2, 9, 12).double()

    def results():
        torch.manual_seed(1)
        return (out := model(x)), torch.autograd.grad(out.sin().sum(), list(model.parameters()))

    got = results()
    monkeypatch.setattr(denseunet._Block, "forward", DenseBlock.forward)
    torch.testing.assert_close(got, results())
