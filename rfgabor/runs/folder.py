"""A run's folder: whose it is, and whether it has finished."""

import csv
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rfgabor.errors import InputError
from rfgabor.files import unescape, write_text
from rfgabor.runs.identity import Identity

FORMAT = 1  # of run.json, and with it of the folder
LOCK_WAIT = 2  # seconds, for a process that has just been killed

log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.run_json, self.config, self.splits = path / "run.json", path / "config.yaml", path / "splits.csv"
        self.best, self.last, self.history = path / "best.ckpt", path / "last.ckpt", path / "history.csv"
        self.seen = path / "seen.npy"  # digests of the training and validation images
        self.metrics, self.error, self.log = path / "metrics.json", path / "error.txt", path / "train.log"

    @property
    def finished(self) -> bool:
        return self.metrics.exists()

    def record(self) -> dict[str, Any] | None:
        """run.json, if this is a run folder."""
        if not self.run_json.is_file():
            return None
        try:
            record = json.loads(self.run_json.read_bytes())
            version = record["format"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.run_json} is damaged. Restore it, or move the folder away.") from None
        if version > FORMAT:
            raise InputError(f"{self.path} was written by a newer rfgabor (format {version}). Upgrade to open it.")
        return record

    def listed(self, split: str, column: str = "id") -> set[str]:
        """The ids or the groups of a split."""
        with self.splits.open(newline="", encoding="utf-8") as file:
            return {unescape(row[column]) for row in csv.DictReader(file) if row["split"] == split}

    def conflict(self, identity: Identity) -> str | None:
        """Why this run may not use the folder. Another run that never got to a checkpoint has nothing to lose."""
        if (record := self.record()) is None:
            others = self.path.is_dir() and any(
                not each.name.startswith(".") and each != self.error for each in self.path.iterdir()
            )
            return "holds other files" if others else None
        differences = identity.differences(record)
        if differences and (self.finished or self.last.exists() or self.best.exists()):
            return f"holds a different run ({'; '.join(differences[:4])})"
        return None

    def holds(self, identity: Identity) -> bool:
        record = self.record()
        return record is not None and not identity.differences(record)

    def require_free(self, identity: Identity) -> None:
        if conflict := self.conflict(identity):
            remedy = f", or go on with it regardless by resume={self.path}" if self.record() else ""
            raise InputError(f"{self.path} {conflict}. Choose another hydra.run.dir{remedy}.")

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Copy the log into the folder, with the traceback of whatever ends the run."""
        handler = logging.FileHandler(self.log, encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logging.getLogger("rfgabor").addHandler(handler)
        self.error.unlink(missing_ok=True)
        try:
            yield
        except Exception as error:
            log.exception("The run failed")
            write_text(
                self.error, f"{error}\n" if isinstance(error, InputError) else f"{type(error).__name__}: {error}\n"
            )
            raise
        finally:
            logging.getLogger("rfgabor").removeHandler(handler)
            handler.close()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Take a run's or a sweep's folder. The system holds the lock, so a killed process leaves no stale one."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=LOCK_WAIT)
    except Timeout:
        raise InputError(f"Another process is training in {folder}. Wait for it, or stop it.") from None
    with lock:
        for leftover in folder.glob(".partial-*"):
            leftover.unlink()
        yield


def folder_for(identity: Identity, parent: Path = Path("outputs")) -> RunFolder:
    """The folder named after the run; or a sibling, if that holds the same settings on other data or code."""
    folder = RunFolder(parent / identity.name)
    if conflict := folder.conflict(identity):
        log.info("%s %s and is left as it is", folder.path, conflict)
        return RunFolder(parent / f"{identity.name}-{identity.version}")
    return folder
