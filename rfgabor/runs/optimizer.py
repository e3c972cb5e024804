"""The optimizer, on flat buffers or not, and its learning rate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from rfgabor.runs import targets
from rfgabor.settings import OptimizerSettings

ALIGN = 64  # elements: kernels expect a parameter to start on a wide boundary
# Only these may see all parameters as one vector. Others, such as Muon and Adafactor, use each one's shape or norm.
ELEMENTWISE = tuple(getattr(torch.optim, name) for name in ("SGD", "Adam", "AdamW", "NAdam", "RAdam", "RMSprop"))


class FlatGroup:
    """Parameters that are views of one tensor, so that an update is a few kernels instead of a few for each."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        self.parameters = parameters
        self.sizes = [math.ceil(parameter.numel() / ALIGN) * ALIGN for parameter in parameters]
        self.flat = nn.Parameter(parameters[0].new_zeros(sum(self.sizes)))
        for parameter, part in zip(parameters, self.views(self.flat.data), strict=True):
            parameter.data = part.copy_(parameter.data)
        self.grad = torch.zeros_like(self.flat)
        self.grad_views = self.views(self.grad)

    def views(self, flat: Tensor) -> list[Tensor]:
        """`flat` as the parameters, each in its own memory layout."""
        parts = zip(flat.split(self.sizes), self.parameters, strict=True)
        return [part.as_strided(parameter.shape, parameter.stride()) for part, parameter in parts]

    def gather(self) -> None:
        grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        torch._foreach_copy_(self.grad_views, grads)
        self.flat.grad = self.grad


class Optimization(pl.Callback):
    """Makes the optimizer. Its state is saved by parameter name, so a run may resume on either path."""

    optimizer: torch.optim.Optimizer

    def __init__(
        self, settings: OptimizerSettings, fast: bool, capturable: bool, state: Mapping[str, Any] | None
    ) -> None:
        self.settings, self.fast, self.capturable, self.initial = settings, fast, capturable, state
        self.kind = targets.locate("optimizer", settings.target)

    def make(self, model: nn.Module) -> torch.optim.Optimizer:
        own = self.settings
        named: dict[float, dict[str, nn.Parameter]] = {}
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                rate = own.mask_lr if name.endswith(".masks") and own.mask_lr is not None else own.lr
                named.setdefault(rate, {})[name] = parameter
        self.model, self.rates, self.named = model, list(named), list(named.values())
        flat = self.fast and self.kind in ELEMENTWISE
        self.flats = [FlatGroup(list(group.values())) for group in self.named] if flat else []
        members = [[group.flat] for group in self.flats] or [list(group.values()) for group in self.named]
        device = members[0][0].device
        # A float rate would freeze at capture; plain SGD would wait for a tensor's value, but fused SGD does not.
        rates = [torch.tensor(rate, device=device) if self.capturable else rate for rate in self.rates]
        offered = {"weight_decay": own.weight_decay, "momentum": own.momentum, "nesterov": own.nesterov}
        offered |= {"betas": (own.momentum, 0.999), "capturable": self.capturable, "fused": flat or None}  # type: ignore[dict-item]
        groups = [{"params": params, "lr": rate} for params, rate in zip(members, rates, strict=True)]
        self.optimizer = self.kind(groups, **targets.accepted(self.kind, offered))
        # In mixed precision, Lightning refuses to clip for a fused optimizer that offers to undo loss scaling itself.
        vars(self.optimizer).pop("_step_supports_amp_scaling", None)
        if self.initial:
            self._restore(self.initial)
        return self.optimizer

    def scale_rates(self, factor: float) -> None:
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * factor)
            else:
                group["lr"] = rate * factor

    def on_before_zero_grad(self, *_: Any) -> None:
        self.model.zero_grad()

    def on_after_backward(self, *_: Any) -> None:
        """Before loss unscaling and clipping, and after DDP's reduction."""
        for group in self.flats:
            group.gather()

    def saved(self) -> dict[str, dict[str, Tensor]]:
        state = self.optimizer.state
        if not self.flats:
            each = {name: dict(state[parameter]) for group in self.named for name, parameter in group.items()}
        else:
            each = {name: {} for group in self.named for name in group}
            for names, group in zip(self.named, self.flats, strict=True):
                for key, value in state[group.flat].items():
                    for name, part in zip(
                        names, group.views(value) if value.ndim else [value] * len(names), strict=True
                    ):
                        each[name][key] = part
        return {name: {key: value.to("cpu", copy=True) for key, value in own.items()} for name, own in each.items()}

    def _restore(self, saved: Mapping[str, Mapping[str, Tensor]]) -> None:
        states = []
        for number, names in enumerate(self.named):
            if not self.flats:
                states += [dict(saved[name]) for name in names]
                continue
            group, state = self.flats[number], dict(saved[next(iter(names))])
            for key in [key for key, value in state.items() if value.ndim]:
                state[key] = torch.zeros_like(group.grad)
                for name, part in zip(names, group.views(state[key]), strict=True):
                    part.copy_(saved[name].get(key, torch.zeros(())))
            states.append(state)
        # Today's groups are kept: whether the optimizer is fused or capturable belongs to the machine.
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": dict(enumerate(states))})


def rate_factor(own: OptimizerSettings, epoch: float, epochs: int, losses: Sequence[float]) -> float:
    """What multiplies the learning rate at `epoch`, a fraction, given the validation `losses` so far.

    A function of the history alone, so a resumed run has no scheduler state to get wrong.
    """
    warm = min((epoch + 1e-3) / own.warmup_epochs, 1) if own.warmup_epochs else 1
    if own.schedule == "cosine":
        return warm * (1 + math.cos(math.pi * epoch / epochs)) / 2
    decays = 0
    if own.schedule == "step":
        decays = int(epoch) // own.every if isinstance(own.every, int) else sum(epoch >= at for at in own.every)
    elif own.schedule == "plateau":
        best, waited = math.inf, 0
        for loss in losses:
            best, waited = min(best, loss), 0 if loss < best else waited + 1
            if waited == own.patience:
                decays, waited = decays + 1, 0
    return warm * own.gamma**decays
