"""Which measured views serve a position, in any layout. Positions here are (x, y), in steps between views."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

MATCHED = 4
"""Neighbours with which a measured view is compared, to find its geometry."""
NEAR = 4
"""Views around a new one, which lend it their geometry."""
BLENDED_IN_A_PLANE = 9
BLENDED_IN_A_ROW = 5
"""How many views a new one is made from."""

_CONSIDERED = 24
"""The nearest views, among which those around a position are sought."""
_ROW_THICKNESS = 0.15
"""Views that stray from a line by less than this many steps (root mean square) form a row."""
_SMOOTHNESS = 2.5
"""The steps over which the smooth curve through the views may turn."""
_DECIMALS = 5
"""Distances that agree to this many decimals are equal, so that rounding never decides between two views."""


class Choice(NamedTuple):
    """The measured views for each of T new ones."""

    blended: NDArray[np.intp]
    """(T, K): all that it is made from, in ascending order. New views near one measured view have the same."""
    near: NDArray[np.intp]
    """(T, NEAR): those around it, as indices into `blended`."""
    shares: NDArray[np.float64]
    """(T, NEAR): their weights in a cross-fade."""
    bends: NDArray[np.float64]
    """(T, K): how a smooth curve through all `blended` views weighs each otherwise than that cross-fade."""


class Layout:
    """Measured views at (K, 2) positions in any unit. The unit here is their mean `step`."""

    def __init__(self, positions: NDArray) -> None:
        self.step = float(minimum_spanning_tree(cdist(positions, positions)).sum()) / (len(positions) - 1)
        self.positions = positions / self.step
        self.distances = cdist(self.positions, self.positions).round(_DECIMALS)
        self.is_row = bool(np.linalg.eigvalsh(np.cov(self.positions.T, bias=True))[0] < _ROW_THICKNESS**2)

    def matched(self, views: NDArray[np.intp]) -> NDArray[np.intp]:
        """(N, up to MATCHED): the nearest others to each of these measured views."""
        return np.argsort(self.distances[views], axis=1, kind="stable")[:, 1 : MATCHED + 1]

    def choose(self, targets: NDArray) -> Choice:
        """The views for new ones at (T, 2) positions, in steps."""
        reaches = cdist(targets, self.positions).round(_DECIMALS)
        considered = np.argsort(reaches, axis=1, kind="stable")[:, :_CONSIDERED]
        reaches = np.take_along_axis(reaches, considered, 1)
        # Along a row these are the weights of a linear cross-fade, and on a grid nearly bilinear ones.
        weights = self._kriging(considered, targets, lambda distance: distance, 1e-6).clip(min=0)

        # Among views of no weight, the nearer ones come first.
        order = np.argsort((1e-3 * reaches - weights).round(_DECIMALS), axis=1, kind="stable")[:, :NEAR]
        near = np.take_along_axis(considered, order, 1)
        shares = np.take_along_axis(weights, order, 1)

        remoteness = self.distances[considered[:, 0]]
        np.put_along_axis(remoteness, near, -1, 1)
        count = BLENDED_IN_A_ROW if self.is_row else BLENDED_IN_A_PLANE
        blended = np.sort(np.argsort(remoteness, axis=1, kind="stable")[:, :count], axis=1)
        slots = (near[:, :, None] == blended[:, None]).argmax(2)
        shares /= shares.sum(1, keepdims=True)
        bends = self._kriging(blended, targets, lambda distance: 1 - np.exp(-((distance / _SMOOTHNESS) ** 2)), 1e-4)
        bends[np.arange(len(targets))[:, None], slots] -= shares
        return Choice(blended, slots, shares, bends)

    def _kriging(
        self, views: NDArray[np.intp], targets: NDArray, unlikeness: Callable[[NDArray], NDArray], noise: float
    ) -> NDArray:
        """The weights of (T, K) views by ordinary kriging, if views differ by this function of their distance."""
        count = views.shape[1]
        system = np.ones((len(views), count + 1, count + 1))
        system[:, :count, :count] = unlikeness(self.distances[views[:, :, None], views[:, None]]) - noise * np.eye(
            count
        )
        system[:, count, count] = 0
        wanted = np.ones((len(views), count + 1, 1))
        wanted[:, :count, 0] = unlikeness(np.linalg.norm(self.positions[views] - targets[:, None], axis=2))
        return np.linalg.solve(system, wanted)[:, :count, 0]


def is_column(positions: NDArray) -> bool:
    """Whether (K, 2) positions, as (v, u), lie on a line that is nearer to upright than to level."""
    return bool(np.ptp(positions[:, 0]) > np.ptp(positions[:, 1])) and Layout(positions).is_row
