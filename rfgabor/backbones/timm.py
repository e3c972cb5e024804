"""Any model of the timm library, by name."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rfgabor.backbones.pretrained import weights_file
from rfgabor.errors import InputError
from rfgabor.nn.convert import convert, spatial_convolutions
from rfgabor.nn.plan import ConvFactory, RegularizerFactory, converted_stages, stage_plans

log = logging.getLogger(__name__)


class Timm(nn.Module):
    """Gives the last feature map of timm's `model`.

    A stage is the spatial convolutions that share an output size. The first convolution belongs to none, unless it is
    the only one, as in a vision transformer. `conv` replaces those of all stages, or of the last if pretrained, and
    `regularizer` follows them all.
    """

    def __init__(
        self,
        in_channels: int = 3,
        conv: ConvFactory | None = None,
        regularizer: RegularizerFactory | None = None,
        model: str = "resnet50",
        image_size: Sequence[int] | None = None,
        pretrained: bool | str = False,
    ) -> None:
        super().__init__()
        size = tuple(image_size) if image_size else _config(model).get("input_size", (3, 224, 224))[1:]
        self.body = _create(model, in_channels, size, pretrained)
        self.statistics = tuple(_config(model).get(key) for key in ("mean", "std"))  # that its weights expect
        self.channels_last = getattr(self.body, "output_fmt", None) == "NHWC"
        try:
            self.out_channels, layers = self._probe(torch.zeros(1, in_channels, *size))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(f"backbone.model={model} cannot take {size[0]}×{size[1]} images: {error}") from error
        plans = stage_plans(conv, len(layers), [len(layers)] if pretrained and layers else None)
        self.stages = converted_stages(plans)
        if self.stages:
            plan = plans[self.stages[0] - 1]
            if plan.width != "physical" and plan.orientations > 1:
                raise InputError(f"conv.width={plan.width}: a timm model keeps its widths, so use physical.")
            chosen = [name for stage in self.stages for name in layers[stage - 1]]
            log.info("%s: %s", model, convert(self.body, plan, where=chosen, keep_weights=bool(pretrained)))
        if regularizer is not None and layers:
            convert(self.body, regularizer=regularizer, where=[name for stage in layers for name in stage])

    def _probe(self, image: Tensor) -> tuple[int, list[list[str]]]:
        """The number of output channels, and the names of each stage's layers."""
        names, sizes = spatial_convolutions(self.body), {}

        def record(layer: Any, _: object, out: Tensor) -> None:
            sizes[names[layer][0]] = out.shape[2:]

        hooks = [layer.register_forward_hook(record) for layer in names]
        with torch.no_grad():
            channels = self.eval()(image).shape[1]
        self.train()
        for hook in hooks:
            hook.remove()
        stages: dict[torch.Size, list[str]] = {}
        for name in list(sizes)[1:] or sizes:
            stages.setdefault(sizes[name], []).append(name)
        return channels, list(stages.values())

    def forward(self, x: Tensor) -> Tensor:
        out = self.body(x)[-1]
        return out.permute(0, 3, 1, 2) if self.channels_last else out


def _config(model: str) -> dict[str, Any]:
    import timm

    # Names with a source ("hf-hub:…") are left out: a trained run must reopen without a network.
    if not isinstance(model, str) or not timm.is_model(model) or ":" in model:
        raise InputError(f"backbone.model={model} is not a timm model: timm.list_models() names them.")
    try:
        config = timm.models.get_pretrained_cfg(model)
    except RuntimeError as error:
        raise InputError(f"backbone.model={model}: {error}") from error
    return config.to_dict() if config else {}


def _create(model: str, in_channels: int, size: Sequence[int], pretrained: bool | str) -> nn.Module:
    import timm

    options: dict[str, Any] = {"in_chans": in_channels, "features_only": True, "out_indices": (-1,)}
    if _config(model).get("fixed_input_size"):
        options["img_size"] = size
    if not isinstance(pretrained, bool) and pretrained:
        options["pretrained_cfg_overlay"] = {"file": str(weights_file(pretrained)), "custom_load": False}
    try:
        with torch.random.fork_rng([], enabled=bool(pretrained)):
            body = timm.create_model(model, pretrained=False, **options)
        if not pretrained:
            return body
        loaded = timm.create_model(model, pretrained=True, **options)
    except Exception as error:  # timm raises many kinds, for downloads, files and models without feature maps
        remedy = "Choose another model, or set backbone.pretrained to false or to a file of its weights."
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
        raise InputError(f"timm cannot build backbone.model={model} ({reason}). {remedy}") from error
    # Some of timm's feature models load whatever matches. Both were drawn alike, so what is equal was not loaded.
    for (name, fresh), parameter in zip(body.named_parameters(), loaded.parameters(), strict=True):
        if fresh.ndim == 4 and fresh.min() < fresh.max() and torch.equal(fresh, parameter):
            raise InputError(f"backbone.pretrained={pretrained} has no {name}. Use weights of {model}.")
    log.info("Loaded %s from %s.", model, "timm's hub" if pretrained is True else pretrained)
    return loaded
