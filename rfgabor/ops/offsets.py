"""From a deformable layer's raw prediction to its offsets."""

import torch
from torch import Tensor

from rfgabor.ops.kernels import TOLERANCES, is_fusing, require_close, use_kernel


def damp(raw: Tensor, planes: int, gain: float, bound: float | None, mean: Tensor | None) -> Tensor:
    """bound·tanh(gain·o / bound) for the first `planes` of `raw`, in float32 at least. `mean` gets their mean size."""
    fused = is_fusing() and bound and mean is not None and mean.dtype == torch.float32 and raw.dtype in TOLERANCES
    if fused and use_kernel(_self_test, raw.device):
        from rfgabor.ops.offsets_triton import Damp

        return Damp.apply(raw, planes, gain, bound, mean)
    return _portable(raw, planes, gain, bound, mean)


def _portable(raw: Tensor, planes: int, gain: float, bound: float | None, mean: Tensor | None) -> Tensor:
    raw = raw[:, :planes].to(torch.promote_types(raw.dtype, torch.float32))
    offsets = raw * gain if bound is None else torch.tanh(raw * (gain / bound)) * bound
    if mean is not None:
        mean.copy_(offsets.detach().abs().mean())
    return offsets


@torch.enable_grad()
def _self_test(device: torch.device) -> None:
    from rfgabor.ops.offsets_triton import Damp

    torch.default_generator.manual_seed(0)
    raw, results = 20 * torch.randn(2, 24, 7, 9), []
    for function, x in ((Damp.apply, raw.to(device, copy=True)), (_portable, raw)):
        out = function(x.requires_grad_(), 18, 0.1, 2.0, mean := x.new_ones(()))
        results.append([out, mean, *torch.autograd.grad(out, x, out.detach())])
    require_close(results[0], results[1], 1e-3)
