"""Choosing the fast path from the device at hand."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch

from rfgabor.errors import InputError
from rfgabor.settings import TrainerSettings

COMPILE_STEPS = 50_000  # compiling takes minutes, and saves a few milliseconds a step
DTYPES = {32: torch.float32, "bf16": torch.bfloat16, 16: torch.float16}


@dataclass(frozen=True)
class Hardware:
    kind: str  # cpu or cuda
    dtype: torch.dtype
    fast: bool  # channels-last and flat optimizer buffers
    graph: bool
    compile: bool
    fused: bool

    @classmethod
    def choose(cls, trainer: TrainerSettings, steps: int) -> "Hardware":
        kind = device_kind(trainer.accelerator, trainer.devices)
        precision = trainer.precision
        if precision == "auto":
            precision = "bf16" if trainer.fast and has_bf16(kind) else 32
        if precision == 16 and kind == "cpu":
            raise InputError("trainer.precision=16 needs a GPU. Use auto, bf16 or 32.")
        if trainer.fused and (kind == "cpu" or trainer.deterministic):
            raise InputError("trainer.fused=true needs a GPU and trainer.deterministic=false. Set it to false.")
        # A captured step would bypass DDP's reducer, accumulation and loss scaling: each selects the ordinary loop.
        whole = trainer.processes == 1 and trainer.accumulate_grad_batches == 1 and precision != 16
        gpu = trainer.fast and kind == "cuda"
        compile = gpu and steps >= COMPILE_STEPS if trainer.compile == "auto" else trainer.compile
        return cls(kind, DTYPES[precision], trainer.fast, gpu and whole and trainer.graph, compile, trainer.fused)

    @property
    def winograd(self) -> bool:
        return self.fast and self.kind == "cpu" and self.dtype == torch.float32 and not self.compile

    def autocast(self) -> AbstractContextManager[object]:
        # Cached casts would outlive a graph's capture, and go stale.
        return torch.autocast(self.kind, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False)

    def __str__(self) -> str:
        threads = torch.get_num_threads()
        name = torch.cuda.get_device_name() if self.kind == "cuda" else f"CPU, {threads} thread{'s' * (threads > 1)}"
        extras = {"channels-last": self.fast, "CUDA graph": self.graph, "compiled": self.compile}
        extras |= {"fused layers": self.fused, "Winograd": self.winograd}
        return ", ".join([name, str(self.dtype).removeprefix("torch."), *(text for text, on in extras.items() if on)])


def device_kind(accelerator: str = "auto", devices: int = 1) -> str:
    found = 0 if accelerator == "cpu" else torch.cuda.device_count()
    if accelerator == "cpu" or (accelerator == "auto" and not found):
        return "cpu"
    if found < devices:
        raise InputError(
            f"{devices} GPU(s) are asked for and {found} are visible. Change trainer.accelerator or trainer.devices."
        )
    return "cuda"


def has_bf16(kind: str) -> bool:
    """In hardware: emulated bf16 is slower than float32."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def reuse_memory() -> None:
    """Have glibc keep freed blocks. Otherwise each large tensor is mapped anew, at a page fault for every 4 kB."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, -1)


@contextmanager
def exact_float32() -> Iterator[None]:
    """cuDNN's float32 is TF32 unless told otherwise. Scoring meets many shapes, so it does not tune for each."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=torch.backends.cudnn.deterministic, allow_tf32=False):
        yield
