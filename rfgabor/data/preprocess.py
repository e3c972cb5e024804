"""From a file to the pixels that a model sees. Packing and prediction both run this code."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgabor.data import geometry
from rfgabor.data.geometry import Window
from rfgabor.data.images import read_image

log = logging.getLogger(__name__)

WHITES = [2**bits - 1 for bits in (16, 12, 14, 10, 8)]  # what a 16-bit file may hold, the most usual first
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Shaped(NamedTuple):
    """An image at its final size, but still in its file's units and channels."""

    pixels: NDArray[Any]
    window: Window
    bits: int  # as declared
    peak: int  # the source's highest value
    step: int  # what all its values are multiples of, if it declares 16 bits


def widened_to(peak: int, step: int) -> int | None:
    """White, if the values are those of an 8-bit picture multiplied up, however dark it is."""
    return 65535 if step % 257 == 0 or step == 256 else 4095 if step == 16 and peak <= 4095 else None


def white_for(peak: int, step: int) -> int:
    """White for a whole dataset's 16-bit files: that of the smallest usual depth that holds them all."""
    return widened_to(peak, step) or min(white for white in WHITES if white >= peak)


@dataclass(frozen=True)
class Preprocess:
    """Size and intensity handling. Results are (H, W, channels) of `dtype`, whose maximum is white."""

    size: tuple[int, int] | None = None  # height and width; None keeps each image's own
    channels: int = 3
    fit: Literal["resize", "pad", "crop"] = "resize"
    foreground: bool = False
    dtype: Literal["uint8", "uint16"] = "uint8"
    white: int | None = None  # in the training files that declare 16 bits, which often hold fewer
    dim: float = 0.5  # the peak of the dimmer training images, as a share of white

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"size": self.size and list(self.size)}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Preprocess":
        return cls(**{**content, "size": content["size"] and tuple(content["size"])})

    def load(self, path: Path) -> NDArray[Any]:
        return self.locate(path)[0]

    def locate(self, path: Path) -> tuple[NDArray[Any], Window]:
        """The pixels, and where they lie in the file's image."""
        picture = read_image(Path(path))
        shaped = self.shape(picture.pixels, picture.bits)
        white = self.white_of(shaped.bits, shaped.peak, shaped.step, str(path))
        return self.tone(shaped.pixels, white), shaped.window

    def shape(self, pixels: NDArray[Any], bits: int) -> Shaped:
        """The first half, which needs no knowledge of other images."""
        peak, window = int(pixels.max()), Window()
        stride = 1 + max(pixels.shape) // 128
        step = int(np.gcd.reduce(pixels[::stride, ::stride], axis=None, initial=peak)) if bits >= 16 else 1
        if self.size:
            region = geometry.foreground(pixels) if self.foreground else window
            window = geometry.place(region, pixels.shape[:2], self.size, self.fit)
            pixels = geometry.resample(pixels, window, self.size)
        return Shaped(pixels, window, bits, peak, step)

    def tone(self, pixels: NDArray[Any], white: int) -> NDArray[Any]:
        """The second half: our channels, and `white` at our dtype's maximum."""
        top = np.iinfo(self.dtype).max
        if pixels.shape[2] > self.channels:
            pixels = (pixels @ LUMA)[..., None]
        if white != top or pixels.dtype != self.dtype:
            pixels = np.rint(pixels * np.float32(top / white)).clip(0, top).astype(self.dtype)
        return np.repeat(pixels, self.channels // pixels.shape[2], axis=2)

    def white_of(self, bits: int, peak: int, step: int, name: str) -> int:
        """White in a file that training may not have seen.

        A depth under 16 is believed. A 16-bit file is read as the training files were, unless it would then be whiter
        than white, or nearly black and far darker than any of them. It then gets the likeliest depth.
        """
        if bits < 16:
            return 2**bits - 1
        if self.white and min(self.dim / 2, 1 / 16) * self.white <= peak <= self.white:
            return self.white
        whites = [white for white in WHITES if white >= peak]
        likely = (white for white in whites if peak >= white * max(self.dim / 2, 1 / 16))
        white = widened_to(peak, step) or next(likely, 4095 if peak <= 4095 else 65535)
        if peak and white != (self.white or 65535):
            log.warning("%s declares 16 bits and peaks at %d: read as %d bits", name, peak, white.bit_length())
        return white
