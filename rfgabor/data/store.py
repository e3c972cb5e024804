"""Rows of equal shape on disk, read without keeping a handle or a mapping open."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Part:
    """`rows` rows in C order, starting `offset` bytes into a file: the body of an .npy or of a contiguous HDF5."""

    path: Path
    offset: int
    rows: int


@dataclass(frozen=True)
class Store:
    """One array, which may be spread over several files."""

    parts: tuple[Part, ...]
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def from_npy(cls, *paths: Path) -> "Store":
        arrays = [np.load(path, mmap_mode="r") for path in paths]
        if any((a.shape[1:], a.dtype) != (arrays[0].shape[1:], arrays[0].dtype) or np.isfortran(a) for a in arrays):
            raise ValueError("arrays must be in C order, and agree in dtype and in all but their first dimension")
        parts = tuple(Part(path, array.offset, len(array)) for path, array in zip(paths, arrays, strict=True))
        return cls(parts, arrays[0].shape[1:], arrays[0].dtype)

    def __len__(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def nbytes(self) -> int:
        return len(self) * math.prod(self.row_shape) * self.dtype.itemsize

    def take(self, indices: NDArray[np.int64]) -> NDArray[Any]:
        """The rows at `indices`, of any shape. Mappings end with the call, so resident memory stays flat."""
        out = np.empty((*indices.shape, *self.row_shape), self.dtype)
        start = 0
        for part in self.parts:
            here = (indices >= start) & (indices < start + part.rows)
            if here.any():
                rows = np.memmap(part.path, self.dtype, "r", part.offset, (part.rows, *self.row_shape))
                out[here] = rows.take(indices[here] - start, axis=0)
            start += part.rows
        return out
