"""What every benchmark returns, and how it is timed and shown."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Row(NamedTuple):
    """Costs of one job, for us and for a peer: lower is better."""

    job: str
    ours: float
    peer: float
    unit: str
    peer_name: str


def seconds(fn: Callable[[], object], rounds: int = 5, at_least: float = 0.1) -> float:
    """The median time of a call after a warm-up, each round lasting `at_least` seconds."""
    import torch

    def timed(calls: int) -> float:
        wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            fn()
        wait()
        return (time.perf_counter() - start) / calls

    fn()
    first = timed(1)
    if first > 1:  # slow calls are steady enough
        return first
    return statistics.median(timed(int(at_least / first) + 1) for _ in range(rounds))


def show(rows: Iterable[Row]) -> None:
    """Print a Markdown table, a row as soon as it is measured."""
    print("| job | ours | peer | unit | peer is | peer ÷ ours |\n|---|--:|--:|---|---|--:|")
    for row in rows:
        ratio = row.peer / row.ours
        print(
            f"| {row.job} | {row.ours:.4g} | {row.peer:.4g} | {row.unit} | {row.peer_name} | {ratio:.2f} |", flush=True
        )
