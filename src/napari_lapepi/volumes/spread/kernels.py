"""The point-spread function of any instrument, as one kernel for each view and depth."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..groups import ViewGroups
from .model import Model

_MOST_GAIN = 3.0
"""A view may be this many times brighter or dimmer than the optics predict. More means that they do not fit."""
_RING_WIDTH = 0.03
"""Views lie on one ring if their distances from the axis differ by less than this share of the largest."""
_WIDTH_OF_AREA = 2.355 / np.sqrt(4 * np.pi)
"""A Gaussian's full width at half maximum, over the root of its area, which is (its sum)² / (its sum of squares)."""


@dataclass(frozen=True)
class PointSpread:
    """What each pixel of the views sees of the voxels around it."""

    kernels: NDArray[np.float32]
    """(K, Z, size, size). Entry [k, z, i, j] is the share of a voxel's light that lands in one pixel of group k, if
    the voxel lies (i, j) − (size − 1) / 2 voxels from that pixel's centre. The size is an odd number of pixels.

    Over all groups and pixels, a voxel's shares sum to 1, on average over the voxels under a pixel.
    """
    depths: NDArray[np.float64]
    """(Z,): in µm."""
    groups: ViewGroups
    pixel: float
    """The width of a pixel of the views, in µm."""
    voxels: int
    """Across a pixel."""
    slopes: NDArray[np.float64]
    """(K, 2): a point at depth z appears in each group at (y, x) − z × slope."""

    @classmethod
    def of(cls, model: Model, depths: NDArray) -> Self:
        """Compute a model's kernels at these depths."""
        kernels = model.kernels(depths)
        kernels *= model.voxels**2 / max(kernels.sum((0, 2, 3)).mean(), np.finfo(np.float32).tiny)
        return cls(kernels, depths, model.groups, model.pixel, model.voxels, model.slopes)

    @property
    def reach(self) -> int:
        """How many pixels the kernels extend to each side of their own."""
        return self.kernels.shape[-1] // self.voxels // 2

    @property
    def shares(self) -> NDArray[np.float32]:
        """(K,): how the light of a point, or of a haze, divides among the groups."""
        return self.kernels.sum((2, 3)).mean(1) / self.voxels**2

    def with_shares(self, shares: NDArray) -> Self:
        """With the light divided among the groups in these (K,) shares."""
        gains = shares / np.maximum(self.shares, np.finfo(np.float32).tiny)
        return replace(self, kernels=self.kernels * gains.astype(np.float32)[:, None, None, None])

    def real_shares(self, brightness: NDArray, trust: NDArray) -> NDArray[np.float64]:
        """(K,): `shares`, corrected by the sums of a frame's groups.

        No real pupil is as even as in theory, and a volume would make up for that with false sheets and grids.
        But a sum also depends on the specimen, which the views on one side lose at the field's edge. So a group's own
        sum counts as far as its `trust`, from 0 to 1, and otherwise it goes by the other groups on its ring.
        """
        shares = self.shares
        ratios = brightness / np.maximum(shares, np.finfo(np.float32).eps)
        radii = np.linalg.norm(self.groups.offsets, axis=1)
        on_ring = np.abs(radii[:, None] - radii) <= _RING_WIDTH * radii.max()
        gains = np.array([np.percentile(ratios[ring], 60) for ring in on_ring])
        gains += trust * (ratios - gains)
        typical = np.quantile(gains, 0.5, weights=shares, method="inverted_cdf")
        if not typical > 0:
            return shares.astype(np.float64)
        gains = np.clip(gains / typical, 1 / _MOST_GAIN, _MOST_GAIN)
        return gains * shares / (gains @ shares)

    @property
    def resolution(self) -> NDArray[np.float64]:
        """(Z, 2): the axial and lateral full width at half maximum that the optics give a point, in µm.

        Laterally, it is the point's width in the views, or the pixel's where the views all sample the same places.
        Axially, it is the change of depth that moves the point by that width in a typical view.
        """
        light = self.kernels.sum((2, 3))
        power = np.einsum("kzyx,kzyx->kz", self.kernels, self.kernels)
        areas = np.square(light).sum(0) / power.sum(0)  # in voxels
        width = _WIDTH_OF_AREA * np.sqrt(areas) * self.pixel / self.voxels
        typical_slope = np.linalg.norm(self.slopes.std(0))
        parallax = np.abs(self.depths) * typical_slope / self.pixel
        sampling = self.pixel / np.minimum(1 + 2 * parallax, self.voxels)
        lateral = np.maximum(width, sampling)
        return np.stack([lateral / typical_slope, lateral], -1)
