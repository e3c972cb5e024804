"""From a file to the pixels that a model sees. Packing and prediction both run this code."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgabor.data import geometry
from rfgabor.data.geometry import Window

log = logging.getLogger(__name__)

DEPTHS = (16, 12, 14, 10, 8)  # what a 16-bit file may hold, the most usual first
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Shaped(NamedTuple):
    """An image at its final size, but still in its file's units and channels."""

    pixels: NDArray[Any]
    window: Window
    bits: int  # as declared
    peak: int  # the source's highest value


def white_for(peak: int) -> int:
    """White at the smallest usual depth that holds `peak`."""
    return min(2**bits - 1 for bits in DEPTHS if peak < 2**bits)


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
        from rfgabor.data.images import read_image

        picture = read_image(Path(path))
        shaped = self.shape(picture.pixels, picture.bits)
        return self.tone(shaped.pixels, self.white_of(shaped.bits, shaped.peak, str(path))), shaped.window

    def shape(self, pixels: NDArray[Any], bits: int) -> Shaped:
        """The first half, which needs no knowledge of other images."""
        if pixels.shape[2] == 3 and all(np.array_equal(pixels[..., 0], pixels[..., c]) for c in (1, 2)):
            pixels = pixels[..., :1]
        peak, window = int(pixels.max()), Window()
        if self.size:
            region = geometry.foreground(pixels) if self.foreground else window
            window = geometry.place(region, pixels.shape[:2], self.size, self.fit)
            pixels = geometry.resample(pixels, window, self.size)
        return Shaped(pixels, window, bits, peak)

    def tone(self, pixels: NDArray[Any], white: int) -> NDArray[Any]:
        """The second half: our channels, and `white` at our dtype's maximum."""
        top = np.iinfo(self.dtype).max
        if pixels.shape[2] > self.channels:
            pixels = (pixels @ LUMA)[..., None]
        if white != top or pixels.dtype != self.dtype:
            pixels = np.rint(pixels * np.float32(top / white)).clip(0, top).astype(self.dtype)
        return np.repeat(pixels, self.channels // pixels.shape[2], axis=2)

    def white_of(self, bits: int, peak: int, name: str) -> int:
        """White in a file that training did not see.

        A depth under 16 is believed. A 16-bit file is read as the training files were, unless it would then be whiter
        than white or far darker than they are: it then holds another depth, and gets the likeliest one.
        """
        if bits < 16:
            return 2**bits - 1
        whites = [white for white in (self.white, *(2**depth - 1 for depth in DEPTHS)) if white and white >= peak]
        least = self.dim / 2
        likely = (
            white
            for white in whites
            # Only the training files can vouch for a picture so dark that it would fit in 4 bits fewer.
            if peak >= white * (least if white == self.white else max(least, 1 / 16))
        )
        white = next(likely, whites[0])
        if white != (self.white or 65535):
            log.warning("%s declares 16 bits and peaks at %d: read as %d bits", name, peak, white.bit_length())
        return white
