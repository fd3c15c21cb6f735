"""Finding lenses by the round rims of their fields, as a white frame or a specimen that fills them shows them.

Every edge votes for the centre of a circle that is bright inside. The rim of each disc that wins is then fitted.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..pictures import binned, peaks, unbinned, vertex

_THUMBNAIL = 400
"""The votes are taken on a picture of at most this many pixels across."""
_EDGE_SHARE = 0.08
"""The strongest edges vote: this share of all pixels."""
_RADIUS_STEP = 1.06
_CELLS = 8
"""Votes are counted in squares, this many to a radius."""
_RAYS = 120
"""A rim is looked for in this many directions."""
_SEARCH = 0.15
"""And this share of the radius to either side."""
_ON_RIM = 0.012
"""An edge belongs to the rim within this share of the radius, plus half a pixel."""
_CLEAR_RIM = 0.45
"""A disc shows at least this share of its rim. Chance gives about 0.15."""


class Discs(NamedTuple):
    centres: NDArray
    """(K, 2) as (y, x)."""
    radius: float


def find_discs(light: NDArray, smallest: float) -> Discs | None:
    """The bright discs of one size in a (Y, X) picture, with a radius of at least `smallest`, if there are several."""
    factor = -(-max(light.shape) // _THUMBNAIL)
    edges, inward = _edges(binned(light, factor))
    steps = np.log(min(light.shape) / 3 / smallest) / np.log(_RADIUS_STEP)
    if steps < 1 or not len(edges):
        return None
    trials = smallest * _RADIUS_STEP ** np.arange(steps)
    polls = [_vote(unbinned(edges, factor), inward, radius) for radius in trials]
    # The third best counts, so that one large circle, such as the pupil's own rim, cannot win.
    best = int(np.argmax([votes[2] if len(votes) > 2 else 0 for _, votes in polls]))

    circles = [_fit_rim(light, centre, trials[best]) for centre in polls[best][0]]
    circles = [circle for circle in circles if circle is not None]
    if len(circles) < 3:
        return None
    radius = float(np.median([circle[2] for circle in circles]))  # type: ignore[index]
    alike = np.array([circle[:2] for circle in circles if abs(circle[2] / radius - 1) < _SEARCH / 2])  # type: ignore[index]
    return Discs(alike, radius) if len(alike) >= 3 else None


def _edges(picture: NDArray) -> tuple[NDArray, NDArray]:
    """The (N, 2) places of the strongest edges, and the unit vectors that point to their bright sides."""
    slopes = np.stack([ndimage.gaussian_filter(picture, 1.2, order) for order in ((1, 0), (0, 1))], -1)
    strength = np.linalg.norm(slopes, axis=2)
    strong = strength > max(np.quantile(strength, 1 - _EDGE_SHARE), 0.1 * strength.max())
    return np.argwhere(strong), slopes[strong] / strength[strong, None]


def _vote(edges: NDArray, inward: NDArray, radius: float) -> tuple[NDArray, NDArray]:
    """The likely centres of circles of this radius, and their votes, the best first."""
    cell = radius / _CELLS
    margin = _CELLS + 1  # a centre may lie beyond the frame
    cells = np.rint((edges + radius * inward) / cell).astype(int) + margin
    shape = cells.max(0) + 2
    votes = np.bincount(cells[:, 0] * shape[1] + cells[:, 1], minlength=shape.prod()).reshape(shape)
    votes = ndimage.gaussian_filter(votes.astype(np.float32), 0.7, truncate=2)
    background = votes[votes > 0].mean()
    places, heights = peaks(votes, background + 0.3 * (votes.max() - background), apart=1.4 * _CELLS)
    return (places - margin) * cell, heights - background


def _fit_rim(light: NDArray, centre: NDArray, radius: float) -> NDArray | None:
    """The (y, x, radius) of the rim near this circle, or None if too little of one shows."""
    angles = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)
    rays = np.column_stack([np.sin(angles), np.cos(angles)])
    terms = np.column_stack([rays, np.ones(_RAYS)])
    tolerance = _ON_RIM * radius + 0.5
    for search in (_SEARCH, _SEARCH / 2):
        distances, falls = _steepest_falls(light, centre, rays, radius * (1 - search), radius * (1 + search))
        seen = falls > 0.15 * np.percentile(falls, 90)
        change = np.array([0, 0, np.median(distances)])
        for slack in (8, 4, 2, 1, 1):
            weights = seen / (1 + np.square((terms @ change - distances) / (slack * tolerance)))
            change = np.linalg.lstsq(terms * weights[:, None], distances * weights)[0]
        on_rim = seen & (np.abs(terms @ change - distances) < tolerance)
        if on_rim.mean() < _CLEAR_RIM / 2:
            return None
        centre = centre + change[:2]
        radius = change[2]
    return np.append(centre, radius) if on_rim.mean() >= _CLEAR_RIM else None


def _steepest_falls(
    light: NDArray, centre: NDArray, rays: NDArray, start: float, stop: float
) -> tuple[NDArray, NDArray]:
    """Along each ray, the distance at which the light falls most steeply, and by how much (0 where it does not)."""
    distances = np.arange(start - 1, stop + 1, 0.5)
    points = centre + distances[:, None, None] * rays
    profiles = ndimage.map_coordinates(light, np.moveaxis(points, -1, 0), order=1, mode="nearest")
    falls = -ndimage.gaussian_filter1d(profiles, 2 + stop / 100, axis=0, order=1, mode="nearest")
    steepest = falls.argmax(0)
    inner = steepest.clip(1, len(distances) - 2)
    before, peak, after = (falls[inner + step, np.arange(len(rays))] for step in (-1, 0, 1))
    return distances[inner] + 0.5 * vertex(before, peak, after), np.where(steepest == inner, peak.clip(0), 0)
