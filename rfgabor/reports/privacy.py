"""What wandb may not collect: the machine, the command line and the terminal, whose paths can name patients."""

import os
from typing import Any


def wandb_settings(load: bool) -> Any:
    """Call it before importing wandb. `load` admits the curves of processor and memory use."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # wandb's own telemetry
    import wandb

    return wandb.Settings(
        console="off",
        silent=True,
        disable_git=True,
        disable_code=True,
        save_code=False,
        x_disable_meta=True,
        x_disable_stats=not load,
        x_save_requirements=False,
    )
