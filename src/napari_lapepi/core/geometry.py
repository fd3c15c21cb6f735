"""Where a light field's views lie."""

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

from .validation import Validated

Point = tuple[float, float]

SQUARE = ((1.0, 0.0), (0.0, 1.0))
"""The basis of a square grid whose rows run down and whose columns run to the right."""


class Geometry(Validated):
    """Where the views lie, as (v, u) counted in the views that were first read.

    The views are always stored in rows and columns. On a grid, `basis` says where a step along each leads: a
    mirrored, transposed or hexagonal grid differs from a square one in that alone. Views that lie on no exact grid
    have `places` instead.
    """

    origin: Point = (0.0, 0.0)
    """The row and column that view (0, 0) had when the views were first read."""
    step: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    """The rows and columns between neighbouring views: above 1 when views were dropped, below 1 when synthesized."""
    centre: Point | None = None
    """The row and column of the pupil's centre, where it was measured."""
    basis: tuple[Point, Point] | None = None
    """The true (v, u) of a step to the next row, and of one to the next column. None until it is measured."""
    places: tuple[tuple[Point, ...], ...] | None = None
    """(V, U, 2): each view's true (v, u) from the optical axis, where the views lie on no exact grid."""
    scattered: bool = False
    """Whether the views are a mere list, in one row, so that neighbours in it need not be neighbours in space."""
    axis: Point = (0.0, 0.0)
    """The position that `LightField.positions` gives to the optical axis."""
    views_per_lenslet: PositiveFloat | None = None
    """Views that were read across one lenslet."""
    pupil_radius: PositiveFloat | None = None
    """The radius of the lit pupil, where a white frame showed it."""
    scan: PositiveInt = 1
    """Pixels of a view across one lenslet: above 1 for a scanning microscope."""

    @property
    def oriented(self) -> bool:
        """Whether it is known which way the views' axes point."""
        return self.basis is not None or self.places is not None

    def centre_index(self, grid: tuple[int, int]) -> NDArray[np.float64]:
        """The fractional (row, column) of the pupil's centre, or else of the grid's."""
        if self.centre is None:
            return (np.array(grid) - 1) / 2
        return (np.array(self.centre) - self.origin) / self.step

    def unit(self, grid: tuple[int, int]) -> float:
        """The step between a light field's own neighbouring views, counted in the views that were first read."""
        if self.scattered:
            return 1.0
        return self.step[1] if grid[1] > 1 else self.step[0]

    def offsets(self, grid: tuple[int, int]) -> NDArray[np.float64]:
        """(V, U, 2): each view's true (v, u) from the optical axis, in steps of `unit`."""
        if self.places is not None:
            return np.array(self.places) / self.unit(grid)
        indices = np.moveaxis(np.indices(grid), 0, -1)
        steps = (indices - self.centre_index(grid)) * self.step
        return steps @ np.array(self.basis or SQUARE) / self.unit(grid)

    def taken(self, rows: slice, columns: slice) -> "Geometry":
        """The geometry of some rows and columns of the views."""
        first = np.array([rows.start or 0, columns.start or 0])
        stride = np.array([rows.step or 1, columns.step or 1])
        return self.updated(
            origin=tuple(self.origin + first * self.step),
            step=tuple(stride * self.step),
            places=self.places and tuple(row[columns] for row in self.places[rows]),
        )
