"""Where the taps of a convolution fall before any offset is added."""

from typing import NamedTuple

INT32_LIMIT = 2**30  # past this many elements, indices are 64-bit; half the range leaves room for a tile's overhang


class Axis(NamedTuple):
    """One spatial axis. Tap `t` of output `i` reads the input at i * stride - padding + t * dilation."""

    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int
    outputs: int


def axes(flat: list[int]) -> tuple[Axis, Axis]:
    """The vertical and horizontal axes from their twelve numbers, which is how a registered operator takes them."""
    return Axis(*flat[:6]), Axis(*flat[6:])
