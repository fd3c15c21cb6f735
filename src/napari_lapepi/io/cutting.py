"""How a light field was cut from its raw pictures, for the steps that need to know."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..calibration.fourier import FourierCalibration
from ..calibration.fourier.cutting import Cutter
from ..calibration.survey import turned
from ..core.arrays import Mask
from ..core.errors import LapepiError
from ..core.files import PathLike
from ..core.lightfield import LightField
from .decoding.masks import unpack
from .formats.pictures import open_picture
from .hints import Hints
from .reading import read_array


def coverage(field: LightField) -> Mask | None:
    """(V, U, Y, X): the pixels that each view's own lens or camera really saw, or None if that is all of them.

    A Fourier microscope's other pixels hold the black level, and a warped camera's continue its edge.
    It is not known for synthesized views.
    """
    if field.packed_coverage is None or not field.measured[field.lit].all():
        return None
    masks = unpack(field.packed_coverage)
    top, left = (round(corner) for corner in field.corner)
    height, width = field.view_shape[:2]
    return _same_views(masks[None], field)[0, :, :, top : top + height, left : left + width]


def views_like(field: LightField, frames: ArrayLike | PathLike | LightField) -> NDArray[np.float32]:
    """Cut other pictures from the same instrument, such as a bead's focus series, as `field` was cut.

    `frames` are Z raw frames (Z, Y, X), Z stacks of raw views (Z, K, Y, X), a file of either, or views that are cut
    already: (Z, V, U, Y, X), or a light field with Z as its time. Returns (Z, V, U, Y, X), with the views that `field`
    has kept, but not cropped in space.
    """
    if isinstance(frames, LightField):
        return _same_views(_grey_series(frames), field)
    if isinstance(frames, str | os.PathLike):
        stack = open_picture(Path(frames))
        pictures = np.asarray(stack.array(), np.float32)
        pictures = pictures.mean(-1) if len(stack.plane_shape) == 3 else pictures
    else:
        pictures = np.asarray(frames, np.float32)
    if pictures.ndim == 5:
        return _same_views(pictures, field)

    hints = field.hints
    if not isinstance(hints, Hints):
        raise LapepiError(
            f"{field.name} was not opened from raw pictures, so others cannot be cut like it: "
            "open the raw recording, or give the views as (Z, V, U, Y, X)."
        )
    axes = "TYX" if hints.whole_frames else "TKYX"
    if pictures.ndim == len(axes) - 1:
        pictures = pictures[None]
    if pictures.ndim != len(axes):
        wanted = "raw frames as (Z, Y, X)" if hints.whole_frames else "raw views as (Z, K, Y, X)"
        raise LapepiError(f"Pictures of shape {pictures.shape} cannot be cut like {field.name}: give {wanted}.")
    lenses = field.calibration
    if isinstance(lenses, FourierCalibration) and pictures.shape[1:] == lenses.frame_shape and not lenses.bayer:
        return _same_views(_grey_series(_by_lenses(pictures, lenses, hints)), field)
    cut = read_array(pictures, axes, hints.updated(rectify=False), name="the bead's frames")
    return _same_views(_grey_series(cut), field)


def _by_lenses(frames: NDArray, lenses: FourierCalibration, hints: Hints) -> LightField:
    """Only cut, with no white frame and no survey, which would take longer than the deconvolution that this serves."""
    cutter = Cutter(lenses)
    views = np.array([cutter(frame, black=np.median(frame[::8, ::8])) for frame in frames])
    field = LightField(views, "TVUYX", geometry=lenses.layout.geometry)
    return turned(field, transpose=hints.transpose, flip_v=hints.flip_v, flip_u=hints.flip_u)


def _grey_series(field: LightField) -> NDArray[np.float32]:
    views = np.asarray(field.data, np.float32)
    views = views[..., :3].mean(-1) if field.rgb else views
    return views.reshape(-1, *views.shape[-4:])


def _same_views(views: NDArray, field: LightField) -> NDArray:
    """Of all (Z, V, U, Y, X) views that were first read, those that `field` has kept."""
    if views.shape[1:3] == field.grid:
        return views
    rows = field.axis("V").values
    columns = field.axis("U").values
    if (rows % 1).any() or (columns % 1).any() or rows.max() >= views.shape[1] or columns.max() >= views.shape[2]:
        raise LapepiError(
            f"{views.shape[1]}×{views.shape[2]} views do not hold the {field.grid[0]}×{field.grid[1]} of {field.name}: "
            "use measured views from the same instrument."
        )
    return views[:, rows.astype(int)][:, :, columns.astype(int)]
