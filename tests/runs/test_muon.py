import pytest
import torch
from torch import nn

from rfgabor.runs.muon import Muon, orthogonalize
from rfgabor.runs.optimizer import Optimization


@pytest.mark.parametrize("shape", [(3, 8, 40), (2, 40, 8), (1, 1, 9)])
def test_singular_values_come_near_1_and_directions_stay(shape):
    left, values, right = torch.linalg.svd(matrices := 1e-4 * torch.randn(shape), full_matrices=False)
    inner = left.mT @ orthogonalize(matrices) @ right.mT
    values = inner.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.6 and values.max() < 1.25
    torch.testing.assert_close(inner, values.diag_embed(), atol=1e-4, rtol=0)
    assert not orthogonalize(torch.zeros(shape)).any()


def test_kernels_step_as_in_torchs_muon_and_the_rest_as_in_adamw():
    starts = torch.randn(8, 4, 3, 3), torch.randn(8, 4, 3, 3), torch.randn(8)
    ours = [nn.Parameter(each.clone()) for each in starts]
    ours[0].data = ours[0].data.contiguous(memory_format=torch.channels_last)
    theirs = [nn.Parameter(each.flatten(int(each.ndim > 1)).clone()) for each in starts]
    shared = {"lr": 0.1, "weight_decay": 0.3}
    reference = torch.optim.Muon(theirs[:2], momentum=0.9, adjust_lr_fn="match_rms_adamw", **shared)
    optimizers = Muon(ours, **shared), reference, torch.optim.AdamW(theirs[2:], **shared)
    for _ in range(3):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.reshape(other.shape).clone()
        for optimizer in optimizers:
            optimizer.step()
    for mine, other in zip(ours, theirs, strict=True):  # theirs rounds to bf16
        torch.testing.assert_close(mine.reshape(other.shape), other, atol=4e-3, rtol=0)


@pytest.mark.parametrize("line", ["optimizer=muon", "optimizer._target_=torch.optim.Adafactor"])
def test_an_optimizer_that_reads_shapes_gets_no_flat_buffer(configure, line):
    model = nn.Conv2d(2, 3, 3)
    (group,) = Optimization(configure(line).optimizer, True, False, None).make(model).param_groups
    assert [each.shape for each in group["params"]] == [model.weight.shape, model.bias.shape]
