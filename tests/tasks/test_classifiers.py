import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from rfgabor.backbones.unet import UNet
from rfgabor.tasks.classification import ClassificationTask
from rfgabor.tasks.mil import MILTask

NAN = float("nan")


def make(kind, classes="ab", **options):
    return kind(nn.Conv2d(1, 4, 1), 1, list(classes), **options)


def test_missing_labels_add_no_loss_and_no_gradient():
    logits, target = torch.randn(2, 2, requires_grad=True), torch.tensor([[1, NAN], [0, 1]])
    loss = make(ClassificationTask, multilabel=True).sample_loss(logits, target)
    known = ~target.isnan()
    torch.testing.assert_close(loss, F.binary_cross_entropy_with_logits(logits[known], target[known]))
    assert torch.equal(torch.autograd.grad(loss, logits)[0] != 0, known)


@pytest.mark.parametrize("kind", [ClassificationTask, MILTask])
def test_the_head_is_float32_under_autocast_and_large_logits_do_not_tie(kind):
    task = make(kind)
    with torch.autocast("cpu", torch.bfloat16):
        assert task(torch.rand(2, 1, 3, 3)).dtype == torch.float32
    logits = np.array([[[0, 20]], [[0, 25]]], np.float32)[..., -task.logit_count() :]
    dataset = type("Dataset", (), {"bags": None})
    first, second = task.sample_probabilities({"logits": logits}, dataset, np.arange(2))[0, :, 1]
    assert first < second


@pytest.mark.parametrize("pooling", ["max", "sparse", "attention"])
def test_bag_losses_match_their_definitions(pooling):
    task, images, target = make(MILTask, pooling=pooling, sparsity=0.1), torch.rand(3, 1, 2, 2), torch.tensor([1, 0, 0])
    task.positive_share.fill_(0.25)
    features = task.backbone(images).flatten(2).mT
    p = task.head(features).sigmoid()[..., 0]
    bag = p.amax(1)
    if pooling == "attention":
        bag = task.head((task.attention(features).softmax(1) * features).sum(1)).sigmoid()[:, 0]
    expected = -(0.75 * bag[0].log() + 0.25 * (1 - bag[1:]).log().sum()) / 3
    expected += 0.1 * p.sum(1).mean() if pooling == "sparse" else 0
    torch.testing.assert_close(task.loss(task(images), {"target": target})[0], expected)
    torch.testing.assert_close(task.probabilities(images)[:, 1], bag)


def test_label_assignment_raises_the_top_instances_of_positive_bags_and_lowers_all_others():
    logits = torch.arange(6.0).view(1, 1, 1, 2, 3).repeat(2, 2, 1, 1, 1).requires_grad_()
    task = make(MILTask, pooling="label_assignment", top_k=2)
    grad = torch.autograd.grad(task.loss(logits, {"target": torch.tensor([1, 0])})[0], logits)[0][:, 0].flatten(1)
    assert grad.sign().tolist() == [[1, 1, 1, 1, -1, -1], [1] * 6]


@pytest.mark.parametrize("pooling", ["max", "sparse", "label_assignment", "attention"])
def test_a_bag_of_files_is_one_image_of_them_side_by_side_and_repeats_do_not_count(pooling):
    task, files, target = (
        make(MILTask, "abc", multilabel=True, pooling=pooling),
        torch.rand(2, 1, 2, 2),
        torch.tensor([[1, NAN, 0]]),
    )
    joined = torch.cat(list(files), 2)[None]
    padded = {"target": target, "present": torch.tensor([[True, True, False]])}
    torch.testing.assert_close(task.loss(task(files[[0, 1, 0]]), padded), task.loss(task(joined), {"target": target}))
    torch.testing.assert_close(task.bag_probabilities(files), task.probabilities(joined))
    with torch.no_grad():
        pooled = task.pool_files(task.predict_step({"image": files}), [2])
    torch.testing.assert_close(task.activate(pooled[:, 0]).float(), task.probabilities(joined))


@pytest.mark.parametrize(("side", "kept"), [(1, 1), (2, 2), (3, 1), (6, 2), (12, 4)])
def test_centre_pooling_reads_the_middle_third_alone(side, kept):
    images = torch.rand(1, 1, side, side, requires_grad=True)
    read = torch.autograd.grad(make(ClassificationTask, centre=1 / 3)(images)[0, 0], images)[0][0, 0] != 0
    assert torch.equal(read, F.pad(torch.ones(kept, kept), [(side - kept) // 2] * 4).bool())


def test_only_training_compiles():
    task, graphs = ClassificationTask(UNet(widths=[2]), 1, ["a", "b"]), []
    task.backbone.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    task.eval()(torch.rand(2, 1, 3, 3))
    assert not graphs
    task.train()(torch.rand(2, 1, 3, 3))
    assert graphs
