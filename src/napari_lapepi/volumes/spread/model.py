"""What the solver needs to know of any instrument. All lengths are micrometres in the specimen."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..groups import ViewGroups

MOST_VOXELS = 3
"""Across a pixel of the views. More add work, and hardly any detail."""
_PIXELS_IN_A_BLUR = 1.5
"""Fewer pixels will do than voxels, since each view samples the specimen at other places."""
_VOXELS_IN_A_BLUR = 2.8
"""So many voxels across a point's image sample it finely enough to sharpen it."""


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """How an instrument images a point in one channel."""

    groups: ViewGroups
    pixel: float
    """The width of a pixel of the views, after any binning."""
    binning: int = 1
    """The views' own pixels across one that the solver fits."""
    voxels: int
    """Across a pixel."""
    slopes: NDArray[np.float64]
    """(K, 2): a point at depth z appears in each group of views at (y, x) − z × slope."""

    @abstractmethod
    def blur(self, depth: float) -> float:
        """About how wide a point at this depth appears in a view."""

    @abstractmethod
    def kernels(self, depths: NDArray) -> NDArray[np.float32]:
        """(K, Z, size, size), as `PointSpread` describes them, in any unit of brightness."""

    @property
    def voxel(self) -> float:
        """The width of a voxel."""
        return self.pixel / self.voxels

    @property
    def collected(self) -> float:
        """The share of a point's light on the camera that falls in the views that are used."""
        return 1.0

    def depth_of_field(self, depth: float) -> float:
        """The change of depth that moves a point in a typical view by its own width."""
        return self.blur(depth) / self.pixel / float(self.parallax(1))

    def spare_pixels(self) -> int:
        """How many pixels across can be summed, because a point's image is much wider than one."""
        return int(np.clip(self.blur(0) / self.pixel // _PIXELS_IN_A_BLUR, 1, MOST_VOXELS))

    def binned(self, binning: int) -> Self:
        """For pixels that are summed in squares, with voxels as fine as the pixels were."""
        return self if binning == 1 else replace(self, pixel=self.pixel * binning, voxels=binning, binning=binning)

    def voxels_at(self, depth: float) -> int:
        """How many voxels across a pixel are worth having at this depth: fewer where a point is more blurred."""
        return min(math.ceil(_VOXELS_IN_A_BLUR * self.pixel / self.blur(depth)), self.voxels)

    def parallax(self, depths: ArrayLike) -> NDArray[np.float64]:
        """By how many pixels the views disagree about the place of a point at each depth (root mean square)."""
        return np.abs(depths) * np.linalg.norm(self.slopes.std(0)) / self.pixel

    def tails(self, depth: float) -> float:
        """How far from a point's image its light is followed."""
        return self.blur(depth)

    def reach(self, depths: ArrayLike) -> int:
        """How many pixels the kernels for these depths extend to each side of their own."""
        depth = float(np.abs(depths).max())
        extent = depth * np.abs(self.slopes).max() + self.tails(depth)
        return math.ceil(extent / self.pixel - 0.5)

    def size(self, depths: ArrayLike) -> int:
        """The width of the kernels for these depths, in voxels."""
        return (2 * self.reach(depths) + 1) * self.voxels


def voxels_for(pixel: float, resolution: float) -> int:
    """How many voxels across a pixel are worth having, with optics of this resolution."""
    return int(np.clip(round(pixel / resolution), 1, MOST_VOXELS))


def slopes_of(sines: NDArray, largest_sine: float) -> NDArray[np.float64]:
    """(K, 2) tangents from sines. Light in a view beyond the pupil's rim came from the rim."""
    lengths = np.linalg.norm(sines, axis=1, keepdims=True)
    within = sines * largest_sine / np.maximum(lengths, largest_sine)
    return within / np.sqrt(1 - np.square(within).sum(1, keepdims=True))


def centred(count: int) -> NDArray[np.floating]:
    """The places of `count` samples, one apart, around zero."""
    return np.arange(count) - (count - 1) / 2


def conserved(kernels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give back, in place, the light of the tails that were cut off: a view gets the same share from every depth."""
    totals = kernels.sum((2, 3), keepdims=True)
    kernels *= totals.max(1, keepdims=True) / np.maximum(totals, np.finfo(np.float32).tiny)
    return kernels
