"""Choosing a volume's planes and voxels."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.lightfield import LightField
from ..depth.rays import rays_of
from ..depth.span import specimen_span
from .planes import PlaneSettings
from .spread import BeadFrames, Model, bead_model, optical_model

_PLANES_IN_FOCUS = 3
"""By default so many planes lie within the depth of field, since deconvolution sharpens it about as many times."""
_MOST_PLANES = 101
"""By default. A deeper specimen is blurred at its ends, and gets planes that are further apart."""
_GUARD = 0.2
"""A guard plane lies a step beyond each end, or this share of the depth of field if that is more. It takes the light
from further out, which would pile up in the end plane, and is then dropped."""


@dataclass(frozen=True)
class Layout:
    """The planes of a volume, and each channel's model with the same voxels."""

    depths: NDArray[np.float64]
    """As the user sees them: ascending."""
    unit: str
    guarded: NDArray[np.float64]
    """The same planes as the optics count them, between two guard planes."""
    models: list[Model]


def layout_of(field: LightField, settings: PlaneSettings, psf: BeadFrames | None, device: torch.device) -> Layout:
    """What the settings ask for, and what suits the specimen and the optics where they are silent."""
    unit = "µm"
    if psf is None:
        models = [optical_model(field, channel) for channel in range(field.length("C"))]
        depths = _specimen_depths(field, settings, models, device)
    else:
        model, depths = _bead_and_depths(field, settings, psf)
        models = [model] * field.length("C")
        if not (field.optics or settings.depths or settings.start is not None):
            unit = "px"
    planes = settings.sign * depths
    spacing = np.ptp(depths) / max(len(depths) - 1, 1)
    before, after = (settings.sign * max(_GUARD * models[0].depth_of_field(end), spacing) for end in planes[[0, -1]])
    guarded = np.concatenate([[planes[0] - before], planes, [planes[-1] + after]])
    binning = min(model.spare_pixels() for model in models)
    voxels = max(model.voxels for model in models)
    return Layout(depths, unit, guarded, [replace(model, voxels=voxels).binned(binning) for model in models])


def _specimen_depths(
    field: LightField, settings: PlaneSettings, models: list[Model], device: torch.device
) -> NDArray[np.float64]:
    def span() -> tuple[float, float]:
        micrometres = rays_of(field).micrometres or 1.0
        low, high = specimen_span(field, device)
        return micrometres * low, micrometres * high

    spacing = min(model.depth_of_field(0) for model in models) / _PLANES_IN_FOCUS
    depths = settings.chosen_depths(span, spacing)
    if settings.depths or settings.planes or len(depths) <= _MOST_PLANES:
        return depths
    return np.linspace(depths[0], depths[-1], _MOST_PLANES)


def _bead_and_depths(field: LightField, settings: PlaneSettings, psf: BeadFrames) -> tuple[Model, NDArray[np.float64]]:
    """A volume has a plane for each of the bead's frames. Depths that are given are theirs."""
    if settings.depths:
        depths = np.array(settings.depths)
        return bead_model(field, psf, np.sort(settings.sign * depths)), depths
    model = bead_model(field, psf, None)
    settings = settings.updated(planes=settings.planes or len(model.depths))
    depths = settings.chosen_depths(lambda: (model.depths.min(), model.depths.max()))
    if settings.start is not None:
        model = model.of(model.bead, np.sort(settings.sign * depths), model.groups, model.pixel, model.voxels)
    return model, depths
