"""Cutting a picture into overlapping tiles, so that memory does not grow with its size."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np


class Tile(NamedTuple):
    """Each field has a slice for each axis."""

    place: tuple[slice, ...]
    """The part of the picture that it is responsible for."""
    window: tuple[slice, ...]
    """That part with its halo, which it reads."""
    inner: tuple[slice, ...]
    """Where `place` lies within `window`."""


def tiles(shape: tuple[int, ...], size: int | tuple[int, ...], halo: int, multiple: int = 1) -> list[Tile]:
    """Tiles of even size, at most `size` pixels across or along each axis, which also read `halo` pixels around them.

    Each starts at a `multiple` of pixels, for which it may be larger by less than that.
    """
    sizes = np.broadcast_to(size, len(shape)).tolist()
    cuts = [_cuts(length, most, halo, multiple) for length, most in zip(shape, sizes, strict=True)]
    return [Tile(*zip(*along_axes, strict=True)) for along_axes in product(*cuts)]


def _cuts(length: int, size: int, halo: int, multiple: int) -> list[tuple[slice, slice, slice]]:
    count = -(-length // size)
    starts = np.linspace(0, length, count, endpoint=False).astype(int) // multiple * multiple
    cuts = []
    for start, stop in pairwise([*starts.tolist(), length]):
        first = max(start - halo, 0)
        cuts.append((slice(start, stop), slice(first, stop + halo), slice(start - first, stop - first)))
    return cuts
