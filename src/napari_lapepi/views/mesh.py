"""The triangles and edges that join neighbouring views in any layout."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask

_SLIVER = 0.05
"""A triangle that is lower than this share of its longest side joins views that are no neighbours."""
_OVERSHOOT = 0.01
"""By this share of its length a point may miss an edge."""
_ROUNDING = 1e-6


class Mesh:
    """A Delaunay triangulation of (K, 2) points, which may also lie on one line."""

    def __init__(self, points: NDArray) -> None:
        from scipy.sparse.csgraph import minimum_spanning_tree  # slow to import, and square grids need neither
        from scipy.spatial import Delaunay, QhullError
        from scipy.spatial.distance import cdist

        self.points = np.asarray(points, float)
        try:
            self._delaunay = Delaunay(self.points)
            triangles = self._delaunay.simplices
        except QhullError:  # the points lie on a line
            self._delaunay = None
            triangles = np.empty((0, 3), int)
        self.triangles: NDArray[np.int_] = triangles[~_are_slivers(self.points[triangles])]
        """(N, 3) indices of points."""

        sides = [pair for triangle in self.triangles for pair in combinations(triangle, 2)]
        # The shortest links between all points also reach those that are in no triangle.
        links = np.argwhere(minimum_spanning_tree(cdist(self.points, self.points)).toarray())
        self.edges: NDArray[np.int_] = np.unique(np.sort([*sides, *links], axis=1), axis=0)
        """(N, 2) indices of points."""

    def covers(self, points: NDArray) -> Mask:
        """Which of (N, 2) points lie in the convex hull. One without an area covers none."""
        if self._delaunay is None:
            return np.zeros(len(points), bool)
        return self._delaunay.find_simplex(points, tol=_ROUNDING) >= 0

    def reaches(self, point: NDArray) -> bool:
        """Whether a point lies in the convex hull, or as near to an edge as a rounded position does."""
        corners, weights = self.weights(point)
        miss = np.linalg.norm(weights @ self.points[corners] - point)
        length = np.linalg.norm(self.points[corners[0]] - self.points[corners[1]])
        return bool(miss <= _OVERSHOOT * length or self.covers(point[None])[0])

    def weights(self, point: NDArray) -> tuple[NDArray[np.int_], NDArray[np.float64]]:
        """The corners of the triangle around a point, and the weights that mix them to it.

        For a point in no triangle, they are the ends of the nearest edge, and mix to the nearest point on it.
        """
        corners = self.points[self.triangles] - point  # (triangle, corner, 2)
        # A corner's weight is the share of the area that the point spans with the other two.
        areas = _cross(np.roll(corners, 1, axis=1), np.roll(corners, 2, axis=1))
        weights = areas / areas.sum(1, keepdims=True)
        around = np.flatnonzero(weights.min(1) >= -_ROUNDING)
        if len(around):
            return self.triangles[around[0]], weights[around[0]]

        starts, ends = self.points[self.edges.T]
        shares = share_of_the_way(point, starts, ends)
        misses = starts + shares[:, None] * (ends - starts) - point
        nearest = np.linalg.norm(misses, axis=1).argmin()
        return self.edges[nearest], np.array([1 - shares[nearest], shares[nearest]])

    def subdivided(self, parts: int) -> NDArray[np.float64]:
        """(N, 2): the new points of a lattice that cuts every edge into so many parts, with neighbours together."""
        on_edge = [(parts - k, k) for k in range(1, parts)]
        in_triangle = [(parts - j - k, j, k) for j in range(1, parts) for k in range(1, parts - j)]
        on_edges = np.reshape(on_edge, (-1, 2)) / parts @ self.points[self.edges]
        in_triangles = np.reshape(in_triangle, (-1, 3)) / parts @ self.points[self.triangles]
        points = np.concatenate([on_edges.reshape(-1, 2), in_triangles.reshape(-1, 2)])
        first_corners = np.concatenate(
            [self.edges.min(1).repeat(len(on_edge)), self.triangles.min(1).repeat(len(in_triangle))]
        )
        return points[np.argsort(first_corners, kind="stable")]


def share_of_the_way(point: NDArray, start: NDArray, end: NDArray) -> NDArray:
    """From 0 to 1: where the line from `start` to `end` comes nearest to a point. All are (..., 2)."""
    way = end - start
    return np.clip(((point - start) * way).sum(-1) / np.square(way).sum(-1), 0, 1)


def _are_slivers(corners: NDArray) -> Mask:
    sides = corners - np.roll(corners, 1, axis=1)  # (triangle, side, 2)
    twice_the_area = np.abs(_cross(sides[:, 0], sides[:, 1]))
    return twice_the_area < _SLIVER * np.square(sides).sum(2).max(1)


def _cross(first: NDArray, second: NDArray) -> NDArray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
