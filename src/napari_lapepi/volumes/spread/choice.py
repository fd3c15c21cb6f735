"""Choosing the model of a light field's instrument."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...calibration.fourier import FourierCalibration
from ...core.arrays import Array
from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ...core.optics import CameraOptics, FourierOptics
from ...io.cutting import views_like
from ..groups import ViewGroups, under_lenslets, view_groups
from .beads import Bead, BeadModel
from .kernels import PointSpread
from .lenses import CameraModel, FourierModel
from .lenslets import LensletModel
from .model import MOST_VOXELS, Model, slopes_of
from .pooled import PooledBeadModel

BeadFrames = Array | LightField | Path | str
"""A bead's raw frames, one for each depth, or the file that holds them."""


def point_spread(
    field: LightField,
    depths: ArrayLike,
    *,
    channel: int = 0,
    psf: BeadFrames | None = None,
    flip_z: bool = False,
    groups: ViewGroups | None = None,
) -> PointSpread:
    """The point-spread function at ascending depths in µm, from a light field's optics or from a bead at those depths.

    By default the views are grouped as finely as the optics tell them apart.
    """
    optical_depths = np.asarray(depths, float) * (-1 if flip_z else 1)
    if psf is None:
        return PointSpread.of(optical_model(field, channel, groups), optical_depths)
    return PointSpread.of(bead_model(field, psf, np.sort(optical_depths), groups), optical_depths)


def optical_model(field: LightField, channel: int, groups: ViewGroups | None = None) -> Model:
    """The model that follows from a light field's optics."""
    optics = field.optics
    if optics is None or field.sine_step is None:
        raise LapepiError(
            f"A volume needs the optics of {field.name}: give pitch, focal_length, magnification, na, medium_index and "
            "wavelength (for a Fourier microscope also fourier_focal_length and sensor_pitch), or a bead stack as psf."
        )
    if isinstance(optics, CameraOptics):
        groups = groups or view_groups(field)
        return CameraModel(groups=groups, pixel=optics.pixel_size, voxels=1, slopes=groups.offsets * field.sine_step)
    nanometres = optics.wavelength_of(channel)
    if nanometres is None:
        raise LapepiError(
            f"A volume needs the wavelength of {field.name} in nm, such as 520 for GFP: "
            "add it to the optics, or open the file with wavelength=520 (--wavelength 520)."
        )
    if isinstance(optics, FourierOptics):
        return FourierModel.of(optics, nanometres / 1000, groups or view_groups(field), field.sine_step)
    return LensletModel.of(field, optics, nanometres / 1000, groups)


def bead_model(
    field: LightField, psf: BeadFrames, depths: NDArray | None, groups: ViewGroups | None = None
) -> BeadModel:
    """The model that a bead's frames give. Without their depths, those follow from its parallax."""
    groups = groups or view_groups(field)
    frames = views_like(field, psf)
    pixel = field.pixel_size or 1.0
    rays = groups.offsets
    if field.optics and field.sine_step:
        sines = groups.offsets * field.sine_step
        largest_sine = field.optics.largest_sine
        rays = (slopes_of(sines, largest_sine) if largest_sine else sines) / pixel
    bead = Bead.found(groups.merged(frames), rays)
    if isinstance(field.calibration, FourierCalibration) and field.calibration.white:
        # The white frame has made the field's lenses equally bright, but not the bead's.
        totals = bead.light.sum((0, 2, 3), keepdims=True)
        bead = replace(bead, light=bead.light / np.maximum(totals, np.finfo(np.float32).tiny))
    if depths is None:  # a stage moves in equal steps
        numbers = np.arange(len(frames))
        depths = np.polyval(np.polyfit(numbers, bead.depths, 1), numbers)
    if under_lenslets(field) and field.geometry.scan == 1:
        return PooledBeadModel.of(bead, depths, groups, pixel, MOST_VOXELS)
    return BeadModel.of(bead, depths, groups, pixel, 1)
