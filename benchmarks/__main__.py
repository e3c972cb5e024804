"""python -m benchmarks [NAME …]: one table of ratios to the peers."""

import importlib
import sys

from benchmarks.rows import show

NAMES = ("training", "stock", "rotaflip", "deform", "launches", "breadth", "predict", "sweep", "report", "memory")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"No benchmark is called {min(unknown)}. Choose from {', '.join(NAMES)}.")
    show(row for name in sys.argv[1:] or NAMES for row in importlib.import_module(f"benchmarks.{name}").measure())
