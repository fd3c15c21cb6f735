"""Where the measured views lie, and what that means for any point between them.

A *point* addresses a view that may not exist yet. On a grid it is a fractional (row, column). Among scattered
views, which have no rows, it is the position itself. A *position* is always the true (v, u) from the optical axis.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..core.arrays import Mask
from ..core.lightfield import LightField
from .mesh import Mesh

NONE = -1
"""In place of a view's index, where there is no view."""

_SKEWED = 0.25
"""The cosine between rows and columns from which a lattice is not square. A hexagonal one has 0.5."""
_EVEN = 0.1
"""Views are evenly spaced if none strays from a lattice by this share of a step."""
_SAME = 1e-6
"""Positions that differ by less than this share of a step are the same."""


class Layout:
    """The layout of a light field that has two lit views or more."""

    def __init__(self, field: LightField) -> None:
        self.scattered = field.geometry.scattered
        self.lit = field.lit
        self.missing = field.missing
        self.usable = field.lit | field.missing
        """(V, U): the views that are lit, or will be once they are filled."""
        self.offsets = field.offsets
        """(V, U, 2): every view's position."""
        self.positions = self.offsets[self.lit]
        """(K, 2): the lit views' positions, row by row."""

        cells = np.argwhere(self.lit)
        cells = cells - cells.mean(0)
        centred = self.positions - self.positions.mean(0)
        steps = np.linalg.lstsq(cells, centred)[0]  # to the next row, and to the next column
        lengths = np.linalg.norm(steps, axis=1)
        self.skewed = not self.scattered and bool(abs(steps[0] @ steps[1]) > _SKEWED * lengths.prod() > _SAME)
        """Whether the rows are not at right angles to the columns, as on a hexagonal lattice."""
        self.even = bool(np.linalg.norm(cells @ steps - centred, axis=1).max() < _EVEN * lengths.max())
        """Whether the steps along each row and each column are all alike."""

    @cached_property
    def mesh(self) -> Mesh:
        """Of the lit views' positions."""
        return Mesh(self.positions)

    @cached_property
    def spacing(self) -> float:
        """The usual distance from a lit view to its nearest neighbour."""
        distances = np.linalg.norm(self.positions[:, None] - self.positions, axis=2)
        return float(np.median(np.sort(distances, axis=1)[:, 1]))

    @cached_property
    def central(self) -> int:
        """The index, among the lit views, of the one nearest to the optical axis."""
        return int(np.linalg.norm(self.positions, axis=1).argmin())

    def positions_of(self, points: NDArray) -> NDArray[np.float64]:
        """The (N, 2) positions of (N, 2) points."""
        if self.scattered:
            return points
        parts = np.moveaxis(self.offsets, -1, 0)
        return np.stack([ndimage.map_coordinates(part, points.T, order=1, mode="nearest") for part in parts], 1)

    def given_at(self, points: NDArray) -> NDArray[np.int_]:
        """For each point, the view that is given there, lit or dark, counted row by row; or else `NONE`."""
        if self.scattered:
            from scipy.spatial import KDTree  # slow to import

            distances, views = KDTree(self.offsets[0]).query(points)
            there = distances < _SAME * self.spacing
        else:
            views = np.ravel_multi_index(tuple(points.astype(int).T), self.lit.shape)
            there = (points % 1 == 0).all(1)
        return np.where(there & ~self.missing.flat[views], views, NONE)

    def lit_at(self, points: NDArray) -> Mask:
        """Which points get a lit view: on a square grid those between usable views, and else all in their hull."""
        if self.scattered:
            given = self.given_at(points)
            return (given == NONE) | self.lit.flat[given]
        if self.skewed:
            return Mesh(np.argwhere(self.usable)).covers(points)
        return self.enclosed(points)

    def enclosed(self, points: NDArray) -> Mask:
        """Which points on a grid have a usable view at each corner of their cell."""
        above, left = np.floor(points).astype(int).T
        below, right = np.ceil(points).astype(int).T
        usable = self.usable
        return usable[above, left] & usable[above, right] & usable[below, left] & usable[below, right]
