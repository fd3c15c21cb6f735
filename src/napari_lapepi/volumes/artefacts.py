"""Taking the lenslets' grid out of deconvolved planes.

A pattern that repeats under every lenslet only makes some views brighter than others. So wherever a real pupil is a
little uneven, the solver makes up for it with such a pattern. And near the native focal plane, all views sample the
same places, so that nothing tells the voxels under a lenslet apart (Stefanoiu et al. 2019).
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

_PARALLAX = (0.3, 1.1)
"""A plane is averaged over a lenslet's width below the first parallax, in pixels, and not at all above the second."""
_FAINTEST_PATTERN = 0.02
"""Dividing by a pattern brightens no voxel by more than the inverse of this."""
_BANDS_END = 1.5
"""From this parallax on, in pixels, the views sample the specimen evenly."""
_BAND_CONTRAST = 5.0
"""A band's voxels are up to this many times as bright as those beyond it. The rest is the specimen's own."""
_BAND_BLUR = 0.5
"""A Gaussian of this much parallax is about as wide as the depth that the optics resolve at the focus."""
_SLANT = 1
"""A membrane may move sideways by so many voxels on its way through the bands."""


def without_grid(planes: Tensor, voxels: int, parallax: NDArray) -> Tensor:
    """(B, Z, Y, X) positive planes, of 2 or 3 voxels across a pixel, with the same light but no grid."""
    smooth = _over_a_pixel(planes, voxels)
    # The pattern is what the same voxel has in common under 3 × 3 lenslets. Bright parts count more, but not alone.
    weights = smooth.sqrt()
    pattern = _with_neighbours(planes / weights, voxels, 1 / 3) / _with_neighbours(weights, voxels, 1 / 3)
    even = _with_light_of(smooth, planes / pattern.clamp(min=_FAINTEST_PATTERN), voxels)
    resolved = planes.new_tensor(np.interp(parallax, _PARALLAX, (0, 1)))
    return torch.lerp(smooth, even, resolved.view(-1, 1, 1))


def level_bands(planes: Tensor, parallax: NDArray) -> None:
    """Even out, in place, the light of what runs through the native focal plane of (B, Z, Y, X) planes.

    The solver moves such light out of that plane into two bands beside it, which can fit finer detail. A point or a
    sheet that ends near the focus does not show on both sides, and is left as it is. `parallax` is signed.
    """
    sides = np.sign(parallax) * (np.abs(parallax) >= _BANDS_END)
    between = np.flatnonzero(sides == 0)
    if len(between) < 2 or sides[0] * sides[-1] >= 0:
        return
    near_focus = planes[:, between[0] : between[-1] + 1]
    beyond = planes[:, [between[0] - 1, between[-1] + 1]]
    on_both_sides = functional.max_pool2d(beyond, 2 * _SLANT + 1, 1, _SLANT).amin(1, keepdim=True)
    through = torch.minimum(near_focus, _BAND_CONTRAST * on_both_sides)
    spacing = abs(parallax[between[1]] - parallax[between[0]])
    same = np.eye(len(between))
    moves = ndimage.gaussian_filter1d(same, _BAND_BLUR / spacing) - same
    near_focus += torch.einsum("ij,bjyx->biyx", planes.new_tensor(moves), through)


def enlarged(planes: Tensor, shape: tuple[int, int]) -> Tensor:
    """(B, Z, Y, X) positive planes in finer voxels: sharp, positive, and as bright."""
    blurred = functional.interpolate(planes, shape, mode="bilinear")
    sharp = functional.interpolate(planes, shape, mode="bicubic")
    return _with_light_of(_over_a_pixel(blurred, 3), torch.maximum(sharp, _FAINTEST_PATTERN * blurred), 3)


def _with_light_of(smooth: Tensor, planes: Tensor, voxels: int) -> Tensor:
    """Scale planes so that each place has the light that it has in `smooth`, which is averaged over a pixel."""
    return planes * _over_a_pixel(smooth / _over_a_pixel(planes, voxels), voxels)


def _over_a_pixel(planes: Tensor, voxels: int) -> Tensor:
    """The mean over a box of 2 or 3 voxels, which removes every pattern of that period."""
    return _with_neighbours(planes, 1, (1 - 1 / voxels) / 2)


def _with_neighbours(planes: Tensor, distance: int, share: float) -> Tensor:
    """Along both axes, mix each voxel with the two at this distance, which each get this share."""
    padded = functional.pad(planes, (distance,) * 4, mode="replicate")
    width = 2 * distance
    beside = (padded[..., :-width, :] + padded[..., width:, :]).mul_(0.5)
    rows = torch.lerp(padded[..., distance:-distance, :], beside, 2 * share)
    beside = (rows[..., :-width] + rows[..., width:]).mul_(0.5)
    return torch.lerp(rows[..., distance:-distance], beside, 2 * share)
