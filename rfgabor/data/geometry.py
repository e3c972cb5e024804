"""Where a packed image lies in its source, and resampling between the two."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Window(NamedTuple):
    """The packed image's outline in fractions of the source's width and height. Padding reaches beyond 0 and 1."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def to_packed(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.left) / (self.right - self.left), (y - self.top) / (self.bottom - self.top)

    def inverse(self) -> "Window":
        """The source's outline in fractions of the packed image."""
        return Window(*self.to_packed(0, 0), *self.to_packed(1, 1))

    def restore(self, values: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
        """An (h, w) mask of the packed image, laid over a source of `size`, and 0 where that was cropped away."""
        return nearest(values, self.inverse(), size, 0)


def place(region: Window, source: tuple[int, int], size: tuple[int, int], fit: str) -> Window:
    """The window that shows `region` at `size`: stretched, padded or cropped about its centre."""
    if fit == "resize":
        return region
    height, width = (region.bottom - region.top) * source[0], (region.right - region.left) * source[1]
    scale = (max if fit == "pad" else min)(height / size[0], width / size[1])
    x, y = (region.left + region.right) / 2, (region.top + region.bottom) / 2
    across, down = scale * size[1] / source[1] / 2, scale * size[0] / source[0] / 2
    return Window(x - across, y - down, x + across, y + down)


def foreground(pixels: NDArray[Any]) -> Window:
    """The outline of the largest region above Otsu's threshold, which leaves out a radiograph's lettering."""
    from scipy import ndimage
    from skimage.filters import threshold_otsu

    step = math.ceil(max(pixels.shape[:2]) / 512)
    grey = pixels[::step, ::step].mean(axis=2, dtype=np.float32)
    regions, count = ndimage.label(grey > threshold_otsu(grey))
    if not count:
        return Window()
    rows, columns = ndimage.find_objects(regions)[np.bincount(regions.ravel())[1:].argmax()]
    height, width = grey.shape
    return Window(columns.start / width, rows.start / height, columns.stop / width, rows.stop / height)


def _overlap(start: float, stop: float, source: int, size: int) -> tuple[slice, float, float]:
    """Along one axis: the output pixels that show the source, and the stretch of source that they show."""
    scale = size / (stop - start)
    first = min(max(round(-start * scale), 0), size - 1)
    last = max(min(round((1 - start) * scale), size), first + 1)
    return slice(first, last), max(start + first / scale, 0) * source, min(start + last / scale, 1) * source


def resample(pixels: NDArray[Any], window: Window, size: tuple[int, int]) -> NDArray[Any]:
    """The window of (H, W, C) pixels at `size`, antialiased, and 0 beyond the source."""
    if window == Window() and pixels.shape[:2] == size:
        return pixels
    from PIL import Image

    rows, top, bottom = _overlap(window.top, window.bottom, pixels.shape[0], size[0])
    columns, left, right = _overlap(window.left, window.right, pixels.shape[1], size[1])
    out = np.zeros((*size, pixels.shape[2]), pixels.dtype)
    shape = columns.stop - columns.start, rows.stop - rows.start
    for channel in range(pixels.shape[2]):
        # In floats at every depth, so that 8- and 16-bit copies of a picture differ by one rounding only.
        plane = Image.fromarray(pixels[..., channel]).convert("F")
        values = np.asarray(plane.resize(shape, Image.Resampling.BILINEAR, (left, top, right, bottom)))
        out[rows, columns, channel] = np.rint(values)
    return out


def nearest(codes: NDArray[Any], window: Window, size: tuple[int, int], fill: int) -> NDArray[Any]:
    """The window of an (H, W) mask at `size`, with no code mixed with another, and `fill` beyond the source."""
    if window == Window() and codes.shape == size:
        return codes

    def picks(start: float, stop: float, source: int, count: int) -> NDArray[np.int64]:
        centres = (start + (np.arange(count) + 0.5) / count * (stop - start)) * source
        return np.floor(centres).astype(np.int64).clip(-1, source) + 1

    rows = picks(window.top, window.bottom, codes.shape[0], size[0])
    columns = picks(window.left, window.right, codes.shape[1], size[1])
    return np.pad(codes, 1, constant_values=fill)[np.ix_(rows, columns)]
