"""What a channel's counts mean: where darkness lies, and whether the specimen shines or absorbs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..core.arrays import Mask
from ..core.errors import LapepiError
from ..core.geometry import SQUARE
from ..core.lightfield import LightField
from ..io.cutting import coverage
from .groups import ViewGroups

Contrast = Literal["auto", "fluorescence", "absorption"]

_DARKEST = 5
"""Where opening found no black level, it is this percentile of the views, once their noise is smoothed away."""
_CLEAR_FIELD = 0.15
"""A bright field's upper half of pixels lies within this share of its level."""
_SHADOWS = -1.0
"""The skewness of a view's detail is below this if its structures are darker than their ground."""
_HOT = 2.0
"""Only a hot pixel is this many times brighter than the peak of a typical view."""
_BLOCKS = 6
"""Across the field, in which the views' brightness is compared."""
_UNEVEN = 0.07
"""By about this share, a real pupil's views differ from others at the same distance from its centre."""
_DETAIL = 15
"""Pixels. Slower changes of brightness are the lamp's or the lens's, and not the specimen's."""


@dataclass(frozen=True)
class Exposure:
    """What one frame showed about all frames of a channel, in K groups of views."""

    black_level: float
    """The counts of one view's pixel without light."""
    absorbing: bool
    """Whether the specimen is dark on a bright field."""
    covered: Mask
    """(K, Y, X): the pixels that are evidence."""
    brightness: NDArray[np.floating]
    """(K,): the light in an average pixel of each group, or in a clear one if the specimen absorbs."""
    trust: NDArray[np.floating]
    """(K,): from 0 to 1, how far that tells of the instrument, and not of the specimen."""
    flat_gain: NDArray | None
    """(V, U, Y, X): what a white frame has multiplied the camera's counts by, if anything."""


def exposure_of(
    field: LightField, frame: NDArray, groups: ViewGroups, black_level: float | None, contrast: Contrast
) -> Exposure:
    """Measure what is not stated or known, on a grey (V, U, Y, X) frame of a light field with one channel."""
    if black_level is None and field.black_level:
        black_level = field.black_level[0]
    valid = coverage(field)
    sizes = groups.counts[:, None, None]
    views = groups.merged(frame) / sizes
    covered = np.ones(views.shape, bool) if valid is None else groups.merged(valid) == sizes
    if covered.any((1, 2)).sum() < 2:
        raise LapepiError("Fewer than two lenses or cameras see this part of the field: crop nearer to its middle.")
    absorbing = contrast == "absorption"
    if contrast == "auto":
        central = np.where(covered.any((1, 2)), np.linalg.norm(groups.offsets, axis=1), np.inf).argmin()
        absorbing = _is_bright_field(views[central], covered[central], black_level or 0)
    if black_level is None:
        smooth = ndimage.uniform_filter(views, 5, axes=(1, 2))
        black_level = 0.0 if absorbing else float(np.percentile(smooth[covered], _DARKEST))
    light = (views - black_level) * covered
    light = np.minimum(light, _HOT * np.median(light.max((1, 2)))) * sizes
    if absorbing:
        brightness = np.array([_clear_level(view[mask]) for view, mask in zip(light, covered, strict=True)])
    else:
        brightness = light.sum((1, 2)) / np.maximum(covered.sum((1, 2)), 1)
    return Exposure(black_level, absorbing, covered, brightness, _trust(light), _flat_gain(field))


def _flat_gain(field: LightField) -> NDArray | None:
    """What a white frame has multiplied a lenslet microscope's grey views by, if they still have their first order."""
    flat_field = getattr(field.calibration, "flat_field", None)
    as_read = field.geometry.basis == SQUARE and field.measured.all()
    if flat_field is None or flat_field.gains[0].ndim > 4 or not as_read:
        return None
    views = [field.axis(letter).values.astype(int) for letter in "VU"]
    pixels = [round(first) + np.arange(count) for first, count in zip(field.corner, field.view_shape[:2], strict=True)]
    lenslets = [along // field.geometry.scan for along in pixels]
    return flat_field.gains[0][np.ix_(*views, *lenslets)]


def _clear_level(pixels: NDArray) -> float:
    """The brightness of a bright field where nothing absorbs, even if that is a small part of it."""
    if not pixels.size:
        return 0.0
    bright = np.percentile(pixels, 95)
    return float(np.median(pixels[pixels >= bright - _CLEAR_FIELD * abs(bright)]))


def _trust(light: NDArray) -> NDArray[np.floating]:
    """For (K, Y, X) views: whether many blocks of the field hold light, and all give a view the same share of it."""
    blocks = light.astype(np.float64)
    for axis in (1, 2):
        starts = np.unique(np.linspace(0, light.shape[axis], _BLOCKS, endpoint=False).astype(int))
        blocks = np.add.reduceat(blocks, starts, axis)
    blocks = np.maximum(blocks.reshape(len(light), -1), 0)
    if not blocks.any(1).all():
        return np.zeros(len(light))
    expected = blocks.sum(0) / blocks.sum()
    variance = np.square(blocks / blocks.sum(1, keepdims=True) - expected).sum(1)
    return (1 - np.square(expected).sum()) * _UNEVEN**2 / (_UNEVEN**2 + variance)


def _is_bright_field(view: NDArray, covered: NDArray, black_level: float) -> bool:
    """Whether a (Y, X) view shows shadows on an even ground."""
    ground, bright = np.percentile(view[covered], [50, 95])
    if not bright - ground < _CLEAR_FIELD * (ground - black_level):
        return False
    filled = np.where(covered, view, ground)
    detail = (filled - ndimage.uniform_filter(filled, _DETAIL))[covered].astype(np.float64)
    return bool(np.mean(detail**3) < _SHADOWS * np.mean(detail**2) ** 1.5)
