"""A movie that circles through the pupil, to show the parallax."""

from pathlib import Path

import numpy as np
from PIL import Image

from ...compute.progress import Progress
from ...core.errors import LapepiError
from ...core.files import PathLike, replacing
from ...core.lightfield import LightField
from ..display import field_limits, to_rgb8

_FRAMES = 48
_FPS = 20
_SMALLEST_SIDE = 320


def write_movie(field: LightField, path: PathLike, *, progress: Progress | None = None) -> Path:
    """Save the first time point and channel as a looping .gif or an .mp4, scaled to 8 bits for viewing."""
    path, field = Path(path), field.at(T=0, C=0)
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise LapepiError(f"Cannot save a movie as {path.name}: end the name in .gif or .mp4.")
    limits, lit = field_limits(field), np.argwhere(field.lit)
    turns = np.linspace(0, 2 * np.pi, _FRAMES, endpoint=False)
    circle = lit.mean(0) + 0.45 * np.ptp(lit, axis=0) * np.stack([np.sin(turns), np.cos(turns)], 1)
    zoom = -(-_SMALLEST_SIDE // max(field.view_shape[:2]))
    frames = []
    for point in circle:
        view = np.asarray(field.data[tuple(lit[np.square(lit - point).sum(1).argmin()])])
        frames.append(to_rgb8(view, limits).repeat(zoom, 0).repeat(zoom, 1))
        if progress:
            progress(len(frames), _FRAMES)
    with replacing(path) as draft:
        if path.suffix.lower() == ".gif":
            first, *rest = map(Image.fromarray, frames)
            first.save(draft, save_all=True, append_images=rest, duration=1000 // _FPS, loop=0)
        else:
            import imageio.v2 as imageio

            even = [(0, n % 2) for n in frames[0].shape[:2]] + [(0, 0)]  # H.264 needs even sides
            imageio.mimwrite(
                draft, [np.pad(frame, even, "edge") for frame in frames], fps=_FPS, macro_block_size=2, quality=8
            )
    return path
