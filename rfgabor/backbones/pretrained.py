"""Start a backbone from the weights of its plain counterpart."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rfgabor.errors import InputError
from rfgabor.nn.special import SpecialConv2d

log = logging.getLogger(__name__)


def load_pretrained(model: nn.Module, pretrained: bool | str | Path, hub_name: str) -> None:
    """Load `hub_name` (a Hugging Face repository or a URL) if `pretrained` is true, or else the file that it names.

    The stem is adapted to the model's input channels and kernel size, and Gabor layers get the nearest kernels they
    can hold. Apart from a linear head, a tensor that is missing or does not fit is an error.
    """
    if not pretrained:
        return
    source = hub_name if pretrained is True else str(pretrained)
    state = _read(_download(hub_name) if pretrained is True else weights_file(source))
    stem = next(name for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d | SpecialConv2d))
    special = tuple(f"{name}." for name, layer in model.named_modules() if isinstance(layer, SpecialConv2d))
    loaded, adapted = 0, []
    for key, target in model.state_dict().items():
        name, _, field = key.rpartition(".")
        layer, tensor, shape = model.get_submodule(name), state.get(key), tuple(target.shape)
        kernel = field == "weight"
        if isinstance(layer, SpecialConv2d) and kernel:
            shape = (layer.out_channels, layer.in_channels // layer.groups, *layer.kernel_size)
        if kernel and name == stem and tensor is not None and tensor.ndim == 4 and tensor.shape[1:] != shape[1:]:
            adapted.append(f"{name} (from {'×'.join(map(str, tensor.shape[1:]))})")
            tensor = _adapt_stem(tensor.float(), *shape[1:])
        if tensor is None or tensor.shape != shape:
            ours = key.startswith(special) and not (isinstance(layer, SpecialConv2d) and field in ("weight", "bias"))
            if ours or isinstance(layer, nn.Linear) or field == "num_batches_tracked":
                continue
            problem = f"has no {key}" if tensor is None else f"has {key} of {tuple(tensor.shape)}, not {shape}"
            raise InputError(
                f"backbone.pretrained: {source} {problem}. Use weights of this very network, "
                "with its standard widths and conv.width=physical in every stage, or in those of backbone.trunk."
            )
        loaded += 1
        if not (isinstance(layer, SpecialConv2d) and kernel):
            target.copy_(tensor)
        elif not layer.load_kernel(tensor):
            adapted.append(name)
    log.info("Loaded %d tensors from %s. Approximated: %s.", loaded, source, ", ".join(adapted) or "none")


def weights_file(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"backbone.pretrained: {path} is not a file. Give true, false or a file of weights.")
    return path


def _download(hub_name: str) -> Path:
    try:
        if "://" not in hub_name:
            from huggingface_hub import hf_hub_download

            return Path(hf_hub_download(hub_name, "model.safetensors"))
        path = Path(torch.hub.get_dir(), "checkpoints", hub_name.rpartition("/")[2])
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            digest = path.stem.rpartition("-")[2]  # torchvision's names end in the start of their SHA-256
            torch.hub.download_url_to_file(hub_name, str(path), digest)
        return path
    except Exception as error:  # each client has exceptions of its own
        raise InputError(
            f"Cannot download {hub_name} ({type(error).__name__}). Fetch it elsewhere and set backbone.pretrained=FILE."
        ) from error


def _read(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    try:
        safe = path.suffix.lower() == ".safetensors"
        state: Any = load_file(path) if safe else torch.load(path, map_location="cpu", weights_only=True)
        state = next((state[key] for key in ("state_dict", "model") if isinstance(state.get(key), Mapping)), state)
        # DataParallel and torch.compile add prefixes, and torchvision's DenseNet files say norm.1 for norm1.
        return {
            re.sub(r"^(module\.|_orig_mod\.)+|(?<=norm|conv)\.(?=[12]\.)", "", key): value
            for key, value in state.items()
            if isinstance(value, Tensor)
        }
    except Exception as error:
        raise InputError(f"backbone.pretrained: {path} is not a .safetensors file or a saved state_dict.") from error


def _adapt_stem(kernel: Tensor, channels: int, height: int, width: int) -> Tensor:
    """A kernel with the same response to a flat, grey image."""
    if kernel.shape[1] != channels:
        kernel = kernel.sum(1, keepdim=True).expand(-1, channels, -1, -1) / channels
    if kernel.shape[2:] == (height, width):
        return kernel
    resized = F.adaptive_avg_pool2d(kernel, (height, width)) * (kernel[0, 0].numel() / (height * width))
    return resized + (kernel.sum((2, 3), keepdim=True) - resized.sum((2, 3), keepdim=True)) / (height * width)
