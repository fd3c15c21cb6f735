"""Turning a picture the way that its file says, and setting its transparency aside."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..stack import Stack

ORIENTATION_TAG = 274
"""In TIFF and in EXIF."""

_TURNS = {2: "x", 3: "yx", 4: "y", 5: "t", 6: "tx", 7: "tyx", 8: "ty"}
"""For each value of the tag: whether to transpose, and then to reverse y and x."""


def upright(stack: Stack, orientation: int) -> Stack:
    turn = _TURNS.get(orientation)
    if turn is None:
        return stack

    def turned(picture: NDArray) -> NDArray:
        if "t" in turn:
            picture = picture.swapaxes(0, 1)
        return np.flip(picture, tuple(axis for axis, letter in enumerate("yx") if letter in turn))

    shape = turned(np.broadcast_to(0, stack.plane_shape)).shape
    if stack.bayer:  # the pattern of the corner that comes to lie at the top left
        colours = np.array(list(stack.bayer)).reshape(2, 2)
        rows, columns = (np.arange(2 + length % 2) % 2 for length in stack.plane_shape[:2])
        stack = replace(stack, bayer="".join(turned(colours[np.ix_(rows, columns)])[:2, :2].ravel()))
    return replace(stack, plane=lambda t, c, z: np.ascontiguousarray(turned(stack.plane(t, c, z))), plane_shape=shape)


def without_alpha(stack: Stack) -> Stack:
    """Transparency is no light, so views go without it. The stack keeps it for showing the file as it is."""
    size = stack.plane_shape[:2]
    samples = stack.plane_shape[2:]
    if samples == (2,):
        rgba = replace(stack, plane=lambda t, c, z: stack.plane(t, c, z)[..., [0, 0, 0, 1]], plane_shape=(*size, 4))
        return replace(stack, plane=lambda t, c, z: stack.plane(t, c, z)[..., 0], plane_shape=size, with_alpha=rgba)
    if samples and samples[0] > 3:
        colours = replace(stack, plane=lambda t, c, z: stack.plane(t, c, z)[..., :3], plane_shape=(*size, 3))
        return replace(colours, with_alpha=stack if samples == (4,) else None)
    return stack
