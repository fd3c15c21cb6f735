"""Disparity from the views: a plane sweep that hears half-apertures at occlusions, smoothed semi-globally."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from ..compute.progress import Progress
from ..core.lightfield import LightField
from .rays import Rays
from .survey import grey_views
from .sweep import Matcher, box, choose, smooth_paths

_MOST_VIEWS = 81
_MOST_PLANES = 160
_SURE = 0.25
_MOSTLY_EMPTY = 0.2


def estimate(
    field: LightField, views: NDArray, rays: Rays, span: tuple[float, float], device: torch.device, progress: Progress
) -> tuple[NDArray, NDArray]:
    """The (Y, X) disparity, NaN where unknown, and its confidence, for one time point and channel."""
    distances = np.linalg.norm(rays.views - field.central_view, axis=1)
    order = np.argsort(distances, kind="stable")
    if len(order) > _MOST_VIEWS:  # an even spread, without the dim rim of the pupil
        order = order[np.linspace(0, 0.8 * (len(order) - 1), _MOST_VIEWS).astype(int)]
    grey, shifts = grey_views(views, rays.views[order], device), rays.shifts[order]
    baseline = np.abs(shifts - shifts[0]).max()
    planes = int(np.clip((span[1] - span[0]) * baseline / 0.4, 16, _MOST_PLANES))
    disparities = torch.linspace(*span, planes, device=device)

    def sweep(coarse: bool) -> tuple[NDArray, NDArray]:
        matcher = Matcher(grey, shifts, coarse)
        costs = matcher.volume(disparities, lambda done: progress(coarse * planes + done, 2 * planes))
        smoothed = smooth_paths(costs, matcher.guide, slope_cost=0.04, jump_cost=1.2)
        disparity, evidence = choose(costs, disparities, matcher.unmatched, smoothed)
        # By chance, the best of many planes beats the others by a margin that falls with the number of views.
        chance = 0.06 + (0.5 if coarse else 0.4) / len(order) ** 0.5
        confidence = ((box(evidence, 3) - chance) / (0.6 - chance / 2)).clamp(0, 1)
        return disparity.cpu().numpy(), confidence.cpu().numpy()

    disparity, confidence = sweep(coarse=False)
    empty = background(views[field.central_view])
    weak = confidence < _SURE
    if (weak & ~empty).mean() > 0.02:
        second, second_confidence = sweep(coarse=True)
        better = weak & (second_confidence > confidence)
        disparity, confidence = np.where(better, second, disparity), np.where(better, second_confidence, confidence)
    progress(2 * planes, 2 * planes)
    # Matching windows carry a bright structure's evidence some way into the dark around it.
    confidence[empty & (weak | ~ndimage.binary_dilation(~empty) & (confidence < 2 * _SURE))] = 0
    return np.where(confidence > 0, ndimage.median_filter(disparity, 5), np.float32("nan")), confidence


def background(view: NDArray) -> NDArray[np.bool_]:
    """The empty, dark background of a fluorescence image. A few dark spots within a scene are not one."""
    picture = ndimage.gaussian_filter(np.atleast_3d(view).mean(2, dtype=np.float32), 0.8)
    black, white = np.percentile(picture, [2, 99.8])
    noise = np.median(np.abs(picture - ndimage.median_filter(picture, 5)))
    dark = picture <= black + max(0.06 * (white - black), min(8 * noise, 0.5 * (white - black)))
    return dark if dark.mean() > _MOSTLY_EMPTY else np.zeros_like(dark)
