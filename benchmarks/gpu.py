"""python -m benchmarks.gpu: every test that needs a GPU, then every benchmark that times one.

The tests run while the stock recipe compiles. A failure stops nothing else, since time on a GPU may be short.
"""

import os
import subprocess
import sys
import traceback
from collections.abc import Iterator

import torch

from benchmarks import deform, rotaflip, stock, training
from benchmarks.rows import Row, show

# Those in tests/ops that are not marked use Triton's interpreter only if they find no GPU.
TESTS = ["-m", "gpu", "tests"], ["-m", "not gpu", "tests/ops"]
PYTEST = [sys.executable, "-m", "pytest", "--quiet", "--numprocesses=5", "--dist=worksteal"]


def main() -> str | None:
    """What failed, if anything."""
    if not torch.cuda.is_available():
        return "make gpu needs a CUDA device. Without one, use make test and make bench."
    failed = []

    def test() -> None:
        options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "stdout": subprocess.PIPE, "text": True}
        for chosen, process in [(each, subprocess.Popen([*PYTEST, *each], **options)) for each in TESTS]:
            print(process.communicate()[0], file=sys.stderr, flush=True)
            if process.returncode:
                failed.append(f"pytest {' '.join(chosen)}")

    def rows() -> Iterator[Row]:
        for module, arguments in ((stock, [test]), (rotaflip, []), (deform, []), (training, [])):
            try:
                yield from module.measure(*arguments)
            except Exception:
                traceback.print_exc()
                failed.append(module.__name__)

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    show(rows())
    return f"Failed: {', '.join(failed)}." if failed else None


if __name__ == "__main__":
    sys.exit(main())
