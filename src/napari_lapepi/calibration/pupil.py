"""Telling lit views from dark ones: those outside a microscope's round pupil, and those of dead cameras."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask

_DARK = 0.3
"""A view is dark below this share of the bright views' signal."""
_BLANK = 0.01
"""A view holds no picture below this share of the bright views' structure, which is a tenth of their contrast."""
_DIMMED = 0.7
"""A blank view that keeps this share of the signal still gets light: the specimen has only left it."""
_HOT_PIXELS = 2
"""Each view's brightest pixels that are passed over."""
_PIXELS = 16_000
"""About this many pixels of a view are looked at: in whole rows, so that a few small beads are not missed."""
_DIMMEST = 0.03
"""The share of a view's pixels, where the specimen is dimmest, that gives the black level."""
_MOST_STRAY = 0.8
"""Overlapping discs put up to this share of their light into the gaps. A larger one could not be taken off."""
_FEWEST_RIM_POINTS = 8
_ROUND = 0.06
"""A pupil's rim strays from a circle by less than this share of its radius."""


class Light(NamedTuple):
    """What each view holds, as (V, U) arrays. Only their ratios between views have a meaning."""

    signal: NDArray[np.float64]
    """The root mean square above the darkest pixels of all views."""
    structure: NDArray[np.float64]
    """The covariance of neighbouring pixels, to which noise adds nothing."""
    constant: Mask
    """Whether all pixels are equal."""


class Pupil(NamedTuple):
    centre: tuple[float, float]
    """The fractional (row, column) of the view on the optical axis."""
    radius: float
    """In views."""


def measure_light(views: NDArray, present: Mask) -> Light:
    """Look at the `present` ones of (V, U, Y, X) views, with or without a colour axis."""
    sample = _sampled(views, present)
    sample /= np.abs(sample).max() or 1  # so that squares neither overflow nor vanish
    black = np.percentile(sample[:, :, ::3], 1)
    power = np.square(sample - np.float32(black)).reshape(len(sample), -1)
    kept = max(power.shape[1] - _HOT_PIXELS, 1)
    centred = sample - sample.mean((1, 2), keepdims=True)

    light = Light(np.zeros(present.shape), np.zeros(present.shape), np.ones(present.shape, bool))
    light.signal[present] = np.sqrt(np.partition(power, kept - 1)[:, :kept].mean(1))
    light.structure[present] = (centred[:, :, 1:] * centred[:, :, :-1]).sum((1, 2)) / power.shape[1]
    light.constant[present] = np.ptp(sample, axis=(1, 2)) == 0
    return light


def _sampled(views: NDArray, which: Mask) -> NDArray[np.float32]:
    """(K, rows, X): some rows of these views, in grey."""
    stride = max(round(views.shape[2] * views.shape[3] / _PIXELS), 1)
    sample = views[:, :, stride // 2 % views.shape[2] :: stride][which].astype(np.float32)
    sample[~np.isfinite(sample)] = 0  # the step that meets them says where they are
    if sample.ndim == 4:
        return sample[..., :3].mean(3)
    return sample


def views_in_pupil(light: Light, present: Mask) -> Mask:
    """The bright views and those between them: a pupil has no holes, however unevenly one bead lights it."""
    bright = _bright_views(light, present)
    return bright | (present & _enclosed(bright))


def _bright_views(light: Light, present: Mask) -> Mask:
    """The views that are not dark. Where noise hides the difference, that is all of them."""
    return present & (light.signal >= _DARK * _typical(light.signal[present]))


def _typical(values: NDArray) -> float:
    """The value of a bright view, even if most views lie outside the pupil."""
    return float(np.sort(values)[int(np.ceil(0.8 * (len(values) - 1)))])


def dark_and_dead(light: Light, present: Mask, on_grid: bool) -> tuple[Mask, Mask]:
    """The views outside a pupil, and those of dead cameras, where each view may have a camera of its own."""
    bright = _bright_views(light, present)
    blank = light.structure <= _BLANK * abs(_typical(light.structure[present]))
    outside = present & ~bright & ~_enclosed(bright)
    # A pupil darkens the corners all round, or fades towards one side. A dead camera at the edge does neither.
    dark_corners = np.count_nonzero(~bright[np.ix_([0, -1], [0, -1])])
    has_pupil = on_grid and (dark_corners > 2 or (outside & ~blank).any())
    if not has_pupil:
        outside[:] = False

    dimmed = light.signal < _DIMMED * _typical(light.signal[present])
    # One value all over is a dead camera's only where it is the exception.
    stuck = light.constant & (light.constant[bright].mean() < 0.5)
    return outside, present & ~outside & ((blank & dimmed) | stuck)


def _enclosed(mask: Mask) -> Mask:
    """The views that have one of the mask on both sides, in their row or in their column."""
    enclosed = np.zeros_like(mask)
    for axis in (0, 1):
        before = mask.cumsum(axis)
        enclosed |= (before > 0) & (before < mask.sum(axis, keepdims=True))
    return enclosed


def black_level(views: NDArray, lit: Mask, dark: Mask) -> float:
    """The counts without light, from the darkest of the `dark` views, where the specimen is dimmest.

    Light strays into the dark views in proportion to the light beside them, so that share is taken off.
    """
    dark_views = _sampled(views, dark)
    darkest = np.argsort(dark_views.mean((1, 2)))[: max(len(dark_views) // 4, 1)]
    gaps = dark_views[darkest].mean(0).ravel()
    discs = _sampled(views, lit).mean(0).ravel()
    by_brightness = np.argsort(discs)
    dimmest = by_brightness[: max(int(_DIMMEST * len(discs)), 9)]
    brighter = by_brightness[len(discs) // 2 :]
    disc = float(np.median(discs[dimmest]))
    gap = min(float(np.median(gaps[dimmest])), disc)
    own_light = disc - gap
    rise = np.median(discs[brighter]) - disc
    if rise <= 0.1 * own_light:  # too even a specimen to tell the share
        return gap
    stray = np.clip((np.median(gaps[brighter]) - gap) / rise, 0, _MOST_STRAY)
    return float(gap - stray / (1 - stray) * own_light)


def fit_pupil(brightness: NDArray) -> Pupil | None:
    """The circle on which the (V, U) brightness above black falls to half, or None if there is no such circle."""
    above = brightness - _typical(brightness.ravel()) / 2
    points = np.concatenate([_zero_crossings(above), _zero_crossings(above.T)[:, ::-1]])
    if len(points) < _FEWEST_RIM_POINTS:
        return None
    # |point|² = 2 point · centre + a constant, which is linear in the centre.
    terms = np.column_stack([2 * points, np.ones(len(points))])
    centre = np.linalg.lstsq(terms, np.square(points).sum(1))[0][:2]
    radii = np.linalg.norm(points - centre, axis=1)
    inside = ((centre > 0) & (centre < np.array(brightness.shape) - 1)).all()
    if not inside or radii.std() > _ROUND * radii.mean():
        return None
    return Pupil((float(centre[0]), float(centre[1])), float(radii.mean()))


def _zero_crossings(values: NDArray) -> NDArray:
    """(N, 2): the (row, fractional column) at which each row of values changes its sign."""
    rows, columns = np.nonzero((values[:, :-1] > 0) != (values[:, 1:] > 0))
    left = values[rows, columns]
    right = values[rows, columns + 1]
    return np.column_stack([rows, columns + left / (left - right)])
