import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from hydra import compose, initialize_config_module

from rfgabor.cli import resolved
from rfgabor.settings import Settings, parse

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["RFGABOR_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def configure():
    """Settings from overrides, as the command line would give them."""

    def configure(*overrides):
        with initialize_config_module("rfgabor.conf", version_base="1.3"):
            return parse(Settings, resolved(compose("train", list(overrides))))

    return configure


@pytest.fixture(scope="session")
def tiny():
    """Overrides for a run that takes a second."""
    network = ["backbone.depths=[1,1]", "backbone.growth=4"]
    return [
        "data.samples=60",
        "data.side=16",
        "data.batch_size=8",
        "trainer.max_epochs=2",
        "logger=none",
        *network,
        "trainer.accelerator=cpu",
        "trainer.precision=32",
    ]


@pytest.fixture(scope="session")
def train(configure, tiny):
    """Train in this process, and return the run's folder."""
    from rfgabor.runs.job import train

    return lambda path, *overrides, base=tiny: train(configure(*base, *overrides), path)


@pytest.fixture
def command(tmp_path):
    """Start `python -m rfgabor.NAME` in a scratch folder. Calling the result waits for its exit code and output."""
    started = []

    class Command(subprocess.Popen):
        def __call__(self):
            output = self.communicate(timeout=300)[0]
            return self.returncode, output

        def wait_for(self, happened):
            deadline = time.monotonic() + 300
            while not happened():
                assert self.poll() is None and time.monotonic() < deadline, self()[1]
                time.sleep(0.02)

    def start(name, *arguments, env=None):
        line = [sys.executable, "-m", f"rfgabor.{name}", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # A shell's background job ignores Ctrl-C, and so would its children.
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        started.append(Command(line, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"} | (env or {}), **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture(scope="session")
def same_weights():
    def check(first, second, **tolerances):
        a, b = (torch.load(path, weights_only=True)["state_dict"] for path in (first, second))
        torch.testing.assert_close(a, b, **{"rtol": 0, "atol": 0} | tolerances)

    return check
