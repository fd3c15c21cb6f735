"""How far each view shifts a point, for one pixel of disparity."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.errors import LapepiError
from ..core.lightfield import LightField

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Rays:
    """The lit views that are used, the nearest to the optical axis first."""

    views: NDArray[np.intp]
    """(K, 2): their rows and columns."""
    shifts: NDArray[np.float64]
    """(K, 2): a point at disparity d lies at (y, x) - d × shift."""
    micrometres: float | None
    """Depth for one pixel of disparity, where the optics are known."""

    def some(self, which: NDArray | slice) -> "Rays":
        """Only these of the views."""
        return Rays(self.views[which], self.shifts[which], self.micrometres)


def rays_of(field: LightField, aperture: float = 1.0) -> Rays:
    """The rays within a share of the pupil's radius, in any layout of the views."""
    views = np.argwhere(field.lit)
    shifts = field.offsets[field.lit]
    radii = np.linalg.norm(shifts, axis=1)
    usable = np.ones(len(views), bool)
    micrometres = None
    if field.optics and field.sine_step and field.pixel_size:
        micrometres = field.pixel_size / field.sine_step
        if field.optics.largest_sine:
            # Behind an objective, views are evenly spaced in the sine of their angle. A point shifts with its tangent.
            sines = radii * field.sine_step
            usable = sines <= field.optics.largest_sine + _ROUNDING
            cosines = np.sqrt(1 - np.where(usable, sines, 0) ** 2)
            shifts = shifts / cosines[:, None]
    if usable.sum() < 2:
        raise LapepiError(
            f"{field.name} has fewer than two lit views within its pupil: check the views and the optics."
        )
    usable &= radii <= max(aperture * radii[usable].max(), radii.min()) + _ROUNDING
    order = np.argsort(radii, kind="stable")
    return Rays(views, shifts, micrometres).some(order[usable[order]])
