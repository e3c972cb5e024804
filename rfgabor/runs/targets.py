"""From a group's `_target_` to a call. The only place that imports by name, besides the data function."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from rfgabor.errors import InputError
from rfgabor.settings import suggestion

# What a stored config may name, by group: things defined in these packages.
OURS = {
    "data": ("rfgabor.data.",),
    "task": ("rfgabor.tasks.",),
    "backbone": ("rfgabor.backbones.",),
    "conv": ("rfgabor.nn.", "torch.nn.Conv2d", "torch.nn.modules.conv"),
    "optimizer": ("torch.optim.", "rfgabor.runs.muon"),
}


def locate(group: str, target: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{group}._target_={target} cannot be imported ({error}). Check it and PYTHONPATH.") from None


def accepted(function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `offered` that `function` names as parameters."""
    parameters = inspect.signature(function).parameters
    return {key: value for key, value in offered.items() if key in parameters}


def call(group: str, target: str, options: Mapping[str, Any], offered: Mapping[str, Any]) -> Any:
    """Call `target` with all the user's `options`, which it must take, and whichever of `offered` it wants."""
    from pydantic import TypeAdapter, ValidationError

    function = locate(group, target)
    parameters = inspect.signature(function).parameters
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    checked = dict(options)
    for key, value in options.items():
        if key not in parameters and not open_ended:
            raise InputError(f"{group}.{key}: no such key for {target}{suggestion(key, list(parameters))}.")
        if key in parameters and target.startswith("rfgabor."):
            try:
                checked[key] = TypeAdapter(parameters[key].annotation).validate_python(value)
            except ValidationError as error:
                raise InputError(f"{group}.{key}={value}: {error.errors()[0]['msg'].removeprefix('Input ')}.") from None
    return function(**accepted(function, offered) | checked)


def require_trusted(config: Mapping[str, Any], groups: Iterable[str], source: Path) -> None:
    """A colleague's folder must not run code: refuse any target that is not one of ours, before importing it."""
    for group in groups:
        target = str(config[group]["_target_"])
        if not (
            target.startswith(OURS[group]) and getattr(locate(group, target), "__module__", "").startswith(OURS[group])
        ):
            raise InputError(
                f"{source} builds its {group} with {target}, which is not part of rfgabor. "
                "If you trust the run and that code, add trust=true."
            )
