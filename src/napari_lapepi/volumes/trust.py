"""Telling the user what was chosen, and how far to trust a volume."""

import numpy as np

from ..core.lattice import Lattice
from ..core.lightfield import LightField
from ..core.optics import Optics
from ..core.volume import Volume
from .channel import Channel
from .groups import views_per_lenslet

_POOR_MISFIT = 0.2
_POOR_RESIDUAL = 0.5
"""With the right optics and depths, real frames leave a quarter of either, and a lone, tiny point up to most."""
_POOR_HEXAGONAL_RESIDUAL = 0.7
"""Square pixels fall now on a hexagonal lenslet and now between three, which no volume follows for a tiny point."""
_PUPIL_RANGE = (0.8, 1.15)
"""Real pupils are often a tenth smaller than stated, and never much larger."""
_PITCH_TOLERANCE = 0.05
"""A real relay lens magnifies within a few per cent of what is stated."""


def notes_on(volume: Volume, field: LightField, channels: list[Channel]) -> tuple[str, ...]:
    """The sentences of a finished volume's `notes`."""
    notes = []
    for channel, name in zip(channels, _channel_prefixes(field), strict=True):
        exposure = channel.exposure
        meaning = "optical density of an absorbing specimen" if exposure.absorbing else "fluorescence"
        notes.append(
            f"{name}{channel.passes} passes, as {meaning}, with a black level of {exposure.black_level:.4g} counts."
        )
    if volume.pixel_size:
        notes.append(
            f"The optics resolve {_range(volume.lateral_resolution)} µm sideways and "
            f"{_range(volume.axial_resolution)} {volume.unit} in depth; voxels are {volume.pixel_size:.3g} µm wide."
        )
    residual = volume.residual or 0
    misfit = volume.misfit or 0
    notes.append(
        f"The residual between the frame and the volume's projection is {residual:.0%}, "
        f"and {misfit:.0%} without the noise."
    )
    lattice = getattr(field.calibration, "lattice", None)
    poor_residual = _POOR_HEXAGONAL_RESIDUAL if lattice and lattice.hexagonal else _POOR_RESIDUAL
    if misfit > _POOR_MISFIT or residual > poor_residual:
        notes.append(
            "Do not trust this volume: the optics do not fit the frame, or the specimen lies outside the depths, "
            "or noise hides it. Check the optics, the lenslet grid and the range of depths. If those are right, "
            "aberrations may be the cause: give a bead stack as psf."
        )
    return (*notes, *_pupil_notes(field), *_pitch_notes(field, lattice))


def _channel_prefixes(field: LightField) -> list[str]:
    if field.length("C") == 1:
        return [""]
    names = field.channel_names or [f"Channel {channel}" for channel in range(field.length("C"))]
    return [f"{name}: " for name in names]


def _range(values: tuple[float, ...]) -> str:
    low, high = (np.format_float_positional(end, 2, fractional=False, trim="-") for end in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def _pupil_notes(field: LightField) -> list[str]:
    measured = field.geometry.pupil_radius
    if not (measured and isinstance(field.optics, Optics)):
        return []
    stated = field.optics.pupil_fill * views_per_lenslet(field) / 2
    if _PUPIL_RANGE[0] <= measured / stated <= _PUPIL_RANGE[1]:
        return []
    return [
        f"Do not trust this volume's scale: the pupil's radius is {measured:.1f} views, but the optics give "
        f"{stated:.1f}. Unless an iris is closed, one of na, magnification, focal_length and pitch is wrong."
    ]


def _pitch_notes(field: LightField, lattice: Lattice | None) -> list[str]:
    if not (lattice and isinstance(field.optics, Optics) and field.optics.sensor_pitch):
        return []
    stated = field.optics.pitch / field.optics.sensor_pitch
    rectified = lattice.pitch.is_integer()  # its pixels are no longer the camera's
    if rectified or abs(lattice.pitch / stated - 1) <= _PITCH_TOLERANCE:
        return []
    return [
        f"Do not trust this volume's scale: the lenslets are {lattice.pitch:.1f} pixels apart, but the optics give "
        f"{stated:.1f}. Either pitch is wrong, or sensor_pitch leaves out the relay lens or the binning."
    ]
