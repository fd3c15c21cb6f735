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


def tiles(shape: tuple[int, ...], size: int, halo: int) -> list[Tile]:
    """Tiles of even size, at most `size` pixels across, which also read `halo` pixels around them."""
    cuts = [_cuts(length, size, halo) for length in shape]
    return [Tile(*zip(*along_axes, strict=True)) for along_axes in product(*cuts)]


def _cuts(length: int, size: int, halo: int) -> list[tuple[slice, slice, slice]]:
    count = -(-length // size)
    cuts = []
    for start, stop in pairwise(np.linspace(0, length, count + 1).astype(int).tolist()):
        first = max(start - halo, 0)
        cuts.append((slice(start, stop), slice(first, stop + halo), slice(start - first, stop - first)))
    return cuts
