"""The part of a job that needs torch: build the model, go on from last.ckpt, and write the results."""

import logging
import math
import secrets
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
import yaml

from rfgabor import __version__
from rfgabor.data.dataset import Dataset
from rfgabor.data.manifest import SPLITS
from rfgabor.errors import InputError
from rfgabor.files import atomic, write_csv, write_json, write_text
from rfgabor.reports.run_figures import plot_curves
from rfgabor.runs import checkpoint, history
from rfgabor.runs.epochs import Epochs, publish
from rfgabor.runs.fit import fit
from rfgabor.runs.folder import FORMAT, RunFolder
from rfgabor.runs.hardware import Hardware, reuse_memory
from rfgabor.runs.identity import Identity
from rfgabor.runs.model import new_task
from rfgabor.runs.results import score_model
from rfgabor.runs.scoring import Scorer, rank_and_ranks
from rfgabor.runs.tracker import Tracker, tracking
from rfgabor.settings import Settings

log = logging.getLogger(__name__)


class Training:
    """Making one checks all that can be checked, and writes nothing."""

    def __init__(
        self, settings: Settings, dataset: Dataset, identity: Identity, folder: RunFolder, leader: bool
    ) -> None:
        self.settings, self.dataset, self.identity, self.folder, self.leader = (
            settings,
            dataset,
            identity,
            folder,
            leader,
        )
        self.last = checkpoint.load(folder.last) if folder.last.exists() else {}
        if self.last and not folder.holds(identity):
            self._check_resume()
        if self.last and self.last["config"]["optimizer"]["_target_"] != settings.optimizer.target:
            self.last["optimizer"] = None
        try:
            self.task, self.spec = new_task(settings, dataset, self.last)
        except RuntimeError as error:
            if "state_dict" not in str(error):
                raise
            raise InputError(
                f"{folder.last} holds another architecture. Resume with its backbone, conv and task."
            ) from None
        samples = len(dataset.rows("train")) * getattr(self.task, "crops_per_image", 1)
        steps = math.ceil(samples / settings.data.batch_size) * settings.trainer.max_epochs
        self.hardware = Hardware.choose(settings.trainer, steps)
        self.monitor = (settings.trainer.monitor or self.task.monitors[0]) if len(dataset.rows("val")) else None
        self.config = settings.plain() | {"resume": None, "trust": False}

    def run(self) -> None:
        if self.hardware.kind == "cpu":
            reuse_memory()
        with ExitStack() as stack:
            tracker = Tracker()
            if self.leader:
                record = self._claim()
                stack.enter_context(self.folder.logging())
                self._introduce(record)
                tracker = stack.enter_context(
                    tracking(self.settings, self.folder.path, record, self.last.get("history", []))
                )
            header = {"config": self.config, "spec": self.spec.to_dict()}
            epochs = Epochs(
                self.settings, self.task, self.hardware, self.folder, header, self.last, self.monitor, tracker.epoch
            )
            try:
                fit(epochs, self.dataset)
                self._finish(epochs, tracker)
            except torch.OutOfMemoryError:
                raise InputError(
                    "The device ran out of memory. Lower data.batch_size (trainer.accumulate_grad_batches makes up "
                    "for it), or set data.resident=false."
                ) from None

    def _check_resume(self) -> None:
        """A deliberate resume goes on regardless, unless the result would be wrong."""
        before, epochs = self.last["config"], self.last["epoch"]
        if self.settings.trainer.max_epochs < epochs:
            raise InputError(
                f"{self.folder.path} has trained {epochs} epochs. Set trainer.max_epochs to at least that."
            )
        if self.last["spec"]["classes"] != self.dataset.classes:
            raise InputError(f"{self.folder.path} learned the classes {self.last['spec']['classes']}. Resume on those.")
        shaping = self.dataset.preprocess.to_dict()
        for key in ("size", "fit", "foreground", "channels"):
            if (trained := self.last["spec"]["preprocess"][key]) != shaping[key]:
                raise InputError(f"{self.folder.path} has trained with data.{key}={trained}. Resume with that.")
        if before["trainer"]["monitor"] != self.settings.trainer.monitor:
            raise InputError(
                f"best.ckpt was chosen with trainer.monitor={before['trainer']['monitor']}. Resume with that."
            )
        held_out = np.isin(self.dataset.splits, ("val", "test"))
        names = {"id": self.dataset.ids, "group": self.dataset.groups}  # the grouping itself may have changed
        shared = (self.folder.listed("train", key) & set(names[key][held_out].tolist()) for key in names)
        if leaked := set.union(*shared):
            raise InputError(
                f"{self.folder.path} has trained on {min(leaked)}, which would now be scored. "
                "Resume with its data and split settings, or start a new run."
            )

    def _claim(self) -> dict[str, Any]:
        folder, dataset, identity = self.folder, self.dataset, self.identity
        earlier = (folder.record() or {}) if self.last else {}
        changes = earlier.get("changes", [])
        if earlier and (differences := identity.differences(earlier)):
            changes = [*changes, {"after_epoch": self.last["epoch"], "differences": differences}]
        record = {
            "format": FORMAT,
            "name": identity.name,
            "id": earlier.get("id", secrets.token_hex(8)),
            "settings": identity.settings,
            "axes": identity.axes,
            "data": identity.data,
            "code": identity.code,
            "changes": changes,
            "grouped_by": dataset.grouped_by,
            "classes": self.spec.classes,
            "multilabel": self.spec.multilabel,
            "counts": {split: len(dataset.rows(split)) for split in SPLITS},
            "monitor": self.monitor,
            "versions": {"rfgabor": __version__, "torch": str(torch.__version__)},
            "hardware": str(self.hardware),
        }
        folder.metrics.unlink(missing_ok=True)
        write_json(folder.run_json, record)
        write_text(folder.config, yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True))
        rows = zip(dataset.ids.tolist(), dataset.groups.tolist(), dataset.splits.tolist(), strict=True)
        write_csv(folder.splits, ("id", "group", "split"), (row for row in rows if row[2]))
        if dataset.digests is not None:
            samples, digests = dataset.digests
            seen = digests[np.isin(dataset.splits[samples], ("train", "val"))]
            with atomic(folder.seen) as scratch:
                np.save(scratch, np.union1d(seen, np.load(folder.seen)) if self.last else seen)
        if self.last:
            publish(folder, self.last, self.monitor)
        return record

    def _introduce(self, record: dict[str, Any]) -> None:
        counts = ", ".join(f"{len(self.dataset.rows(split)):,} {split}" for split in SPLITS)
        log.info("Run: %s%s", self.folder.path, f", resuming after epoch {self.last['epoch']}" if self.last else "")
        for change in record["changes"]:
            log.info("Changed after epoch %d: %s", change["after_epoch"], "; ".join(change["differences"]))
        log.info("Data: %s; %s; split by %s", counts, self.dataset.about_classes, self.dataset.grouped_by)
        log.info("Model: %s", self.task.summary)

    def _finish(self, epochs: Epochs, tracker: Tracker) -> None:
        if rank_and_ranks()[1] > 1:
            torch.distributed.barrier()  # best.ckpt is written
        best = checkpoint.load(self.folder.best)
        self.task.to(epochs.batches.feed.device).load_state_dict(best["state_dict"])
        scorer = Scorer(self.task, epochs.batches, epochs.batch_size, self.settings.trainer.progress_bar)
        results = score_model(scorer, self.settings.task, ("val", "test"))
        if not self.leader:
            return
        metrics = results.write(self.folder.path) | history.summary(epochs.history)
        metrics |= {"best_epoch": best["epoch"], "parameters": self.task.trainable}
        plot_curves(epochs.history, self.folder.path / "curves.png")
        checkpoint.save(self.folder.best, best | {"config": self.config, "thresholds": results.thresholds})
        tracker.results(metrics)
        write_json(self.folder.metrics, metrics)  # last: this file alone means finished
