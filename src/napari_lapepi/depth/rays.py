"""How far each view shifts a point, for one pixel of disparity."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.errors import LapepiError
from ..core.lightfield import LightField


@dataclass(frozen=True)
class Rays:
    views: NDArray[np.intp]
    """(K, 2): the (v, u) of the lit views that are used."""
    shifts: NDArray[np.float64]
    """(K, 2): a point at disparity d lies at (y, x) - d × shift."""
    micrometres: float | None
    """Depth for one pixel of disparity, where the optics are known."""


def rays_of(field: LightField, v_ratio: float = 1.0, crossed: bool = False, aperture: float = 1.0) -> Rays:
    """The rays within a share of the pupil's radius.

    `v_ratio` is the disparity along V over that along U; `crossed` says that U moves points along Y.
    """
    if not 0 < aperture <= 1:
        raise LapepiError(f"aperture={aperture} is not valid: give a share of the pupil's radius, above 0 and up to 1.")
    views = np.argwhere(field.lit)
    shifts = (views - field.geometry.centre_index(field.grid)) * [v_ratio, 1]
    radii = np.linalg.norm(shifts, axis=1)
    usable, micrometres = np.ones(len(views), bool), None
    if (sine_step := field.sine_step) and field.optics and field.pixel_size:
        # Views are evenly spaced in the sine of their angle, and a point shifts with its tangent.
        sines = radii * sine_step
        usable = sines <= (field.optics.largest_sine or 1)
        shifts = shifts / np.sqrt(1 - np.where(usable, sines, 0) ** 2)[:, None]
        micrometres = field.pixel_size / sine_step
    if usable.sum() < 2:
        raise LapepiError(
            f"{field.name} has fewer than two lit views within its pupil: check the views and the optics."
        )
    usable &= radii <= max(aperture * radii[usable].max(), radii.min()) + 1e-9
    return Rays(views[usable], shifts[usable, :: -1 if crossed else 1], micrometres)
