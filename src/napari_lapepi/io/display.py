"""Turning views into pictures for people."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ..core.lightfield import LightField

_MOST_SAMPLES = 2_000_000
_MARGIN = 6
_CAPTION = 20


def contrast_limits(pixels: NDArray) -> tuple[float, float]:
    """A display range that ignores hot pixels and the unused part of a 16-bit range, but not a few small beads."""
    values = np.ravel(pixels)
    values = values[:: 1 + values.size // _MOST_SAMPLES]
    values = values[np.isfinite(values)]
    if not values.size:
        return 0.0, 1.0
    # The top is the 99.9th percentile, unless the ten brightest pixels lie far above it.
    low, high, rare = np.percentile(values, [0.1, 99.9, max(100 - 1000 / values.size, 99.9)])
    high = max(high, low + (rare - low) / 2)
    return float(low), float(high if high > low else low + max(abs(low), 1))


def field_limits(field: LightField) -> tuple[float, float]:
    """Contrast limits from the measured, lit view nearest to the centre, which a lazy result has at hand."""
    views = np.argwhere(field.lit & field.measured)
    view = views[np.abs(views - field.central_view).sum(1).argmin()] if len(views) else field.central_view
    return contrast_limits(np.asarray(field.data[(0,) * len(field.leading) + tuple(view)]))


def to_rgb8(picture: NDArray, limits: tuple[float, float]) -> NDArray[np.uint8]:
    """(Y, X, 3) from a grey or colour picture."""
    unit = np.nan_to_num((np.atleast_3d(picture)[..., :3].astype(np.float32) - limits[0]) / (limits[1] - limits[0]))
    return np.broadcast_to(np.rint(255 * unit.clip(0, 1)), (*unit.shape[:2], 3)).astype(np.uint8)


def contact_sheet(rows: Sequence[Sequence[tuple[str, NDArray[np.uint8]]]]) -> Image.Image:
    """Rows of captioned pictures of one size, enlarged if they are small."""
    height, width = rows[0][0][1].shape[:2]
    zoom = -(-256 // width)
    cell = (width * zoom + _MARGIN, height * zoom + _CAPTION + _MARGIN)
    sheet = Image.new("RGB", (cell[0] * max(map(len, rows)) + _MARGIN, cell[1] * len(rows) + _MARGIN), "#262930")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(14)
    for row, pictures in enumerate(rows):
        for column, (caption, picture) in enumerate(pictures):
            x = column * cell[0] + _MARGIN
            y = row * cell[1] + _MARGIN
            draw.text((x, y), caption, "white", font)
            sheet.paste(Image.fromarray(picture.repeat(zoom, 0).repeat(zoom, 1)), (x, y + _CAPTION))
    return sheet


def epipolar_window(cursor: int, length: int, pixels: int = 96) -> slice:
    """The part of a row around the cursor that an epipolar image shows."""
    start = max(min(cursor - pixels // 2, length - pixels), 0)
    return slice(start, start + pixels)
