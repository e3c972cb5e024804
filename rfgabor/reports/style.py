"""One look for every figure. Figures never touch pyplot, so they need no display and leave no state behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from rfgabor.files import atomic

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a6fac", "#333333"]
GREY = "#6b7280"
_STYLE: Any = {
    "text.parse_math": False,  # a class called "$5-$10" is text
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "grid.color": "#e8eaed",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.5,
    "savefig.dpi": 130,
}


@contextmanager
def styled(width: float, height: float) -> Iterator[Figure]:
    """A figure in our style. Draw and save it inside the block."""
    with mpl.rc_context(_STYLE):
        yield Figure(figsize=(width, height), layout="constrained")


@contextmanager
def saved(path: Path, width: float, height: float) -> Iterator[Figure]:
    with styled(width, height) as figure:
        yield figure
        with atomic(path) as scratch:
            figure.savefig(scratch)


def legend(axes: Axes, names: list[str], **options: Any) -> None:
    """Name the first lines of `axes`. Passed by hand, since matplotlib hides a label that starts with `_`."""
    if names:
        handles = axes.get_lines()[: len(names)]
        for text, name in zip(axes.legend(handles, ["-"] * len(names), **options).get_texts(), names, strict=True):
            text.set_text(name)
