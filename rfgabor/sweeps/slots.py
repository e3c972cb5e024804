"""This machine's GPUs and cores, as places for jobs."""

import os
from collections import Counter

from rfgabor.data.threads import usable_cores
from rfgabor.errors import InputError

CPU = ""  # the one "device" of a machine without GPUs


def cores() -> int:
    available = usable_cores()
    return min(available, int(os.environ.get("OMP_NUM_THREADS") or available))


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them, so that a job stays inside the user's allocation."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in listed.split(",") if name.strip() not in ("", "-1", "NoDevFiles")]
    import torch

    return [str(number) for number in range(torch.cuda.device_count())]


class Slots:
    """A job takes whichever devices are free when its turn comes, so uneven jobs never share by accident."""

    def __init__(self, gpus: list[str], jobs_per_gpu: int, cpu_jobs: int | None, jobs: int) -> None:
        for key, value in (("jobs_per_gpu", jobs_per_gpu), ("cpu_jobs", 1 if cpu_jobs is None else cpu_jobs)):
            if not isinstance(value, int) or value < 1:
                raise InputError(f"hydra.launcher.{key}={value}: should be a whole number, at least 1.")
        total = cores()
        self.room = jobs_per_gpu if gpus else cpu_jobs or max(min(total, 4), total // 4)
        self.load = Counter(dict.fromkeys(gpus or [CPU], 0))
        self.threads = max(total // min(self.room * len(self.load), jobs), 1)

    def take(self, count: int) -> list[str] | None:
        """`count` different GPUs, the least busy first; or as many CPU slots; or None if the job must wait."""
        if CPU in self.load:
            chosen = [CPU] * min(count, self.room)
        else:
            chosen = sorted(self.load, key=self.load.__getitem__)[:count]
        if any(self.load[device] + wanted > self.room for device, wanted in Counter(chosen).items()):
            return None
        self.load.update(chosen)
        return chosen

    def give_back(self, devices: list[str]) -> None:
        self.load.subtract(devices)
