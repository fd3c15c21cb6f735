"""How a model that interpolates along one row of views reaches any point of a layout.

On a grid, the measured columns are filled in first, and then the row through the point: the paper's hierarchical
passes. Elsewhere, two sides of the triangle around the point take the place of the columns.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask
from .layout import Layout
from .mesh import share_of_the_way

_NEGLIGIBLE = 1e-4
"""A corner with less weight than this is left out, for the point lies on the opposite side."""


class Row(NamedTuple):
    """Evenly spaced views on a straight line."""

    views: tuple["Route", ...]
    step: tuple[float, float]
    """The true (v, u) from each to the next."""
    parts: int = 1
    """Into how many parts the dense views cut each step."""


class Between(NamedTuple):
    """The view at a fractional index of a row."""

    row: Row
    at: float


class Mean(NamedTuple):
    """The mean of two estimates of one view."""

    first: "Route"
    second: "Route"


Route = int | Between | Mean
"""How to get a view. A number is the index of a lit one."""


class Router:
    """Finds the routes in one layout, for dense views at a (V, U) scale."""

    def __init__(self, layout: Layout, scale: tuple[int, int]) -> None:
        self._layout = layout
        self._scale = scale
        self._indices = np.cumsum(layout.lit).reshape(layout.lit.shape) - 1
        self._rows: dict[tuple[float, range], Row] = {}
        self._columns: dict[tuple[range, int], Row] = {}

    def route(self, point: NDArray) -> Route:
        """The route to a lit point."""
        layout = self._layout
        if layout.scattered or not layout.enclosed(point[None])[0]:
            return self._in_mesh(layout.positions_of(point[None])[0])
        v, u = point.tolist()
        if u.is_integer():
            return self._in_column(v, int(u))
        usable = layout.usable[int(v)] & layout.usable[int(np.ceil(v))]
        run = self._run(usable, int(u))
        if (v, run) not in self._rows:
            views = tuple(self._in_column(v, column) for column in run)
            step = self._step((v, run[0]), (v, run[1]))
            self._rows[v, run] = Row(views, step, self._scale[1])
        return Between(self._rows[v, run], u - run[0])

    def _in_column(self, v: float, u: int) -> Route:
        if v.is_integer():
            return self._in_cell(int(v), u)
        run = self._run(self._layout.usable[:, u], int(v))
        if (run, u) not in self._columns:
            views = tuple(self._in_cell(row, u) for row in run)
            step = self._step((run[0], u), (run[1], u))
            self._columns[run, u] = Row(views, step, self._scale[0])
        return Between(self._columns[run, u], v - run[0])

    def _run(self, usable: Mask, index: int) -> range:
        """The unbroken, evenly spaced part of a row or a column around this view and the next."""
        start = index
        stop = index + 2
        if self._layout.even:
            while start > 0 and usable[start - 1]:
                start -= 1
            while stop < len(usable) and usable[stop]:
                stop += 1
        return range(start, stop)

    def _step(self, point: tuple[float, float], neighbour: tuple[float, float]) -> tuple[float, float]:
        start, end = self._layout.positions_of(np.array([point, neighbour], float))
        return tuple((end - start).tolist())

    def _in_cell(self, v: int, u: int) -> Route:
        """A lit view, or for a missing one what the nearest views on both sides say, in its row and its column."""
        lit = self._layout.lit
        if lit[v, u]:
            return int(self._indices[v, u])
        position = self._layout.offsets[v, u]
        estimates = []
        for indices, present, at in ((self._indices[v], lit[v], u), (self._indices[:, u], lit[:, u], v)):
            before = indices[:at][present[:at]]
            after = indices[at:][present[at:]]
            if len(before) and len(after):
                share = share_of_the_way(position, *self._layout.positions[[before[-1], after[0]]])
                estimates.append(self._on_edge(before[-1], after[0], share))
        if not estimates:
            return self._in_mesh(position)
        return Mean(*estimates) if len(estimates) == 2 else estimates[0]

    def _in_mesh(self, position: NDArray) -> Route:
        """From the lit views around a position. Beyond the outer ones, the nearest view between them stands in."""
        corners, weights = self._layout.mesh.weights(position)
        order = [index for index in np.argsort(-weights) if weights[index] > _NEGLIGIBLE]
        nearest, *others = corners[order]
        if not others:
            return int(nearest)
        share = 1 - weights[order[0]]
        ends = tuple(self._on_edge(nearest, other, share) for other in others)
        if len(ends) == 1:
            return ends[0]
        # The line between these two ends is parallel to the far side, and passes through the position.
        start, end = self._layout.positions[others]
        step = tuple((share * (end - start)).tolist())
        return Between(Row(ends, step), float(weights[order[2]] / share))

    def _on_edge(self, first: int, second: int, share: float | NDArray) -> Between:
        start, end = self._layout.positions[[first, second]]
        return Between(Row((int(first), int(second)), tuple((end - start).tolist())), float(share))
