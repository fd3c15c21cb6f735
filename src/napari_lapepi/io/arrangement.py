"""Telling the grid of a numbered run of views from the views themselves.

Views that are close in the grid look alike. Each possible arrangement is scored by how well its distances
rank the differences between the pictures.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from skimage import transform

_MOST_COMPARED = 300
_THUMBNAIL = 96


class Arrangement(NamedTuple):
    grid: tuple[int, int]
    serpentine: bool = False


def infer_arrangement(view: Callable[[int], NDArray], numbers: Sequence[int]) -> Arrangement | None:
    """The arrangement of the views with these places in a run, or None if their parallax does not decide it."""
    count = numbers[-1] + 1
    if count <= 3:
        return Arrangement((1, count))
    sample = np.array(numbers[:_MOST_COMPARED])
    differences = scipy.stats.rankdata(
        scipy.spatial.distance.pdist([_thumbnail(view(number)) for number in sample], "cityblock")
    )
    if not differences.std():
        return None

    def misfit(arrangement: Arrangement) -> float:
        v, u = np.divmod(sample, arrangement.grid[1])
        u = np.where(arrangement.serpentine & (v % 2 == 1), arrangement.grid[1] - 1 - u, u)
        # Pictures with edges mostly one way change more along one axis.
        stretched = (scipy.spatial.distance.pdist(np.stack([v * stretch, u], 1)) for stretch in (0.4, 0.7, 1, 1.4, 2.5))
        return 1 - max(np.corrcoef(scipy.stats.rankdata(distances), differences)[0, 1] for distances in stretched)

    # A grid may lack its last view, but a row must not pass for a grid with a stub of a second row.
    widths = [
        n
        for n in range(2, min(count, _MOST_COMPARED // 2) + 1)
        if n < count and -count % n <= (n > 2 and count > 2 * n)
    ]
    options = [Arrangement((-(-count // n), n), serpentine) for n in widths for serpentine in (False, True)]
    ranked = sorted((misfit(option), option) for option in [Arrangement((1, count)), *options])
    (best, arrangement), runner_up = ranked[0], ranked[1][0] if len(ranked) > 1 else 1
    return arrangement if best < 0.35 and best < 0.7 * runner_up else None


def _thumbnail(view: NDArray) -> NDArray:
    view = np.nan_to_num(view.mean(2) if view.ndim == 3 else view.astype(np.float32))
    small = transform.downscale_local_mean(view, -(-max(view.shape) // _THUMBNAIL)).ravel()
    return (small - small.mean()) / (small.std() + 1e-30)  # whatever a camera's exposure
