from functools import partial

import torch
import torchvision
from torch import nn

from rfgabor.backbones.densenet import DenseNet
from rfgabor.nn.rotaflip import Rotaflip


def test_matches_torchvision_on_the_same_weights():
    theirs, ours = torchvision.models.densenet121(num_classes=3).double(), DenseNet(num_classes=3).double()
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(2, 3, 40, 72, dtype=torch.float64)
    for training in (True, False):
        torch.testing.assert_close(ours.train(training)(x), theirs.train(training)(x))


def test_regularizer_follows_each_layer_and_transition_and_conv_builds_the_3x3s():
    class Marked(nn.Conv2d): ...

    net = DenseNet(1, Marked, partial(Rotaflip, 0.1), depths=(2, 3), growth=4)
    assert sum(isinstance(module, Rotaflip) for module in net.modules()) == 5 + 1
    assert [module.kernel_size for module in net.modules() if isinstance(module, Marked)] == [(3, 3)] * 5
    assert net(torch.randn(2, 1, 32, 32)).shape == (2, net.out_channels, 4, 4)
