"""Muon (Jordan et al. 2024), with its steps sized like AdamW's (Liu et al. 2025, arXiv 2502.16982).

torch's own takes matrices only, and works in bf16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
ADAM_SIZE = 0.2  # the root mean square of a typical Adam step, at a rate of 1


def orthogonalize(matrices: Tensor) -> Tensor:
    """Each of (N, rows, columns), with its singular values brought near 1 by Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x, (a, b, c) = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12), QUINTIC
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.AdamW):
    """Convolution kernels step along their orthogonalized momentum. All other parameters take AdamW's step."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        grads: dict[Tensor, Tensor | None] = {}
        for group in self.param_groups:
            alike = defaultdict(list)
            for parameter in group["params"]:
                if parameter.ndim == 4 and parameter.grad is not None:
                    alike[parameter.shape].append(parameter)
            for kernels in alike.values():
                self._move(kernels, group)
                grads |= {kernel: kernel.grad for kernel in kernels}
        for kernel in grads:  # AdamW passes over what has no gradient
            kernel.grad = None
        super().step()
        for kernel, grad in grads.items():
            kernel.grad = grad
        return loss

    def _move(self, kernels: list[Any], group: dict[str, Any]) -> None:
        """Kernels of one shape share their matrix products."""
        for kernel in kernels:
            if not self.state[kernel]:  # AdamW loads no state that lacks a step
                self.state[kernel] = {"step": kernel.new_zeros(()), "exp_avg": torch.zeros_like(kernel)}
        grads, means = [each.grad for each in kernels], [self.state[each]["exp_avg"] for each in kernels]
        momentum, rate = group["betas"][0], group["lr"]
        torch._foreach_lerp_(means, grads, 1 - momentum)
        ahead = torch.stack(grads).lerp_(torch.stack(means), momentum).flatten(2)
        steps = orthogonalize(ahead) * (rate * ADAM_SIZE * max(ahead.shape[1:]) ** 0.5)
        torch._foreach_mul_(kernels, 1 - rate * group["weight_decay"])
        torch._foreach_sub_(kernels, steps.unflatten(2, kernels[0].shape[1:]).unbind())
