"""What happens around each step and epoch: learning rate, validation, history and checkpoints."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import pytorch_lightning as pl
import torch
import torch.distributed as dist
from tqdm import tqdm

from rfgabor.data.batches import ImageBatches
from rfgabor.data.feed import Batch
from rfgabor.data.order import stream
from rfgabor.errors import InputError
from rfgabor.files import write_records
from rfgabor.runs import checkpoint
from rfgabor.runs.average import WeightAverage
from rfgabor.runs.calibrate import calibrate
from rfgabor.runs.folder import RunFolder
from rfgabor.runs.hardware import Hardware
from rfgabor.runs.history import LAST, Row, best_epoch, is_over
from rfgabor.runs.optimizer import Optimization, rate_factor
from rfgabor.runs.scoring import Scorer, rank_and_ranks
from rfgabor.settings import Settings
from rfgabor.tasks.base import Task

CHECK_EVERY = 50  # steps between looks at the loss, each of which waits for the device

log = logging.getLogger(__name__)


class Epochs(pl.Callback):
    """Also the training loader. An epoch's draws follow from the seed and its number, so resuming replays nothing."""

    batches: ImageBatches

    def __init__(
        self,
        settings: Settings,
        task: Task,
        hardware: Hardware,
        folder: RunFolder,
        header: dict[str, Any],
        last: dict[str, Any],
        monitor: str | None,
        report: Callable[[Row], None],
    ) -> None:
        """`header` goes into each checkpoint, `last` is the one to go on from (or empty), `report` gets each row."""
        self.settings, self.task, self.hardware, self.folder = settings, task, hardware, folder
        self.header, self.monitor, self.report = header, monitor, report
        self.history: list[Row] = list(last.get("history", []))
        self.optimization = Optimization(settings.optimizer, hardware.fast, hardware.graph, last.get("optimizer"))
        self.average: WeightAverage | None = None
        self.averaged = last.get("state_dict")

    def attach(self, batches: ImageBatches) -> None:
        own, ranks = self.settings, self.settings.trainer.processes
        samples = len(batches.dataset.rows("train")) * batches.repeats
        self.batches, self.batch_size = batches, min(own.data.batch_size, math.ceil(samples / ranks) * ranks)
        self.steps = batches.steps(self.batch_size)
        if own.trainer.average:
            self.average = WeightAverage(self.task, own.trainer.average * self.steps, self.averaged)

    @property
    def over(self) -> bool:
        return is_over(self.history, self.monitor, self.settings.trainer.max_epochs, self.settings.trainer.patience)

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        own = self.settings
        yield from self.batches.training(
            own.seed, len(self.history), self.batch_size, own.data.balanced, *rank_and_ranks()
        )

    def on_train_start(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        self.bar = tqdm(
            total=self.settings.trainer.max_epochs * self.steps,
            initial=len(self.history) * self.steps,
            unit="step",
            smoothing=0,  # the mean rate, so that the time left counts validation too
            leave=False,
            disable=None if self.settings.trainer.progress_bar and trainer.is_global_zero else True,
        )

    def on_train_epoch_start(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        epoch = len(self.history)
        torch.manual_seed(int(stream(self.settings.seed, "regularizer", epoch, trainer.global_rank).integers(2**63)))
        self.sums, self.started = torch.zeros(2, device=self.task.device), time.perf_counter()
        self.losses = [row["val/loss"] for row in self.history if "val/loss" in row]
        self.bar.set_description(f"epoch {epoch + 1}/{self.settings.trainer.max_epochs}")

    def on_train_batch_start(self, trainer: pl.Trainer, _: pl.LightningModule, batch: Any, step: int) -> None:
        epoch, own = len(self.history) + step / self.steps, self.settings
        self.factor = rate_factor(own.optimizer, epoch, own.trainer.max_epochs, self.losses)
        self.optimization.scale_rates(self.factor)

    def on_train_batch_end(
        self, trainer: pl.Trainer, _: pl.LightningModule, outputs: Any, batch: Any, step: int
    ) -> None:
        # Lightning has divided the loss by the number of batches that it accumulates.
        self.sums += torch.stack([outputs["loss"] * trainer.accumulate_grad_batches, outputs["accuracy"]])
        if self.average:
            self.average.update(len(self.history) * self.steps + step)
        if step % CHECK_EVERY == 1:
            self.bar.set_postfix(loss=f"{self._means(trainer, step + 1)[0]:.3f}", refresh=False)
        self.bar.update()

    def on_train_epoch_end(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        loss, accuracy = self._means(trainer, self.steps)
        speed = self.steps * self.batch_size / (time.perf_counter() - self.started)
        row = {"epoch": len(self.history) + 1, "lr": self.settings.optimizer.lr * self.factor}
        row |= {"train/loss": loss, "train/accuracy": accuracy} | self._validate()
        for name, offset in self.task.backbone.named_buffers():
            if name.endswith(".mean_offset"):
                row[f"offset/{name.removesuffix('.mean_offset')}"] = float(offset)
        self.history.append(row | {"images_per_second": speed, "seconds": time.perf_counter() - self.started})
        if trainer.is_global_zero:
            self._save()
            self.report(self.history[-1])
            log.info(self._line())
        trainer.should_stop = self.over

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    def _means(self, trainer: pl.Trainer, steps: int) -> list[float]:
        means = (trainer.strategy.reduce(self.sums.clone(), reduce_op="mean") / steps).tolist()
        self._require(math.isfinite(means[0]))
        return means

    def _require(self, finite: bool) -> None:
        if not finite:
            kept = f" The checkpoints of epoch {len(self.history)} are kept." if self.history else ""
            raise InputError(
                f"The loss became NaN or infinite in epoch {len(self.history) + 1}. Lower optimizer.lr "
                f"(now {self.settings.optimizer.lr:g}), or set trainer.gradient_clip_val=1.{kept}"
            )

    def _validate(self) -> dict[str, float]:
        own, dataset, task = self.settings, self.batches.dataset, (self.average or self).task
        rows = dataset.rows("val")
        if own.trainer.calibrate and (len(rows) or len(self.history) + 1 == own.trainer.max_epochs):
            with self.hardware.autocast():
                calibrate(task, self, self.steps)
        if rank_and_ranks()[1] > 1:  # each rank has its own batch norm statistics, and rank 0's are saved
            for buffer in task.buffers():
                dist.broadcast(buffer, 0)
        # An epoch's last update can break the weights, after its last loss was seen.
        self._require(bool(torch.nn.utils.get_total_norm(self.task.parameters()).isfinite()))
        if not len(rows):
            return {}
        late = bool(own.trainer.patience) or len(self.history) >= own.trainer.max_epochs - LAST
        scorer = Scorer(task, self.batches, self.batch_size, own.trainer.progress_bar)
        with self.hardware.autocast():
            outputs = scorer.outputs(rows, views=own.task.eight_views and late)
        scores = task.scores(outputs, dataset, rows)
        self._require(math.isfinite(scores["loss"]))
        return {f"val/{key}": value for key, value in scores.items() if "/" not in key}

    def _save(self) -> None:
        last = self.header | {"epoch": len(self.history), "history": self.history}
        last |= {"state_dict": checkpoint.weights((self.average or self).task), "optimizer": self.optimization.saved()}
        if self.average:
            last["unaveraged"] = checkpoint.weights(self.task)
        checkpoint.save(self.folder.last, last)
        publish(self.folder, last, self.monitor)

    def _line(self) -> str:
        row, epochs = self.history[-1], self.settings.trainer.max_epochs
        shown = ("train/loss", "train/accuracy", "val/loss", "val/accuracy", "val/auroc", "val/dice")
        scores = "  ".join(f"{key} {row[key]:.3f}" for key in shown if key in row)
        left = tqdm.format_interval(row["seconds"] * (epochs - row["epoch"]))
        return f"epoch {row['epoch']}/{epochs}  {scores}  {row['images_per_second']:.0f} img/s  {left} left"


def publish(folder: RunFolder, last: dict[str, Any], monitor: str | None) -> None:
    """Write what follows from last.ckpt. A resumed run does it again, in case the kill came just after that file."""
    if best_epoch(last["history"], monitor) == last["epoch"]:
        checkpoint.save(folder.best, {key: last[key] for key in ("config", "spec", "epoch", "state_dict")})
    write_records(folder.history, last["history"])
