"""Synthetic stand-ins for the three tasks: seeded, made in seconds, and with no preferred orientation."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from rfgabor.data.cache import cached, code_key, key_of, need_space
from rfgabor.data.manifest import Box, Manifest
from rfgabor.data.store import Store

Samples = Annotated[int, Field(ge=10, le=1_000_000)]
Side = Annotated[int, Field(ge=16, le=1024)]
STROMA, NUCLEUS = np.array([0.88, 0.68, 0.80]), np.array([0.35, 0.20, 0.55])


def synthetic(
    samples: Samples = 2500,
    side: Side = 32,
    classes: Annotated[int, Field(ge=2, le=6)] = 2,
    multilabel: bool = False,
    seed: NonNegativeInt = 0,
    cache: str | None = None,
) -> Manifest:
    """Stained tissue with round nuclei, among which each class but the first has a few of its own odd shape.

    All shapes take the same ink, and every image has a stain of its own, so colour tells nothing.
    """
    rng = np.random.default_rng(seed)
    labels: NDArray[Any] = rng.permutation(samples) % classes
    if multilabel:
        labels = (rng.random((samples, classes)) < 0.35).astype(np.float32)
    shapes = [np.flatnonzero(row) + 1 if multilabel else np.array([row]) for row in labels]
    key = key_of(samples, side, classes, multilabel, seed)
    images = _stored(cache, key, (samples, side, side, 3), lambda row: _tissue(rng, side, shapes[row]))
    names = list(SHAPES)[1 : classes + 1] if multilabel else list(SHAPES)[:classes]
    return Manifest(_ids(samples), images, names, labels)


def synthetic_segmentation(
    samples: Samples = 30,
    side: Annotated[int, Field(ge=48, le=1024)] = 128,
    seed: NonNegativeInt = 0,
    cache: str | None = None,
) -> Manifest:
    """Cell mosaics of `side` to 1.5 `side` pixels a side, with edge masks; two in three are labelled in a region."""
    ids = _ids(samples)

    def build(folder: Path) -> None:
        from PIL import Image

        rng = np.random.default_rng(seed)
        for name in ids:
            for kind, array in zip(("image", "edges", "roi"), _mosaic(rng, side), strict=True):
                Image.fromarray(_bytes(array)).save(folder / f"{name}-{kind}.png", compress_level=1)

    folder = cached(cache, f"synthetic-{key_of(code_key('synthetic'), 'mosaic', samples, side, seed)}", build)
    return Manifest(
        ids,
        [folder / f"{name}-image.png" for name in ids],
        ["background", "edge"],
        masks=[folder / f"{name}-edges.png" for name in ids],
        rois=[folder / f"{name}-roi.png" if row % 3 else None for row, name in enumerate(ids)],
        mask_kind="edges",
    )


def synthetic_mil(
    samples: Samples = 400,
    side: Annotated[int, Field(ge=32, le=1024)] = 64,
    tiles: Annotated[int, Field(ge=1, le=1000)] = 1,
    seed: NonNegativeInt = 0,
    cache: str | None = None,
) -> Manifest:
    """Grey scans, two a patient, of which two in five hold a small lesion.

    With `tiles` above 1, a sample is a bag of up to that many images, and the lesion is in one of them.
    """
    rng = np.random.default_rng(seed)
    labels = (rng.permutation(samples) < 0.4 * samples).astype(np.int64)
    counts = rng.integers((tiles + 1) // 2, tiles + 1, samples)
    bags = np.r_[0, np.cumsum(counts)]
    centres, radius = rng.uniform(0.15, 0.85, (samples, 2)), 5 / side
    lesions = {int(bags[row] + rng.integers(counts[row])): centres[row] * side for row in np.flatnonzero(labels)}
    key = key_of("mil", samples, side, tiles, seed)
    images = _stored(cache, key, (int(bags[-1]), side, side, 1), lambda row: _scan(rng, side, lesions.get(row)))
    boxes = [
        Box(row, 1, *(centres[row] - radius).clip(0).tolist(), *(centres[row] + radius).clip(max=1).tolist())
        for row in np.flatnonzero(labels).tolist()
    ]
    return Manifest(
        _ids(samples),
        images,
        ["normal", "lesion"],
        labels,
        groups=[f"patient-{row // 2:05}" for row in range(samples)],
        bags=bags if tiles > 1 else None,
        boxes=[] if tiles > 1 else boxes,
    )


def _ids(count: int) -> list[str]:
    return [f"synthetic-{row:05}" for row in range(count)]


def _bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    return np.rint(255.0 * values).clip(0, 255).astype(np.uint8)


def _stored(cache: str | None, key: str, shape: tuple[int, ...], draw: Callable[[int], NDArray[Any]]) -> Store:
    def build(folder: Path) -> None:
        need_space(folder.parent, int(np.prod(shape)))
        with (folder / "images.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            for row in range(shape[0]):
                file.write(_bytes(draw(row)).tobytes())

    return Store.from_npy(cached(cache, f"synthetic-{key_of(code_key('synthetic'), key)}", build) / "images.npy")


def _blur(values: NDArray[Any], sigma: float) -> NDArray[Any]:
    squared = np.fft.fftfreq(values.shape[0])[:, None] ** 2 + np.fft.rfftfreq(values.shape[1]) ** 2
    return np.fft.irfft2(np.fft.rfft2(values) * np.exp(-2 * np.pi**2 * sigma**2 * squared), values.shape)


def _clouds(rng: Generator, shape: tuple[int, int], sigma: float) -> NDArray[Any]:
    """Smooth noise of about unit spread."""
    return _blur(rng.standard_normal(shape), sigma) * 2 * np.sqrt(np.pi) * sigma


def _blob(u: NDArray[Any], v: NDArray[Any]) -> NDArray[Any]:
    return np.exp(-(u**2 + v**2) / 2)


# A nucleus in its own turned and scaled frame.
SHAPES: dict[str, Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]] = {
    "round": _blob,
    "spindle": lambda u, v: _blob(u / 2, v * 2),
    "ring": lambda u, v: np.exp(-(((np.hypot(u, v) - 1.5) / 0.5) ** 2)),
    "pair": lambda u, v: _blob((np.abs(u) - 1.3) * 1.5, v * 1.5),
    "crescent": lambda u, v: _blob(u / 1.4, (v - 0.4 * u**2) * 2),
    "cross": lambda u, v: np.maximum(_blob(u / 1.6, v * 3), _blob(u * 3, v / 1.6)),
    "quartet": lambda u, v: _blob((np.abs(u) - 1.2) * 2, (np.abs(v) - 1.2) * 2),
}


def _tissue(rng: Generator, side: int, odd: NDArray[np.int64]) -> NDArray[Any]:
    count = max(round(rng.uniform(8, 13) * (side / 32) ** 2), 6)
    kinds = np.zeros(count, np.int64)
    marked = np.tile(odd, rng.integers(3, 6) * max(1, count // 20))[:count]
    kinds[: len(marked)] = marked
    ink, reach = np.zeros((side + 14, side + 14)), np.arange(-7, 8)
    draw = list(SHAPES.values())
    atypia = np.clip(rng.uniform(-0.4, 2), 0, 1)  # some cases are too mild to see, which a network can only memorize
    for kind, (x, y), angle, scale in zip(
        kinds,
        rng.uniform(1, side - 2, (count, 2)),
        rng.uniform(0, 2 * np.pi, count),
        rng.uniform(1.2, 1.8, count),
        strict=True,
    ):
        column, row = round(x), round(y)
        turned = (reach + column - x + 1j * (reach + row - y)[:, None]) * np.exp(1j * angle) / scale
        nucleus = atypia * draw[kind](turned.real, turned.imag) + (1 - atypia) * _blob(turned.real, turned.imag)
        ink[row : row + 15, column : column + 15] += nucleus * 2 * np.pi * scale**2 / nucleus.sum()
    density = 1 - np.exp(-1.5 * ink[7:-7, 7:-7]) + 0.07 * _clouds(rng, (side, side), 1.5)
    colour = STROMA + density[..., None] * (NUCLEUS - STROMA) * rng.uniform(0.7, 1.1)
    return colour + rng.normal(0, 0.04, 3) + rng.normal(0, 0.03, colour.shape)


def _mosaic(rng: Generator, side: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The Voronoi cells of a shaken, turned hexagonal lattice."""
    height, width = rng.integers(side, side * 3 // 2 + 1, 2).tolist()
    y, x = np.mgrid[: height + 1, : width + 1]
    points = (x + 1j * y) * np.exp(1j * rng.uniform(0, 2 * np.pi)) / rng.uniform(14, 20)
    slant = np.exp(1j * np.pi / 3)
    b = np.rint(points.imag / slant.imag).astype(int)
    a = np.rint(points.real - b * slant.real).astype(int)
    shake = rng.normal(0, 0.13, (64, 64)) + 1j * rng.normal(0, 0.13, (64, 64))
    near = [(a + i, b + j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    closest = np.argmin([np.abs(i + j * slant + shake[i % 64, j % 64] - points) for i, j in near], axis=0)
    cell = np.choose(closest, [i % 64 * 64 + j % 64 for i, j in near])
    edges = (cell[:-1, :-1] != cell[1:, :-1]) | (cell[:-1, :-1] != cell[:-1, 1:])
    shape = height, width
    lines = _blur(edges, 1.0) * (0.5 + 0.12 * _clouds(rng, shape, 6))
    shade = rng.normal(0, 0.03, 64 * 64)[cell[:-1, :-1]] + 0.06 * _clouds(rng, shape, 20)
    region = np.hypot(y[:-1, :-1] / height - 0.5, x[:-1, :-1] / width - 0.5) < rng.uniform(0.42, 0.55)
    return 0.6 + shade - lines + rng.normal(0, 0.05, shape), edges, region


def _scan(rng: Generator, side: int, lesion: NDArray[Any] | None) -> NDArray[Any]:
    shape = side, side
    values = rng.uniform(0.3, 0.5) + 0.07 * _clouds(rng, shape, 6) + 0.035 * _clouds(rng, shape, 1.2)
    if lesion is not None:
        y, x = np.mgrid[:side, :side] + 0.5
        values += rng.uniform(0.18, 0.35) * np.exp(-((np.hypot(x - lesion[0], y - lesion[1]) / 4) ** 4))
    return (values + rng.normal(0, 0.02, shape))[..., None]
