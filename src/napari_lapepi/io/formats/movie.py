"""Writing a movie that circles through the pupil, to show the parallax."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...compute.progress import Progress, no_progress
from ...core.errors import LapepiError
from ...core.files import PathLike, check_folder, replacing
from ...core.lightfield import LightField
from ..display import field_limits, to_rgb8
from ..targets import check_not_source

_FRAMES = 48
_FPS = 20
_SMALLEST_SIDE = 320
"""Smaller views are enlarged, for players would blur them."""
_RADIUS = 0.9
"""Of the circle, as a share of the pupil's: the outermost views are dim."""


def write_movie(field: LightField, path: PathLike, *, progress: Progress | None = None) -> Path:
    """Save the first time point and channel as a looping movie, scaled to 8 bits for viewing.

    Parameters
    ----------
    field
        Views in any layout. The denser they are, the smoother the movie.
    path
        NAME.gif or NAME.mp4.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    Path
        Of the finished file.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import napari_lapepi as lapepi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lapepi.write_movie(lapepi.LightField(np.ones((3, 3, 8, 8))), f"{folder}/parallax.gif").name
    'parallax.gif'
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".gif", ".mp4"):
        raise LapepiError(f"Cannot save a movie as {path.name}: end the name in .gif or .mp4.")
    check_folder(path)
    check_not_source(path, field.sources)
    field = field.at(T=0, C=0)
    limits = field_limits(field)
    zoom = math.ceil(_SMALLEST_SIDE / max(field.view_shape[:2]))
    frames = []
    for v, u in _round_the_pupil(field):
        picture = to_rgb8(np.asarray(field.data[v, u]), limits)
        frames.append(picture.repeat(zoom, 0).repeat(zoom, 1))
        (progress or no_progress)(len(frames), _FRAMES)
    with replacing(path) as draft:
        if suffix == ".gif":
            first, *rest = map(Image.fromarray, frames)
            first.save(draft, save_all=True, append_images=rest, duration=1000 // _FPS, loop=0)
        else:
            _save_mp4(frames, draft)
    return path


def _round_the_pupil(field: LightField) -> NDArray:
    """(frames, 2): the row and column of the lit view that is nearest to each point of a circle."""
    positions = field.offsets[field.lit]
    turns = np.linspace(0, 2 * np.pi, _FRAMES, endpoint=False)
    radii = _RADIUS * np.ptp(positions, axis=0) / 2
    circle = positions.mean(0) + radii * np.stack([np.sin(turns), np.cos(turns)], 1)
    distances = np.linalg.norm(circle[:, None] - positions, axis=-1)
    return np.argwhere(field.lit)[distances.argmin(1)]


def _save_mp4(frames: list[NDArray], path: Path) -> None:
    import imageio.v2 as imageio  # slow to import

    height, width, _ = frames[0].shape
    padding = [(0, height % 2), (0, width % 2), (0, 0)]  # H.264 needs even sides
    even = [np.pad(frame, padding, "edge") for frame in frames]
    imageio.mimwrite(path, even, fps=_FPS, macro_block_size=2, quality=8)
