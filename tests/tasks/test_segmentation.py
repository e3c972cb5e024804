from functools import partial

import pytest
import torch
from torch import nn

from rfgabor.backbones.unet import UNet
from rfgabor.data.manifest import UNLABELLED
from rfgabor.nn import Rotaflip
from rfgabor.nn.regularizer import regularizer
from rfgabor.ops.dihedral import view
from rfgabor.tasks.segmentation import SegmentationTask, soften
from rfgabor.tasks.tiles import tiled


def test_a_straight_edge_reads_the_published_values():
    edges = torch.zeros(1, 21, 21)
    edges[0, :, 10] = 1
    assert soften(edges)[0, 10, 10:13].tolist() == pytest.approx([1, 0.857, 0.191], abs=1e-3)


@pytest.mark.parametrize(("classes", "edges"), [("ab", True), ("abc", False)])
def test_unlabelled_pixels_count_nowhere(classes, edges):
    task = SegmentationTask(nn.Conv2d(1, 3, 1), 1, list(classes), edges)
    masks = torch.randint(len(classes), (1, 24, 24), dtype=torch.uint8)
    masks[:, :, 12:] = UNLABELLED
    logits = torch.randn(1, len(classes), 24, 24, requires_grad=True)
    grad = torch.autograd.grad(task.loss(logits, {"target": masks})[0], logits)[0]
    assert not grad[..., 12:].any() and grad[..., :12].all()
    assert task.loss(logits, {"target": torch.full_like(masks, UNLABELLED)})[0] == 0


@pytest.mark.parametrize("size", [(193, 450), (700, 30), (192, 192), (321, 320)])
def test_tiles_give_what_the_whole_image_does(size):
    net, image, seen = UNet(1, widths=(3, 3), kernel_size=3).eval(), torch.rand(1, 1, *size), []
    with torch.no_grad():
        torch.testing.assert_close(
            tiled(lambda part: seen.append(max(part.shape)) or net(part), image, 192), net(image)
        )
    assert max(seen) <= 192


def test_the_eight_view_average_turns_with_the_image():
    task, image = SegmentationTask(nn.Conv2d(1, 3, 3, padding=1), 1, ["a", "b"]), torch.rand(1, 1, 9, 14)
    torch.testing.assert_close(task.segment(view(image, 5), views=True), view(task.segment(image, views=True), 5))


def test_in_a_unet_block_dropout_is_inside_and_rotaflip_at_the_end():
    block = UNet(regularizer=partial(regularizer, 0.1, 0.1)).down[0]
    kinds = [type(each) for each in block.modules() if isinstance(each, nn.Conv2d | nn.Dropout | Rotaflip)]
    assert kinds == [nn.Conv2d, nn.Dropout, nn.Conv2d, Rotaflip]
