"""What is done, running and failed, and the time left: a live table on a terminal, and a line an event in a log."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text
from tqdm import tqdm

from rfgabor.runs.folder import RunFolder


@dataclass
class Watched:
    folder: RunFolder
    label: str
    place: str
    epochs: int
    inherited: int = 0  # epochs from before this sweep, which say nothing of its pace

    def epoch(self) -> int:
        return self.folder.history.read_bytes().count(b"\n") - 1 if self.folder.history.exists() else 0


class LiveView:
    def __init__(self, jobs: int) -> None:
        self.jobs, self.done, self.failed, self.worked = jobs, 0, 0, 0.0
        self.running: dict[Path, Watched] = {}
        self.console, self.start = Console(highlight=False, markup=False, emoji=False), 0.0
        self.live = Live(console=self.console, auto_refresh=False, transient=True)

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self.live.start()
            self.refresh()
        return self

    def __exit__(self, *_: object) -> None:
        self.live.stop()

    def started(self, folder: RunFolder, label: str, devices: list[str], epochs: int) -> None:
        self.start = self.start or time.monotonic()
        place = f"GPU {','.join(devices)}" if any(devices) else "CPU"
        job = self.running[folder.path] = Watched(folder, label or folder.path.name, place, epochs)
        job.inherited = job.epoch()
        if not self.console.is_terminal:
            self.console.print(f"started {job.label} on {place}", soft_wrap=True)

    def ended(self, folder: RunFolder, error: Exception | None) -> None:
        job = self.running.pop(folder.path)
        self.worked += ((job.epoch() if error else job.epochs) - job.inherited) / job.epochs
        self.done, self.failed = self.done + (not error), self.failed + bool(error)
        text = f"failed {job.label}: {error}" if error else f"finished {job.label}"
        tally = "" if self.console.is_terminal else f" ({self.tally()})"
        self.console.print(text + tally, style="red" if error else "green", soft_wrap=True)

    def tally(self) -> str:
        waiting = self.jobs - self.done - self.failed - len(self.running)
        epochs = [(job, job.epoch()) for job in self.running.values()]
        worked = self.worked + sum((epoch - job.inherited) / job.epochs for job, epoch in epochs)
        left = waiting + sum(1 - epoch / job.epochs for job, epoch in epochs)
        clock = tqdm.format_interval((time.monotonic() - self.start) * left / worked) if worked else "?"
        return f"{self.done} done, {len(self.running)} running, {self.failed} failed, {waiting} waiting; {clock} left"

    def refresh(self) -> None:
        if self.console.is_terminal:
            table = Table.grid(*(Column(no_wrap=True) for _ in range(3)), padding=(0, 2))
            for job in self.running.values():
                epoch = job.epoch()
                bar, label = ProgressBar(job.epochs, epoch, 16), Text(job.label, overflow="fold")
                table.add_row(job.place, bar, f"epoch {epoch}/{job.epochs}", label)
            self.live.update(Group(table, Text(self.tally(), "bold")), refresh=True)
