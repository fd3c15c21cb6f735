"""The scalar wave optics of a microscope with a lenslet array in its image plane (Broxton et al. 2013).

Lengths are micrometres in the specimen. A direction is a numerical aperture: the medium's index times a sine.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage, sparse, special

from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ...core.optics import Optics
from ..groups import ViewGroups, view_groups, views_per_lenslet
from .model import Model, centred, conserved, slopes_of, voxels_for

_SPOTS_IN_A_GROUP = 1.3
"""Views are summed in groups this many diffraction spots of a lenslet wide, which blurs them little more."""
_GROUPS_ACROSS = (7, 16)
"""The fewest and the most across a lenslet. Fewer blur the depths, and more add work but hardly any detail."""
_SAMPLES_PER_WAVE = 2.6
"""Of the field on a lenslet, for each wavelength / NA. The steepest ray beats with the opposite view at twice that."""
_TABLE_SAMPLES = 12
"""Of the field's radial profile, for each wavelength / NA: enough to interpolate it linearly."""
_SPILL = 2.0
"""How far light is followed past the pupil's rim, in diffraction spots."""
_RIM = 1.5
"""The pupil's rim fades over so many diffraction spots."""
_HEXAGONAL_BLUR = math.sqrt(5 / 72 + 1 / 8 - 1 / 12)
"""In pixels. The variances are a hexagonal cell's, that of interpolating between three cells, and a square cell's."""
_HEXAGON_AREA = math.sqrt(3) / 2
"""In square pixels. Each pixel of a view holds one lenslet's light, so the views hold this share of the frame's."""


@dataclass(frozen=True, kw_only=True)
class LensletModel(Model):
    """Each lenslet is a pixel of every view, or `scan` × `scan` pixels in a scanning microscope."""

    wavelength: float
    index: float
    na: float
    """As the pupil shows it, which can be less than stated."""
    scan: int
    hexagonal: bool
    directions: NDArray[np.float64]
    """(V, U, 2): of each single view."""
    view_width: float
    """The range of directions in one view."""
    lenslet_width: float
    """The range of directions that land under a lenslet. Steeper light lands under its neighbour."""

    @classmethod
    def of(cls, field: LightField, optics: Optics, wavelength: float, groups: ViewGroups | None) -> Self:
        """The model of a light field's microscope, at a wavelength in µm."""
        geometry = field.geometry
        view_width = optics.medium_index * optics.sine_between_views(views_per_lenslet(field))
        lenslet_width = view_width * views_per_lenslet(field)
        spots_across = lenslet_width * optics.pixel_size / wavelength
        groups = groups or view_groups(field, np.clip(spots_across / _SPOTS_IN_A_GROUP, *_GROUPS_ACROSS))
        na = min(optics.na, (geometry.pupil_radius or math.inf) * view_width)
        step = view_width * geometry.unit(field.grid)
        pixel = optics.pixel_size / geometry.scan
        lattice = getattr(field.calibration, "lattice", None)
        return cls(
            groups=groups,
            pixel=pixel,
            voxels=math.ceil(voxels_for(optics.pixel_size, wavelength / (2 * na)) / geometry.scan),
            slopes=slopes_of(groups.offsets * step / optics.medium_index, na / optics.medium_index),
            wavelength=wavelength,
            index=optics.medium_index,
            na=na,
            scan=geometry.scan,
            hexagonal=bool(lattice and lattice.hexagonal),
            directions=field.offsets * step,
            view_width=view_width,
            lenslet_width=lenslet_width,
        )

    @property
    def _lenslet(self) -> float:
        return self.pixel * self.scan

    @property
    def _spot(self) -> float:
        """The range of directions into which a lenslet diffracts a ray."""
        return self.wavelength / self._lenslet

    def blur(self, depth: float) -> float:
        return self._lenslet + abs(depth) * self._spot / self.index

    @property
    def collected(self) -> float:
        directions = self._sampled_directions()
        steepness = np.hypot(directions[:, None], directions).ravel()
        pupil = np.clip((self.na - steepness) / (_RIM * self._spot) + 0.5, 0, 1)
        in_views = sum((collector @ pupil).sum() for collector in self._collectors(directions).values())
        if not in_views:
            raise LapepiError("No view lies within the pupil that the optics give: check na and magnification.")
        return float(in_views / pupil.sum()) * (_HEXAGON_AREA if self.hexagonal else 1)

    def spare_pixels(self) -> int:
        """None are summed: the kernels need a whole number of voxels across a lenslet."""
        return 1

    def kernels(self, depths: NDArray) -> NDArray[np.float32]:
        per_voxel = math.ceil(_SAMPLES_PER_WAVE * self.na / self.wavelength * self.voxel)
        step = self.voxel / per_voxel
        lenslet = self.voxels * self.scan  # in voxels
        directions = self._sampled_directions()
        collectors = self._collectors(directions)
        # (direction, sample): a lenslet takes the Fourier transform of its part of the field.
        phases = np.outer(directions, centred(lenslet * per_voxel) * step) / self.wavelength
        transform = np.exp(2j * np.pi * phases).astype(np.complex64)

        size = self.size(depths)
        places = centred((size - 1 + lenslet) * per_voxel) * step
        radii = np.hypot(places[:, None], places)
        profile_radii, profiles = self._debye_profiles(depths, radii.max())
        kernels = np.zeros((len(self.slopes), len(depths), size + 2 * lenslet, size + 2 * lenslet), np.float32)
        for plane, depth in enumerate(depths):
            width = self.size(depth)  # planes near the focus need less
            skip = (size - width) // 2
            inner = slice(skip * per_voxel, len(places) - skip * per_voxel)
            field = np.interp(radii[inner, inner], profile_radii, profiles[plane]).astype(np.complex64)
            brightness = _behind_lenslet(field, transform, per_voxel)
            for (down, right), collector in collectors.items():
                top = skip + (1 + down) * lenslet
                left = skip + (1 + right) * lenslet
                collected = (collector @ brightness).reshape(-1, width, width)
                kernels[:, plane, top : top + width, left : left + width] += collected
        kernels = kernels[..., lenslet:-lenslet, lenslet:-lenslet]
        if self.hexagonal:
            kernels = ndimage.gaussian_filter(kernels, _HEXAGONAL_BLUR * lenslet, mode="constant", axes=(2, 3))
        return conserved(kernels)

    def _debye_profiles(self, depths: NDArray, largest_radius: float) -> tuple[NDArray, NDArray]:
        """Radii, and for each depth the field that a point there makes at those radii of the image plane."""
        radii = np.arange(0, largest_radius + self.voxel, self.wavelength / self.na / _TABLE_SAMPLES)
        wavenumber = 2 * np.pi * self.index / self.wavelength
        steepest = np.arcsin(self.na / self.index)
        phase_range = wavenumber * steepest * (largest_radius + np.abs(depths).max() * np.sin(steepest))
        count = math.ceil(phase_range) + 32  # a sample for each radian, and some to spare
        angles = (np.arange(count) + 0.5) * steepest / count
        # The sine condition, and the part of the light that keeps its polarisation at high NA (Richards and Wolf).
        amplitudes = np.sqrt(np.cos(angles)) * (1 + np.cos(angles))
        defocus = np.exp(-1j * wavenumber * np.outer(depths, np.cos(angles)))
        rings = special.j0(wavenumber * np.outer(np.sin(angles), radii))
        return radii, (defocus * amplitudes * np.sin(angles) / count) @ rings

    def _sampled_directions(self) -> NDArray[np.floating]:
        """Along one axis: one for each view, or more where diffraction leaves finer detail."""
        step = self.view_width / max(round(2 * self.view_width / self._spot), 1)
        reach = math.ceil((self.na + _SPILL * self._spot) / step)
        return np.arange(-reach, reach + 1) * step

    def _collectors(self, directions: NDArray) -> dict[tuple[int, int], sparse.csr_array]:
        """For a lenslet and each neighbour, (K, directions²): how much of its light falls on each group's pixels."""
        step = directions[1] - directions[0]
        groups, rows, columns = np.nonzero(self.groups.members)
        members = sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))
        # A hexagonal grid's views all lie inside their own lenslet's disc.
        neighbours = (0,) if self.hexagonal else (-1, 0, 1)
        collectors = {}
        for down in neighbours:
            for right in neighbours:
                centres = self.directions[rows, columns] - np.array([down, right]) * self.lenslet_width
                distances = np.abs(centres[:, :, None] - directions)  # (view, axis, direction)
                overlaps = np.clip((self.view_width + step) / 2 - distances, 0, step) / step
                shares = (overlaps[:, 0, :, None] * overlaps[:, 1, None]).reshape(len(groups), -1)
                if shares.any():
                    collectors[down, right] = members @ sparse.csr_array(shares.astype(np.float32))
        return collectors


def _behind_lenslet(field: NDArray, transform: NDArray, per_voxel: int) -> NDArray[np.float32]:
    """(directions², voxels²): the brightness in each direction, as a lenslet steps over the field voxel by voxel."""
    count, across = transform.shape
    for _ in range(2):  # across, then down
        windows = sliding_window_view(field, across, axis=-1)[..., ::per_voxel, :]
        field = np.tensordot(transform, windows, (1, -1)).swapaxes(-1, -2)
    # The field is now (direction down, direction across, voxel row, voxel column).
    return np.square(np.abs(field), order="C").reshape(count**2, -1)
