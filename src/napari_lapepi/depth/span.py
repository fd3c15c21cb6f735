"""The range of disparities in which a recording's specimen lies."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch.nn import functional as F

from ..calibration.survey import frames_with_signal
from ..compute.devices import computing
from ..core.lightfield import LightField
from .choice import choose, rivalry
from .pictures import background, evenly_bright, grey_views
from .rays import Rays, rays_of
from .sweep import Matcher, box

Span = tuple[float, float]

_FRAMES = 3
"""Time points of each channel that are looked at."""
_ROUGH_SIDE = 96
_FINE_SIDE = 160
"""Views are binned to about so many pixels across, for the first look and for the second."""
_VIEWS = 8
_FARTHEST = 1 / 3
"""The share of its width by which a near view may be shifted."""
_PLANES = (33, 97)
"""The fewest and the most of a sweep."""
_SURE = (0.25, 0.4)
"""A match counts if its evidence is near the best. That bar stays within these two: noise reaches nearly the first."""
_RIVALRY = 0.6
"""A match with a rival this good may be a repeat of a pattern, or an edge that runs along the shift."""
_OUTLIERS = 0.3
"""Per cent of the matches at each end that are passed over."""
_MARGIN = 0.15
"""The share of the range that is added at each end."""
_BRIGHT = 0.15
"""An outline encloses what is brighter than this share of a view's range, and so leaves out haze."""
_MOST_OUTLINED = 30
"""But no more than this per cent of a view, since crowded outlines would overlap at any depth by chance."""
_ALL_VIEWS = 0.9
"""A point may hold light if this share of the views see light there."""
_ABOVE_CHANCE = 50
"""Outlines must overlap in this many times the pixels that chance gives. It is large, as they meet in whole blobs."""
_HULL_REACH = 12
"""Pixels of a typical view's shift up to which the outline counts. Beyond, the default planes would lie too far
apart to show a thin specimen sharply."""


def specimen_span(field: LightField, device: torch.device, whole: bool = True) -> Span:
    """The lowest and the highest disparity of the specimen, over the time points and channels that show it best.

    With `whole`, it also covers the parts of a microscope's specimen that have no detail to match, such as the
    poles of a sphere.
    """
    rays = rays_of(field)
    behind_objective = bool(field.optics) or not field.lit.all()
    spans = []
    for index in frames_with_signal(field, _FRAMES * field.length("C")):
        views = field.frame(index)
        with computing():
            span = _matched_span(views, rays, device)
        if span:
            spans.append(span)
        if whole and behind_objective:
            spans += _outlined_span(views, rays, float(np.mean(span or 0)))
    pixel = 1 / np.linalg.norm(rays.shifts - rays.shifts[0], axis=1).max()  # moves the outermost view by one
    if not spans:
        return -8 * pixel, 8 * pixel
    margin = _MARGIN * np.ptp(spans) + 2 * pixel
    return float(np.min(spans) - margin), float(np.max(spans) + margin)


def _matched_span(views: NDArray, rays: Rays, device: torch.device) -> Span | None:
    """Near views find the range roughly, however large it is. Views from all over the pupil then narrow it down."""
    near = rays.some(_ring(rays, 0.25, _VIEWS // 2))
    reach = _FARTHEST * max(views.shape[2:4]) / np.abs(near.shifts - near.shifts[0]).max()
    rough = _swept(views, near, (-reach, reach), _ROUGH_SIDE, device)
    if rough is None:
        return None
    slack = _MARGIN * (rough[1] - rough[0]) + reach / 8
    wide = rays.some(np.union1d(_ring(rays, 0.25, _VIEWS // 2), _ring(rays, 0.6, _VIEWS // 2)))
    return _swept(views, wide, (rough[0] - slack, rough[1] + slack), _FINE_SIDE, device)


def _ring(rays: Rays, radius: float, count: int) -> NDArray[np.intp]:
    """The central view, then up to `count` around it at about this share of the pupil's radius."""
    steps = (rays.shifts[1:] - rays.shifts[0]) @ [1j, 1]  # as complex numbers
    wanted = radius * np.abs(steps).max() * np.exp(2j * np.pi * np.arange(count) / count)
    # In a row or a column of views, the directions without any fall to the nearest views.
    return np.union1d(0, 1 + np.abs(steps - wanted[:, None]).argmin(1))


def _pictures(views: NDArray, rays: Rays) -> NDArray[np.float32]:
    """(K, Y, X) in grey. None is brighter than a typical view's peak, so no hot pixel outshines the specimen."""
    grey = grey_views(views, rays.views)
    return np.minimum(grey, np.median(grey.max((1, 2))))


def _swept(views: NDArray, rays: Rays, span: Span, side: int, device: torch.device) -> Span | None:
    """The range of the sure matches within `span`, on views that are binned to about `side` pixels."""
    grey = torch.from_numpy(evenly_bright(_pictures(views, rays)))
    binning = min(-(-int(grey[0].numel() ** 0.5) // side), *grey.shape[1:])
    small = F.avg_pool2d(grey, binning).to(device)
    shifts = (rays.shifts - rays.shifts[0]) / binning
    planes = int(np.clip(2 * (span[1] - span[0]) * np.abs(shifts).max(), *_PLANES))
    disparities = torch.linspace(*span, planes, device=device)
    fine = Matcher(small, shifts)
    coarse = Matcher(small, shifts, coarse=True)
    costs = box(fine.costs(disparities) + coarse.costs(disparities), 2) / 2
    choice = choose(costs, disparities, (fine.unmatched + coarse.unmatched) / 2)
    evidence = choice.evidence * (rivalry(costs, choice.plane) < _RIVALRY)
    sure = choice.disparity[evidence > np.clip(0.6 * float(evidence.max()), *_SURE)]
    if not len(sure):
        return None
    low, high = np.percentile(sure.cpu().numpy(), [_OUTLIERS, 100 - _OUTLIERS])
    return float(low), float(high)


def _outlined_span(views: NDArray, rays: Rays, middle: float) -> list[Span]:
    """For a specimen on an even ground: the disparities around `middle` at which its outlines in all views overlap."""
    rays = rays.some(_ring(rays, 0.8, _VIEWS))
    grey = _pictures(views, rays)
    stride = -(-max(grey.shape[1:]) // _FINE_SIDE)
    grey = grey[:, ::stride, ::stride]
    if not background(grey[0]).any():  # it may be a shadow on a bright field
        grey = grey.max((1, 2), keepdims=True) - grey
    if not background(grey[0]).any():
        return []
    outlines = [_outline(view) for view in grey]
    shifts = rays.shifts - rays.shifts[0]
    reach = _HULL_REACH / np.linalg.norm(shifts[1:], axis=1).mean()
    by_chance = grey[0].size * np.mean(outlines, (1, 2)).prod()
    filled = []
    for disparity in middle + np.linspace(-reach, reach, 2 * _HULL_REACH + 1):
        moves = disparity * shifts / stride
        seen = np.mean([ndimage.shift(view, move, order=0) for view, move in zip(outlines, moves, strict=True)], 0)
        if (seen >= _ALL_VIEWS).sum() > _ABOVE_CHANCE * by_chance:
            filled.append(disparity)
    return [(filled[0], filled[-1])] if filled else []


def _outline(view: NDArray) -> NDArray[np.bool_]:
    """The bright shapes in a (Y, X) view, with what they enclose."""
    picture = ndimage.gaussian_filter(view, 0.8)
    black, crowded, white = np.percentile(picture, [2, 100 - _MOST_OUTLINED, 99.8])
    return ndimage.binary_fill_holes(picture > max(black + _BRIGHT * (white - black), crowded))
