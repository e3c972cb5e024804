"""Put our layers into a model that someone else wrote."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import torch
from torch import Tensor, nn

from rfgabor.errors import InputError
from rfgabor.nn.plan import ConvFactory, RegularizerFactory
from rfgabor.nn.special import SpecialConv2d

log = logging.getLogger(__name__)

Convolution = nn.Conv2d | SpecialConv2d
Where = str | Iterable[str] | Callable[[str, nn.Module], bool] | None


@dataclass
class Conversion:
    """What `convert` did, by layer name."""

    converted: dict[str, str] = field(default_factory=dict)  # the new class, and what became of the weights
    regularized: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # why a chosen layer was not replaced

    @property
    def summary(self) -> str:
        return f"{len(self.converted)} converted, {len(self.regularized)} regularized, {len(self.skipped)} skipped"

    def __str__(self) -> str:
        lines = [self.summary]
        for name in dict.fromkeys([*self.converted, *self.skipped, *self.regularized]):
            notes = [self.converted.get(name), self.skipped.get(name), name in self.regularized and "regularized"]
            lines.append(f"  {name}: {'; '.join(note for note in notes if note)}")
        return "\n".join(lines)


def convert(
    model: nn.Module,
    conv: ConvFactory | None = None,
    regularizer: RegularizerFactory | None = None,
    where: Where = None,
    *,
    keep_weights: bool = True,
) -> Conversion:
    """Replace the chosen spatial convolutions of `model` with `conv`, and follow them with `regularizer()`, in place.

    `where` is a layer or block name, a glob such as "layer[34].*.conv2", several of these, or a function of
    (name, layer); by default, every convolution larger than 1×1. Build the optimizer afterwards.
    """
    if conv is None and regularizer is None:
        raise InputError("convert: give conv, regularizer or both.")
    if isinstance(conv, nn.Module) or isinstance(regularizer, nn.Module):
        raise InputError("convert: pass a class or a function that builds the layer, such as lambda: Rotaflip(0.1).")
    names = spatial_convolutions(model)
    report, replacements, regularizers = Conversion(), {}, {}
    for layer in _choose(names, where):  # build everything first, so that an error leaves the model as it was
        name = names[layer][0]
        new: nn.Module = layer
        if conv is not None and (obstacle := _obstacle(layer)):
            report.skipped[name] = obstacle
        elif conv is not None:
            new, weights = _rebuild(layer, conv, keep_weights)
            replacements[layer], report.converted[name] = new, f"{type(new).__name__}, {weights}"
        if regularizer is not None:
            regularizers[new] = regularizer().to(layer.weight.device).train(layer.training)
            report.regularized.append(name)
        elif new is not layer and hasattr(layer, "regularizer"):
            regularizers[new] = layer.get_submodule("regularizer")
    if conv is not None and not replacements:
        raise InputError(f"convert: none of the chosen layers can be replaced. {report}")
    for layer, new in replacements.items():
        for name in names[layer]:
            model.set_submodule(name, new)
    for owner, module in regularizers.items():
        # A hook, not a wrapper, so that the names in checkpoints stay as they were.
        if _regularize not in owner._forward_hooks.values():
            owner.register_forward_hook(_regularize)
        owner.regularizer = module
    log.info("Convolutions: %s.", report.summary)
    return report


def spatial_convolutions(model: nn.Module) -> dict[Convolution, list[str]]:
    """The convolutions larger than 1×1 inside `model`, each with its names: a shared layer has several."""
    found: dict[Convolution, list[str]] = {}
    for name, layer in model.named_modules(remove_duplicate=False):
        if name and isinstance(layer, Convolution) and max(layer.kernel_size) > 1:
            found.setdefault(layer, []).append(name)
    return found


def _choose(names: dict[Convolution, list[str]], where: Where) -> list[Convolution]:
    def matches(name: str, pattern: str) -> bool:
        return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")

    if not names:
        raise InputError("convert: the model contains no 2-D convolution larger than 1×1.")
    every = [name for aliases in names.values() for name in aliases]
    hint = f"The spatial convolutions run from {every[0]} to {every[-1]}."
    if callable(where):
        chosen = [layer for layer, aliases in names.items() if any(where(name, layer) for name in aliases)]
    else:
        patterns = ["*"] if where is None else [where] if isinstance(where, str) else list(where)
        for pattern in patterns:
            if not any(matches(name, pattern) for name in every):
                raise InputError(f"convert: where={pattern!r} matches nothing. {hint}")
        chosen = [layer for layer in names if any(matches(name, p) for name in names[layer] for p in patterns)]
    if not chosen:
        raise InputError(f"convert: `where` chooses nothing. {hint}")
    return chosen


def _obstacle(layer: Convolution) -> str | None:
    """Why replacing `layer` would lose some of its behaviour."""
    kind = type(layer)
    if isinstance(layer, SpecialConv2d):
        return f"already a {kind.__name__}"
    if kind.forward is not nn.Conv2d.forward or getattr(kind, "_conv_forward", None) is not nn.Conv2d._conv_forward:
        return f"{kind.__name__} has a forward of its own"
    if not isinstance(layer.weight, nn.Parameter) or nn.parameter.is_lazy(layer.weight):
        return "its weight is computed, or not yet initialized"
    if layer._forward_pre_hooks or any(hook is not _regularize for hook in layer._forward_hooks.values()):
        return "it has hooks"
    return None


@torch.no_grad()
def _rebuild(old: Convolution, conv: ConvFactory, keep_weights: bool) -> tuple[nn.Module, str]:
    options = {name: getattr(old, name) for name in ("stride", "padding", "dilation", "groups", "padding_mode")}
    new = conv(old.in_channels, old.out_channels, old.kernel_size, bias=old.bias is not None, **options)
    new.to(old.weight.device, old.weight.dtype).train(old.training)
    if not keep_weights or not isinstance(new, Convolution):
        return new, "new weights"
    exact = not isinstance(new, SpecialConv2d) or new.load_kernel(old.weight)
    if exact:  # the very same parameter, so that it stays tied or frozen
        new.weight = old.weight
    new.bias = old.bias
    return new, "weights kept" if exact else "weights approximated"


def _regularize(layer: nn.Module, _: object, out: Tensor) -> Tensor:
    return layer.get_submodule("regularizer")(out)
