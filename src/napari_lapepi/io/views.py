"""Light fields from separate views: the pages of a stack, or the files of a folder."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..calibration.pupil import lit_views
from ..compute.memory import fits_in_memory, size_in_words
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from .arrangement import infer_arrangement
from .hints import Hints
from .problems import NeedsHints
from .stack import Stack


def from_views(stack: Stack, hints: Hints, absent: Collection[int] = ()) -> LightField:
    """`absent` lists the pages for which a folder has no file."""
    if not hints.grid and stack.frames == stack.pages == 1 and stack.channels <= 4:
        raise NeedsHints(
            stack.path, f"It is one picture with {stack.channels} channels: if they are views, give grid=(V, U)."
        )
    stack = _with_views_as_pages(stack, hints.grid)
    if hints.grid and stack.grid not in (None, hints.grid):
        raise LapepiError(f"Its own grid is {stack.grid}, not {hints.grid}: leave it out, or transpose.")
    present = [page for page in range(stack.pages) if page not in absent]
    grid, serpentine, notes = hints.grid or stack.grid, bool(hints.serpentine), []
    if grid is None:
        found = infer_arrangement(lambda page: stack.plane(0, 0, page), present)
        if found is None:
            raise NeedsHints(
                stack.path,
                f"The parallax of its {len(present)} pictures does not show their grid: give grid=(V, U) (--grid VxU).",
            )
        grid, serpentine = found.grid, found.serpentine if hints.serpentine is None else hints.serpentine
        reason = ", judging by their parallax" * (stack.pages > 3)
        notes.append(f"Read as {grid[0]}×{grid[1]} views{' in serpentine order' * serpentine}{reason}.")
    count = grid[0] * grid[1]
    if count < stack.pages or count >= stack.pages + grid[1] or (count > stack.pages and not stack.path.is_dir()):
        raise LapepiError(
            f"It has {len(present)} views, which do not make a grid of {grid[0]}×{grid[1]}: check the grid."
        )
    pages = np.arange(count).reshape(grid)
    if serpentine:
        pages[1::2] = pages[1::2, ::-1]
    missing = ~np.isin(pages, present)
    if missing.any():
        places = ", ".join(f"({v}, {u})" for v, u in np.argwhere(missing)[:5]) + ", ..." * int(missing.sum() > 5)
        if not hints.fill_missing:
            raise LapepiError(
                f"View {places} of its {grid[0]}×{grid[1]} is missing (row and column, from 0): "
                "restore the file, or have it synthesized with fill_missing=True (--fill-missing)."
            )
        notes.append(f"View {places} is missing; reconstruction will synthesize it.")
    if not fits_in_memory(size := count * int(np.prod(stack.plane_shape)) * stack.dtype.itemsize):
        raise LapepiError(
            f"One time point's views take {size_in_words(size)}, more than the free memory: open fewer views."
        )

    def read(t: int, c: int) -> NDArray:
        views = np.zeros(pages.shape + stack.plane_shape, stack.dtype)
        for v, u in np.argwhere(~missing):
            views[v, u] = stack.plane(t, c, pages[v, u])
        return views

    first = read(0, 0)
    return stack.light_field(
        read, first, lit=lit_views(first), missing=missing, pixel_size=stack.pixel_size, notes=tuple(notes)
    )


def _with_views_as_pages(stack: Stack, grid: tuple[int, int] | None) -> Stack:
    """Programs label a plain stack's pages as slices, frames or channels, as they please."""
    plane, count = stack.plane, grid and grid[0] * grid[1]
    if stack.pages > 1:
        if count and stack.frames == 1 and not stack.path.is_dir() and stack.pages > count and stack.pages % count == 0:
            raise LapepiError(
                f"It has {stack.pages} pages, not {count}: check the grid or, if it is a time-lapse, "
                "save it as a hyperstack with the views as slices."
            )
        return stack
    if stack.frames > 1 and (count in (None, stack.frames) or stack.channels == 1):
        return replace(stack, frames=1, pages=stack.frames, frame_interval=None, plane=lambda t, c, z: plane(z, c, 0))
    return replace(stack, channels=1, pages=stack.channels, channel_names=(), plane=lambda t, c, z: plane(t, z, 0))
