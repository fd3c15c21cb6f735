"""In which order the solver takes the views, and when it stops. Each subset of a pass is one update."""

import math

import numpy as np
from numpy.typing import NDArray

_SUBSET_VIEWS = 14
"""A subset has at least so many groups of views: fewer disagree too much for momentum."""
_MOST_SUBSETS = 6
_FEWEST_UPDATES = 15
"""By default. Momentum needs about so many to settle."""
_MOST_UPDATES = 24
"""By default. They do the work of about a hundred plain iterations, after which the optics limit the detail."""
_WORTHWHILE = 0.04
"""By default the passes end when an update lowers the cost by less than this share: what is left is noise."""
_RIPPLE = 3
"""Momentum makes the cost ripple, so its fall is judged over at least so many updates."""


def subsets_of(offsets: NDArray) -> list[NDArray[np.intp]]:
    """Deal out the groups at (K, 2) offsets in turn round the pupil, so that each subset sees from all sides."""
    count = int(np.clip(len(offsets) // _SUBSET_VIEWS, 1, _MOST_SUBSETS))
    down, right = (offsets - offsets.mean(0)).T
    around = np.argsort(np.arctan2(down, right), kind="stable")
    return [around[first::count] for first in range(count)]


def most_passes(subsets: int) -> int:
    """Where the passes end by default, at the latest."""
    return math.ceil(_MOST_UPDATES / subsets)


def has_settled(costs: list[float], subsets: int) -> bool:
    """Whether the last of the passes, which met these costs, gained too little to go on."""
    if len(costs) * subsets < _FEWEST_UPDATES:
        return False
    back = math.ceil(_RIPPLE / subsets)
    return costs[-1] >= costs[-1 - back] * (1 - _WORTHWHILE) ** (back * subsets)
