"""What the entry points share: mistakes end in one paragraph and a non-zero exit, not a stack trace."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException, HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from tqdm import tqdm

from rfgabor.errors import InputError
from rfgabor.settings import flatten, suggestion

CONF = Path(__file__).parent / "conf"


class Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not record.exc_info:  # tracebacks are for the log file
            prefix = "Warning: " if record.levelno >= logging.WARNING else ""
            tqdm.write(prefix + record.getMessage(), sys.stdout)  # above the progress bar
            sys.stdout.flush()


def log_to_console() -> None:
    logger = logging.getLogger("rfgabor")
    logger.setLevel(logging.INFO)
    logger.propagate = False
    if not any(isinstance(handler, Console) for handler in logger.handlers):
        logger.addHandler(Console())


@contextmanager
def friendly(config_name: str = "train") -> Iterator[None]:
    log_to_console()
    try:
        yield
    except InputError as error:
        sys.exit(f"Error: {error}")
    except (CompactHydraException, HydraException, OmegaConfBaseException) as error:
        sys.exit(f"Error: {explain(error, config_name)}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space, then run the command again.")
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        sys.exit(130)


def explain(error: Exception, config_name: str = "train") -> str:
    """Hydra's complaint in a line. Its own advice for a mistyped key is to add that key."""
    text = str(error)
    if unknown := re.match(r"Could not override '([^']+)'", text):
        key = unknown[1]
        if (CONF / key).is_dir():
            return f"write +{key}=NAME, with the plus."
        files = [config_name, "train"] if config_name in ("evaluate", "check") else [config_name]
        known = [key for name in files for key in flatten(yaml.safe_load((CONF / f"{name}.yaml").read_bytes()))]
        known += [path.name for path in CONF.iterdir() if "train" in files and not key.startswith(f"{path.name}.")]
        return f"{key}: no such key with the chosen options{suggestion(key, known)}. --help lists the keys."
    if options := getattr(error, "options", None):
        group, _, name = str(getattr(error, "missing_cfg_file", "")).rpartition("/")
        return f"{group}={name}: no such option. Choose one of {', '.join(options)}."
    if isinstance(error, OverrideParseException):
        return f"{error.override} cannot be read ({text.splitlines()[0]}). Quote odd text, as \"key='a (b), c'\"."
    if "Ambiguous value" in text:
        return f"{text.splitlines()[0]}: add -m to sweep over the values, or write a list as [a,b]."
    cause = f" ({str(error.__cause__).splitlines()[0]})" if isinstance(error.__cause__, OmegaConfBaseException) else ""
    return " ".join(text.split("Config search path")[0].split()) + cause


def resolved(config: Any) -> dict[str, Any]:
    if missing := OmegaConf.missing_keys(config):
        raise InputError(f"Set {' and '.join(f'{key}=…' for key in sorted(missing))}.")
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


def run(config_name: str, main: Callable[[DictConfig], None]) -> None:
    """Compose conf/`config_name`.yaml with the command line, and call `main`."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # hand Hydra's errors to `friendly`
    sys.argv[1:] = sorted(sys.argv[1:], key=_is_override)  # argparse wants the overrides side by side

    def guarded(config: DictConfig) -> None:
        log_to_console()
        # A cluster's job must raise, not exit: that is how its launcher learns of the failure.
        with nullcontext() if HydraConfig.get().mode == RunMode.MULTIRUN else friendly(config_name):
            main(config)

    with friendly(config_name):
        hydra.main("pkg://rfgabor.conf", config_name, version_base="1.3")(guarded)()


def _is_override(argument: str) -> bool:
    return not argument.startswith("-") and ("=" in argument or argument.startswith("~"))
