"""Who goes into which batch, and the random streams that keep runs paired."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Purpose = Literal["init", "order", "augment", "regularizer"]
_PURPOSES = ("init", "order", "augment", "regularizer")


def stream(seed: int, purpose: Purpose, epoch: int = 0, rank: int = 0) -> np.random.Generator:
    """A stream for each purpose, so that changing one setting moves no other draw; and each epoch, for resuming."""
    return np.random.default_rng([seed, _PURPOSES.index(purpose), epoch, rank])


def epoch_order(
    rows: NDArray[np.int64], batch_size: int, random: np.random.Generator, classes: NDArray[np.int64] | None = None
) -> NDArray[np.int64]:
    """One epoch as (steps, batch_size) rows. With the rows' `classes`, each batch has them in equal numbers.

    The last batch is topped up from a new shuffle: a short one would upset batch norm and miss the CUDA graph.
    """
    shape = math.ceil(len(rows) / batch_size), batch_size
    if classes is None:
        return _draw(rows, math.prod(shape), random).reshape(shape)
    present = random.permutation(np.unique(classes))
    slots = np.sort(np.resize(present, shape), axis=1)  # sorted, so that every DDP rank's stride is balanced too
    order = np.empty(shape, np.int64)
    for label in present:
        order[slots == label] = _draw(rows[classes == label], int((slots == label).sum()), random)
    return order


def _draw(rows: NDArray[np.int64], count: int, random: np.random.Generator) -> NDArray[np.int64]:
    """`count` rows, none again before all have had their turn."""
    return random.permuted(np.tile(rows, (math.ceil(count / len(rows)), 1)), axis=1).ravel()[:count]
