"""A queued job's process. It is forked from a server that has imported this module, so it starts at once."""

import multiprocessing
import os
import runpy
import signal
import sys
import threading
from pathlib import Path

import torch
import torchvision  # noqa: F401
import wandb  # noqa: F401
from tqdm import tqdm

import rfgabor.runs.training  # noqa: F401
from rfgabor.runs.identity import own_source

own_source()  # of the code just loaded, whatever is edited while the sweep runs


def work(arguments: list[str], devices: list[str], threads: int, log: Path) -> None:
    """An ordinary single run, in a session of its own so that all it starts can be stopped together."""
    os.setsid()
    threading.Thread(target=_die_with_the_sweep, daemon=True).start()
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    for name in [name for name in os.environ if name.startswith(("SLURM_", "MASTER_"))]:
        del os.environ[name]  # Lightning would take the job for a task of the allocation
    os.environ |= {"CUDA_VISIBLE_DEVICES": ",".join(filter(None, devices)), "OMP_NUM_THREADS": str(threads)}
    torch.set_num_threads(threads)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed job leaks with a warning
    sys.argv[1:] = arguments
    runpy.run_module("rfgabor.train", run_name="__main__", alter_sys=True)


def _die_with_the_sweep() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)
