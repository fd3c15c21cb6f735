"""A measured point-spread function: the raw frames of one bead, stepped through the depths."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...core.errors import LapepiError
from ..groups import ViewGroups
from .model import Model, centred

_NOISE_WIDTHS = 3.0
"""A pixel is the bead's light if its surroundings stand this many of their standard deviations above the floor."""
_CORE = 0.3
"""The bead's place in a view is taken from its pixels above this share of the brightest."""
_LIGHT_KEPT = 0.95
"""The kernels reach as far as it takes to hold this share of the light of the most blurred plane."""


@dataclass(frozen=True)
class Bead:
    """A bead's pictures in K groups of views, at Z depths."""

    light: NDArray[np.float32]
    """(K, Z, Y, X): above the floor, and zero where there is only noise."""
    places: NDArray[np.float64]
    """(K, Z, 2): its (y, x) in each picture, in pixels."""
    origin: NDArray[np.float64]
    """Its (y, x) as seen along the optical axis."""
    depths: NDArray[np.float64]
    """(Z,): as its parallax shows them."""

    @classmethod
    def found(cls, pictures: NDArray[np.float32], rays: NDArray) -> Self:
        """Find the bead in (Z, K, Y, X) pictures, which see it at its origin − depth × (K, 2) rays."""
        if len(pictures) < 2 or not np.isfinite(pictures).all():
            raise LapepiError("The bead stack (psf) needs a frame at each of two or more depths, free of NaNs.")
        light = _above_floor(pictures.swapaxes(0, 1))
        if not light.any((0, 2, 3)).all():
            raise LapepiError("A frame of the bead stack (psf) shows no bead: leave it out, or record a brighter one.")
        core = np.maximum(light - _CORE * light.max((2, 3), keepdims=True), 0)
        totals = core.sum((2, 3))
        moments = np.stack([core.sum(3) @ np.arange(core.shape[2]), core.sum(2) @ np.arange(core.shape[3])], -1)
        places = moments / np.maximum(totals, np.finfo(np.float32).tiny)[..., None]

        # For each depth, a straight line through the places against the rays, trusting the bright views most.
        weights = totals / totals.sum(0)
        mean_rays = weights.T @ rays
        mean_places = np.einsum("kz,kza->za", weights, places)
        apart = rays[:, None] - mean_rays
        depths = -np.einsum("kz,kza,kza->z", weights, apart, places) / np.einsum("kz,kza->z", weights, apart**2)
        origin = (mean_places + depths[:, None] * mean_rays).mean(0)
        return cls(light, np.where(totals[..., None] > 0, places, origin), origin, depths)


@dataclass(frozen=True, kw_only=True)
class BeadModel(Model):
    """The bead's pictures are the kernels. At a depth that was not measured, the nearest are moved along the rays."""

    bead: Bead
    depths: NDArray[np.float64]
    """Of the bead's frames."""

    @classmethod
    def of(cls, bead: Bead, depths: NDArray, groups: ViewGroups, pixel: float) -> Self:
        """The model of a bead that was recorded at these depths."""
        if len(depths) != len(bead.depths):
            raise LapepiError(
                f"The bead stack (psf) has {len(bead.depths)} frames, and there are {len(depths)} depths: "
                "give one depth for each frame, or none."
            )
        apart = depths - depths.mean()
        slopes = -pixel * np.einsum("kza,z->ka", bead.places, apart) / np.square(apart).sum()
        if np.ptp(slopes, axis=0).max() * np.ptp(depths) < pixel / 10:
            raise LapepiError("The bead of the stack (psf) does not move between its frames: give a stack in depth.")
        return cls(groups=groups, pixel=pixel, voxels=1, slopes=slopes, bead=bead, depths=depths)

    def blur(self, depth: float) -> float:
        light = self.bead.light[:, self._nearest(depth)]
        area = light.sum() / light.max((1, 2)).sum()
        return float(np.sqrt(area)) * self.pixel

    def tails(self, depth: float) -> float:
        return max(self._extent(0), self._extent(-1)) * self.pixel

    def _nearest(self, depth: float) -> int:
        return int(np.abs(self.depths - depth).argmin())

    def _extent(self, frame: int) -> float:
        """The pixels from the bead's place within which one frame has nearly all its light."""
        light = self.bead.light[:, frame]
        views, rows, columns = np.nonzero(light)
        distances = np.abs(np.stack([rows, columns], -1) - self.bead.places[views, frame]).max(1)
        return 1 + np.quantile(distances, _LIGHT_KEPT, weights=light[views, rows, columns], method="inverted_cdf")

    def reach(self, depths: NDArray) -> int:  # type: ignore[override]
        ends = [self._centres(depth) - self._places(depth) for depth in (np.min(depths), np.max(depths))]
        return int(np.ceil(np.abs(ends).max() + self.tails(0) / self.pixel))

    def _places(self, depth: float) -> NDArray[np.float64]:
        return self.bead.places[:, self._nearest(depth)]

    def _centres(self, depth: float) -> NDArray[np.float64]:
        """(K, 2): the places in the nearest frame's pictures that become the kernels' middles."""
        beyond = depth - self.depths[self._nearest(depth)]
        return self.bead.origin + beyond * self.slopes / self.pixel

    def kernels(self, depths: NDArray) -> NDArray[np.float32]:
        steps = -centred(self.size(depths))  # what a pixel sees of the voxels is a point's image, turned half round
        kernels = np.empty((len(self.slopes), len(depths), len(steps), len(steps)), np.float32)
        for plane, depth in enumerate(depths):
            light = self.bead.light[:, self._nearest(depth)]
            centres = self._centres(depth)
            down = _interpolation(centres[:, :1] + steps, light.shape[1])
            across = _interpolation(centres[:, 1:] + steps, light.shape[2])
            kernels[:, plane] = np.maximum(down @ light @ across.swapaxes(1, 2), 0)
        return kernels / kernels.sum((0, 2, 3), keepdims=True)  # the bead may have bleached


def _above_floor(pictures: NDArray[np.float32]) -> NDArray[np.float32]:
    """The (K, Z, Y, X) light of a small bead, without the camera's offset and the noise around it."""
    sample = pictures[..., :: 1 + pictures.shape[2] // 32, :: 1 + pictures.shape[3] // 32]
    floor, upper = np.percentile(sample, [50, 84], axis=(2, 3), keepdims=True).astype(np.float32)
    light = pictures - floor
    surroundings = ndimage.uniform_filter(light, 3, axes=(2, 3))  # with a third of a pixel's noise
    is_bead = surroundings > _NOISE_WIDTHS * (upper - floor) / 3
    return np.maximum(light, 0) * is_bead


def _interpolation(places: NDArray, length: int) -> NDArray[np.float32]:
    """(..., length): the weights of a row of pixels that give its values at these places, by cubic convolution."""
    x = np.abs(places[..., None].astype(np.float32) - np.arange(length, dtype=np.float32))
    near = (1.5 * x - 2.5) * x * x + 1
    far = ((-0.5 * x + 2.5) * x - 4) * x + 2
    return np.where(x < 1, near, far * (x < 2))
