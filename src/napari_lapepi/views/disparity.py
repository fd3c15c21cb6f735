"""How far things move between neighbouring views, in any layout."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..calibration.parallax import Parallax, measure_parallax
from .layout import Layout


def parallax_of(views: NDArray, layout: Layout) -> Parallax:
    """Measure it in the (K, Y, X) lit views, with or without a colour axis.

    Off a square grid it is that between the central view and its nearest neighbour, and is given as along U.
    """
    if not (layout.scattered or layout.skewed):
        # Only the middle of a large grid is matched, and so only that is laid out.
        cells = np.argwhere(layout.lit)
        cells -= cells[layout.central]
        near = np.abs(cells).max(1) <= 2
        cells = cells[near] - cells[near].min(0)
        lit = np.zeros(cells.max(0) + 1, bool)
        lit[tuple(cells.T)] = True
        grid = np.zeros(lit.shape + views.shape[1:], views.dtype)
        grid[lit] = views[near]
        return measure_parallax(grid, lit)

    steps = layout.positions - layout.positions[layout.central]
    neighbour = np.argsort(np.linalg.norm(steps, axis=1))[1]
    angle = np.degrees(np.arctan2(*steps[neighbour]))
    pair = views[[layout.central, neighbour]].astype(np.float32)
    level = ndimage.rotate(pair, angle, axes=(1, 2), reshape=False, order=1, mode="nearest")
    return measure_parallax(level[None], np.ones((1, 2), bool))
