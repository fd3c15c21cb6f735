"""A measured point-spread function: the raw frames of one bead, stepped through the depths."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from ...core.errors import LapepiError
from ..groups import ViewGroups
from .model import Model, centred

_NOISE_WIDTHS = 3.0
"""A pixel is the bead's light if its 3 × 3 stand this many of their standard deviations above the floor."""
_VISIBLE = 3.0
"""In each frame, the brightest 3 × 3 must stand this many times higher still, which noise alone never does."""
_CORE = 0.3
"""The bead's place in a picture is taken from its pixels above this share of the brightest."""
_SURROUNDINGS = 0.5
"""Light is sought around the bead's cores, to this share of their extent and `_MARGIN` pixels further."""
_MARGIN = 12
_IN_FOCUS = 1.2
"""The bead is in focus while it is less than this many times as wide as at its sharpest."""
_LIGHT_KEPT = 0.95
"""The kernels reach as far as it takes to hold this share of the bead's light."""


@dataclass(frozen=True)
class Bead:
    """A bead's pictures at Z depths, in K groups of views. Places are (y, x) in the pictures' pixels."""

    light: NDArray[np.float32]
    """(Z, K, Y, X): above the floor, and zero where there is only noise."""
    places: NDArray[np.float64]
    """(Z, K, 2): where it appears."""
    origin: NDArray[np.float64]
    """Where it would appear along the optical axis."""
    depths: NDArray[np.float64]
    """(Z,): as its parallax shows them."""

    @classmethod
    def found(cls, pictures: NDArray[np.float32], rays: NDArray) -> Self:
        """Find the bead in (Z, K, Y, X) pictures, which see it at its origin − depth × (K, 2) rays."""
        if len(pictures) < 2 or not np.isfinite(pictures.sum()):
            raise LapepiError("The bead stack (psf) needs a frame at each of two or more depths, free of NaNs.")
        light, smooth = _light_of(pictures)
        core = np.maximum(smooth - _CORE * smooth.max((2, 3), keepdims=True), 0)
        totals = core.sum((2, 3))
        moments = np.stack([core.sum(3) @ np.arange(core.shape[2]), core.sum(2) @ np.arange(core.shape[3])], -1)
        places = moments / np.maximum(totals, np.finfo(np.float32).tiny)[..., None]

        # For each depth, a straight line through the places against the rays, trusting the bright views most.
        weights = (totals / totals.sum(1, keepdims=True))[..., None]
        mean_rays = (weights * rays).sum(1)
        apart = rays - mean_rays[:, None]
        depths = -(weights * apart * places).sum((1, 2)) / (weights * apart**2).sum((1, 2))
        origin = ((weights * places).sum(1) + depths[:, None] * mean_rays).mean(0)
        return cls(light, np.where(weights > 0, places, origin), origin, depths)

    @cached_property
    def widths(self) -> NDArray[np.float64]:
        """(Z,): of a square that is as bright as the bead's picture, and holds as much light."""
        return np.sqrt(self.light.sum((1, 2, 3)) / self.light.max((2, 3)).sum(1))

    @cached_property
    def extents(self) -> NDArray[np.intp]:
        """(Z,): how far down or across from the origin nearly all of the light lies."""
        rows, columns = np.indices(self.light.shape[2:])
        distances = np.ceil(np.maximum(np.abs(rows - self.origin[0]), np.abs(columns - self.origin[1]))).astype(int)
        within = np.cumsum([np.bincount(distances.ravel(), frame.sum(0).ravel()) for frame in self.light], axis=1)
        return (within < _LIGHT_KEPT * within[:, -1:]).sum(1)


@dataclass(frozen=True, kw_only=True)
class BeadModel(Model):
    """The bead's pictures are the kernels. At a depth that was not measured, the nearest are moved along the rays."""

    bead: Bead
    depths: NDArray[np.float64]
    """Of the bead's frames."""

    @classmethod
    def of(cls, bead: Bead, depths: NDArray, groups: ViewGroups, pixel: float, voxels: int) -> Self:
        """The model of a bead that was recorded at these depths."""
        if len(depths) != len(bead.depths):
            raise LapepiError(
                f"The bead stack (psf) has {len(bead.depths)} frames, and there are {len(depths)} depths: "
                "give one depth for each frame, or none."
            )
        travel = np.ptp(bead.places[-1] - bead.places[0], axis=0).max()
        if not travel >= 0.5:  # pixels
            raise LapepiError("The bead of the stack (psf) does not move between its frames: give a stack in depth.")
        apart = depths - depths.mean()
        slopes = -pixel * np.tensordot(apart, bead.places, 1) / np.square(apart).sum()
        return cls(groups=groups, pixel=pixel, voxels=voxels, slopes=slopes, bead=bead, depths=depths)

    @property
    def _own_pixel(self) -> float:
        """The width of a pixel of the bead's pictures, which are never binned."""
        return self.pixel / self.binning

    def _nearest(self, depth: float) -> tuple[int, NDArray[np.float64]]:
        """The frame that stands for a depth, and the (K, 2) pixels by which the bead moves from it to there."""
        frame = int(np.abs(self.depths - depth).argmin())
        return frame, (self.depths[frame] - depth) * self.slopes / self._own_pixel

    def blur(self, depth: float) -> float:
        return float(self.bead.widths[self._nearest(depth)[0]]) * self._own_pixel

    def voxels_at(self, depth: float) -> int:
        """Binned pixels are split again only near the bead's focus."""
        defocused = self.blur(depth) > _IN_FOCUS * self.bead.widths.min() * self._own_pixel
        return 1 if self.binning > 1 and defocused else super().voxels_at(depth)

    def reach(self, depths: ArrayLike) -> int:
        nearest = map(self._nearest, np.atleast_1d(np.asarray(depths)))
        extent = max(self.bead.extents[frame] + np.abs(moves).max() for frame, moves in nearest)
        return math.ceil((extent + self.bead.widths.min()) / self.binning)

    def kernels(self, depths: NDArray) -> NDArray[np.float32]:
        steps = centred(self.size(depths)) * self.voxel / self._own_pixel
        kernels = np.stack([np.maximum(self._kernels_at(depth, steps), 0) for depth in depths], axis=1)
        return kernels / kernels.sum((0, 2, 3), keepdims=True)  # the bead may have bleached

    def _kernels_at(self, depth: float, steps: NDArray) -> NDArray[np.float32]:
        """(K, size, size), for voxels that lie so many of the pictures' pixels from the middle."""
        frame, moves = self._nearest(depth)
        return self._seen(self.bead.light[frame], self.bead.origin - moves, steps)

    def _seen(self, pictures: NDArray, origins: NDArray, steps: NDArray) -> NDArray[np.float32]:
        """What a pixel sees of the voxels: a point's (K, Y, X) pictures, turned half round about (K, 2) origins."""
        under_pixel = centred(self.binning) - steps[:, None]
        down = interpolation(origins[:, :1, None] + under_pixel, pictures.shape[1]).sum(2)
        across = interpolation(origins[:, 1:, None] + under_pixel, pictures.shape[2]).sum(2)
        return down @ pictures @ across.mT


def _light_of(pictures: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The part of (Z, K, Y, X) pictures around a small bead, without floor and noise: as it is, and smoothed."""
    sample = pictures[..., :: 1 + pictures.shape[2] // 32, :: 1 + pictures.shape[3] // 32]
    floor, upper = np.percentile(sample, [50, 84], axis=(2, 3), keepdims=True).astype(np.float32)
    peaks = pictures.max((2, 3), keepdims=True) - floor
    cores = (pictures > floor + _CORE * peaks.max(1, keepdims=True)).any((0, 1))
    light = pictures[..., _around(cores.any(1)), _around(cores.any(0))] - floor
    smooth = ndimage.uniform_filter(light, 3, axes=(2, 3))
    noise = _NOISE_WIDTHS * (upper - floor) / 3  # the mean of nine pixels has a third of their noise
    if not (smooth > _VISIBLE * noise).any((1, 2, 3)).all():
        raise LapepiError("A frame of the bead stack (psf) shows no bead: leave it out, or record a brighter one.")
    is_bead = smooth > noise
    return np.maximum(light, 0) * is_bead, smooth * is_bead


def _around(marked: NDArray[np.bool_]) -> slice:
    """The rows or columns that are marked, with their surroundings."""
    found = np.flatnonzero(marked)
    if not len(found):
        return slice(None)
    margin = int(_SURROUNDINGS * np.ptp(found)) + _MARGIN
    return slice(max(found[0] - margin, 0), found[-1] + margin + 1)


def interpolation(places: NDArray, length: int) -> NDArray[np.float32]:
    """(..., length): the weights of a row of pixels that give its values at these places, by cubic convolution."""
    x = np.abs(places[..., None].astype(np.float32) - np.arange(length, dtype=np.float32))
    near = (1.5 * x - 2.5) * x * x + 1
    far = ((-0.5 * x + 2.5) * x - 4) * x + 2
    return np.where(x < 1, near, far * (x < 2))
