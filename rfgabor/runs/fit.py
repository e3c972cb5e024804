"""Setting Lightning up for one run, and running its loop."""

import logging
import os
import signal
import sys
import warnings
from dataclasses import replace
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from rfgabor.backbones.densenet import fuse
from rfgabor.data.dataset import Dataset
from rfgabor.data.feed import Feed
from rfgabor.ops.rotaflip import triton_works
from rfgabor.runs.epochs import Epochs
from rfgabor.runs.graph import GraphedStrategy

PRECISIONS: dict[torch.dtype, Any] = {torch.float32: "32-true", torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}

log = logging.getLogger(__name__)


def fit(epochs: Epochs, dataset: Dataset) -> None:
    """Train the epochs that are left, if any. Afterwards `epochs.batches` is ready for scoring."""
    settings, hardware, task = epochs.settings, epochs.hardware, epochs.task
    trainer = _trainer(epochs)
    if hardware.compile and settings.trainer.compile == "auto" and not triton_works(trainer.strategy.root_device):
        hardware = replace(hardware, compile=False)
    feed = Feed(dataset, trainer.strategy.root_device, settings.data.resident)
    if hardware.fast:
        task.use_channels_last()
    task.winograd, task.fused = hardware.winograd, hardware.fused
    if hardware.fused:
        fuse(task)
    epochs.attach(task.batches(feed))
    place = "resident" if feed.resident else "read from disk"
    log.info("Device: %s; %.2f GB of pixels, %s", hardware, feed.nbytes / 1e9, place)
    if hardware.compile:
        task.backbone.compile()  # in place, so that the checkpoint's keys stay as they are
    task.make_optimizer = epochs.optimization.make
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)  # advice on loaders and devices, which we choose
            warnings.filterwarnings("ignore", ".*LeafSpec")  # Lightning's own use of torch
            warnings.filterwarnings("ignore", ".*capturable=True")  # the steps that warm a graph up are not captured
            trainer.fit(task, epochs)  # even with no epoch left, since it starts DDP's other ranks
    except SIGTERMException:  # would exit with 0
        log.warning("Stopped by SIGTERM. The same command goes on from epoch %d.", len(epochs.history) + 1)
        sys.exit(128 + signal.SIGTERM)
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):  # not submitit's own exit, after it requeues the job
            raise KeyboardInterrupt from None
        raise


def _trainer(epochs: Epochs) -> pl.Trainer:
    own, hardware = epochs.settings.trainer, epochs.hardware
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    strategy: Any = "ddp" if own.processes > 1 else "auto"
    if hardware.graph:
        strategy = GraphedStrategy(
            torch.device(hardware.kind, 0), epochs.optimization, hardware.autocast, own.gradient_clip_val
        )
    # A lone process inside an allocation is no SLURM task to Lightning, and requeueing is the launcher's job.
    plugins: list[Any] = []
    if own.processes > 1 and int(os.environ.get("SLURM_NTASKS", 1)) > 1 and SLURMEnvironment.detect():
        plugins = [SLURMEnvironment(auto_requeue=False)]
    elif own.processes == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
        plugins = [LightningEnvironment()]
    return pl.Trainer(
        accelerator=hardware.kind,
        devices=own.devices,
        num_nodes=own.num_nodes,
        strategy=strategy,
        plugins=plugins,
        precision=PRECISIONS[hardware.dtype],
        max_epochs=0 if epochs.over else own.max_epochs - len(epochs.history),
        gradient_clip_val=own.gradient_clip_val,
        accumulate_grad_batches=own.accumulate_grad_batches,
        deterministic=own.deterministic,
        benchmark=not own.deterministic,
        callbacks=[epochs.optimization, epochs],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
