import pytest
import torch
import torch.nn.functional as F

from rfgabor.ops.gabor import gabor_bank, gabor_stage


def test_check_values():
    upright = torch.tensor([[0.0007, 0.8832, 0.0007], [0, 1, 0], [0.0007, 0.8832, 0.0007]])
    diagonal = torch.tensor([[0, 0.5869, 0.8506], [0.5869, 1, 0.5869], [0.8506, 0.5869, 0]])
    want = torch.stack([upright, diagonal, upright.T, diagonal.flip(1)])
    torch.testing.assert_close(gabor_bank(4, 3).float(), want, rtol=0, atol=1e-4)


def test_a_constant_filter_is_all_ones():
    assert gabor_bank(5, 1).eq(1).all() and gabor_bank(4, 2)[::2].eq(1).all()


@pytest.mark.parametrize("exporting", [False, True])  # an export takes the grouped form that a GPU takes
@pytest.mark.parametrize(("maps", "u", "v"), [(6, 4, 4), (7, 2, 3), (12, 1, 5)])
def test_the_stage_is_a_grouped_convolution(maps, u, v, exporting, monkeypatch):
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: exporting)
    x, filters = torch.randn(2, maps * v, 4, 5), torch.randn(u, v, 3, 5)
    want = F.conv2d(x, filters.repeat(maps, 1, 1, 1), padding="same", groups=maps)
    torch.testing.assert_close(gabor_stage(x, filters), want, rtol=1e-5, atol=1e-4)
