"""A dataset's pixels as tensors: resident on the device if they fit, else read from disk ahead of their use."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rfgabor.data.dataset import Dataset
from rfgabor.data.store import Store
from rfgabor.data.threads import in_parallel
from rfgabor.errors import InputError

Batch = dict[str, Tensor]
Key = TypeVar("Key")
Read = TypeVar("Read")
GPU_SHARE = 0.45  # of the free memory; the model needs the rest
CPU_BYTES = 2**28  # past this the page cache serves better, since jobs share it
CHUNK_BYTES = 2**26
READERS = 4  # threads that feed a GPU


def as_tensor(array: NDArray[Any]) -> Tensor:
    """torch cannot index uint16 on every device, so deep pixels travel as int16."""
    return torch.from_numpy(array.view(np.int16) if array.dtype == np.uint16 else array)


def fits(nbytes: int, device: torch.device) -> bool:
    return nbytes <= (GPU_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else CPU_BYTES)


def read_ahead(
    read: Callable[[Key], Read], keys: Iterable[Key], device: torch.device, ahead: int = 8
) -> Iterator[Read]:
    """`read` of each key, in order, on other threads and at most `ahead` early. A CPU's cores are busy computing."""
    return in_parallel(read, keys, READERS if device.type == "cuda" else 1, ahead)


class Rows:
    """A store that takes tensors as indices: a copy on `device`, or the disk itself if that is None."""

    def __init__(self, store: Store, device: torch.device | None) -> None:
        self.store, self.copy = store, None
        if device is not None:
            dtype = as_tensor(np.empty(0, store.dtype)).dtype
            self.copy = torch.empty(len(store), *store.row_shape, dtype=dtype, device=device)
            step = max(CHUNK_BYTES * len(store) // store.nbytes, 1)
            for start in range(0, len(store), step):
                self.copy[start : start + step] = as_tensor(store.take(np.arange(start, min(start + step, len(store)))))

    def __getitem__(self, index: Tensor) -> Tensor:
        if self.copy is None:
            return as_tensor(self.store.take(index.numpy()))
        return self.copy.index_select(0, index.flatten()).view(*index.shape, *self.store.row_shape)


class Feed:
    """Batches are gathered on `home` and handed over on `device`."""

    def __init__(self, dataset: Dataset, device: torch.device, resident: Literal["auto"] | bool = "auto") -> None:
        self.dataset, self.device = dataset, device
        self.nbytes = dataset.pixels.nbytes + (dataset.masks.nbytes if dataset.masks else 0)
        self.resident = fits(self.nbytes, device) if resident == "auto" else resident
        self.home = device if self.resident else torch.device("cpu")
        try:
            self.pixels = Rows(dataset.pixels, device if self.resident else None)
            self.masks = Rows(dataset.masks, device if self.resident else None) if dataset.masks else None
        except torch.OutOfMemoryError:
            raise InputError(
                f"{self.nbytes / 1e9:.1f} GB of pixels do not fit on {device}. Set data.resident=false."
            ) from None

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=self.home)

    def batches(self, gather: Callable[[Key], Batch], keys: Iterable[Key]) -> Iterator[Batch]:
        """`gather` of each key, in order. From disk, a bounded number are read ahead."""
        return map(gather, keys) if self.resident else map(self._send, read_ahead(gather, keys, self.device))

    def _send(self, batch: Batch) -> Batch:
        if self.device.type != "cuda":
            return batch
        # Pinned here, not by the readers: a CUDA call from another thread would spoil a graph capture.
        return {key: value.pin_memory().to(self.device, non_blocking=True) for key, value in batch.items()}
