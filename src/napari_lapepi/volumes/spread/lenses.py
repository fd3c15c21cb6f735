"""Instruments in which each lens gives a whole view: Fourier microscopes and camera arrays.

Lengths are micrometres in the specimen. A direction is a numerical aperture: the medium's index times a sine.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...core.optics import FourierOptics
from ..groups import ViewGroups
from .model import Model, centred, conserved, slopes_of, voxels_for

_RINGS = 3
"""Light is followed this many widths of a focused spot past its blur, which keeps 95% of an Airy pattern."""
_FEWEST_SAMPLES = 32
"""Across a lens, so that it is round."""
_CAMERA_BLUR = 0.5
"""A camera's lens and pixel together blur a point by about a Gaussian of this many pixels."""


@dataclass(frozen=True, kw_only=True)
class FourierModel(Model):
    """Scalar wave optics: each round lens images its own part of the objective's pupil."""

    wavelength: float
    index: float
    na: float
    directions: NDArray[np.float64]
    """(K, 2): of each lens's centre."""
    lens_width: float
    """The range of directions that a lens takes in."""

    @classmethod
    def of(cls, optics: FourierOptics, wavelength: float, groups: ViewGroups, sine_step: float) -> Self:
        """The model at a wavelength in µm, for lenses at `groups.offsets` × `sine_step`."""
        lens_width = optics.medium_index * optics.sine_between_views(1)
        sines = groups.offsets * sine_step
        return cls(
            groups=groups,
            pixel=optics.pixel_size,
            voxels=voxels_for(optics.pixel_size, wavelength / lens_width),
            slopes=slopes_of(sines, optics.largest_sine),
            wavelength=wavelength,
            index=optics.medium_index,
            na=optics.na,
            directions=sines * optics.medium_index,
            lens_width=lens_width,
        )

    def blur(self, depth: float) -> float:
        focused = max(self.wavelength / self.lens_width, self.pixel)
        return math.hypot(focused, depth * self.lens_width / self.index)

    def tails(self, depth: float) -> float:
        return self.blur(depth) / 2 + _RINGS * self.blur(0)

    def kernels(self, depths: NDArray) -> NDArray[np.float32]:
        # The image is sampled at Nyquist's rate or better, and the samples under a pixel are summed.
        per_voxel = math.ceil(2 * self.voxel * self.lens_width / self.wavelength)
        per_pixel = per_voxel * self.voxels
        size = self.size(depths)
        places = centred((size - 1) * per_voxel + per_pixel) * self.voxel / per_voxel
        after_first = np.arange(len(places)) - per_voxel * np.arange(size)[:, None]
        under_pixel = ((after_first >= 0) & (after_first < per_pixel)).astype(np.float32)  # (voxel, sample)

        # A sampled pupil repeats its image, and the repeats must fall outside the kernel.
        samples = max(math.ceil(1.2 * np.ptp(places) * self.lens_width / self.wavelength), _FEWEST_SAMPLES)
        across = centred(samples) * self.lens_width / samples
        transform = np.exp(2j * np.pi * np.outer(places, across) / self.wavelength).astype(np.complex64)
        on_lens = np.hypot(across[:, None], across) <= self.lens_width / 2

        kernels = np.empty((len(self.slopes), len(depths), size, size), np.float32)
        for view, (down, right) in enumerate(self.directions):
            steepness = np.hypot(down + across[:, None], right + across)
            along_axis = np.sqrt(self.index**2 - np.minimum(steepness, self.na) ** 2)
            phases = (2 * np.pi / self.wavelength * depths[:, None, None] * along_axis).astype(np.float32)
            pupils = (np.cos(phases) + 1j * np.sin(phases)) * (on_lens & (steepness <= self.na))
            brightness = np.square(np.abs(_along_both_axes(transform, pupils)))
            kernels[view] = _along_both_axes(under_pixel, brightness)
        return conserved(kernels)


@dataclass(frozen=True, kw_only=True)
class CameraModel(Model):
    """Ray optics: each camera is sharp at every depth, and sees a point shifted by its parallax."""

    def blur(self, depth: float) -> float:
        return 4 * _CAMERA_BLUR * self.pixel

    def kernels(self, depths: NDArray) -> NDArray[np.float32]:
        places = centred(self.size(depths)) * self.voxel
        centres = self.slopes[:, None] * depths[:, None]  # (K, Z, axis)
        distances = (places - centres[..., None]) / (_CAMERA_BLUR * self.pixel)
        profiles = np.exp(-np.square(distances) / 2).astype(np.float32)
        return conserved(profiles[:, :, 0, :, None] * profiles[:, :, 1, None, :])


def _along_both_axes(matrix: NDArray, planes: NDArray) -> NDArray:
    """matrix @ plane @ matrix.T for (Z, N, N) planes. Two large products are safer from a busy CPU than many small."""
    return np.tensordot(np.tensordot(planes, matrix, (1, 1)), matrix, (1, 1))
