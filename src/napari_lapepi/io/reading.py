"""`read` and `load`: from a path to a light field, or to whatever an export holds."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import LapepiError
from ..core.files import PathLike
from ..core.lightfield import LightField
from ..core.result import Result
from .calibrations import read_optics
from .exports import restore
from .frames import from_frames
from .hints import Hints
from .problems import NeedsHints, reading
from .sources import Source, holds_frames, open_files, open_source
from .views import from_views


def read(path: PathLike | Sequence[PathLike], **hints: Any) -> LightField:
    """Open a light field. A time-lapse is read lazily, a time point at a time.

    Parameters
    ----------
    path
        An image file, a folder, or some files of one folder. docs/files.md lists what opens.
    **hints
        The fields of `Hints`, such as ``grid=(5, 5)``, ``lenslet_pitch=15``, ``white=`` and ``dark=``.
    """
    item = load(path, **hints)
    if not isinstance(item, LightField):
        raise LapepiError(f"{path} holds a {type(item).__name__}, not a light field: open it with load().")
    return item


def load(path: PathLike | Sequence[PathLike], **hints: Any) -> Result:
    """Like `read`, but also for exported focal stacks and depth maps."""
    return interpret(locate(path, Hints(**hints)))


def locate(path: PathLike | Sequence[PathLike], hints: Hints) -> Source:
    paths = sorted(map(Path, path)) if isinstance(path, list | tuple) else [Path(path)]  # type: ignore[arg-type]
    if not paths:
        raise LapepiError("No file was given: name a file or a folder.")
    with reading(paths[0] if len(paths) == 1 else paths[0].parent):
        return open_source(paths[0], hints) if len(paths) == 1 else open_files(paths, hints)


def interpret(source: Source) -> Result:
    stack, hints, absent = source
    with reading(stack.path):
        if stack.description and (hints.grid is None or stack.description.get("grid") == list(hints.grid)):
            item = restore(stack)
            if not isinstance(item, LightField):
                return item
            field = item
            if hints.serpentine:
                raise LapepiError("It is an export, whose views are in order: leave serpentine out.")
        elif holds_frames(stack, hints):
            field = from_frames(stack, hints)
        else:
            field = from_views(stack, hints, absent)
        if max(field.grid) < 2 and not stack.description:
            raise NeedsHints(stack.path, "It holds a single view: a light field needs at least two.")
        if isinstance(field.data, np.ndarray):
            for index in field.indices():
                field.frame(index)
    if hints.optics:
        field = replace(field, optics=read_optics(hints.optics), pixel_size=None)
    return _oriented(replace(field, pixel_size=hints.pixel_size or field.pixel_size), hints)


def _oriented(field: LightField, hints: Hints) -> LightField:
    if not (hints.transpose or hints.flip_v or hints.flip_u):
        return field
    order = slice(None, None, -1 if hints.transpose else 1)
    flips = [hints.flip_v, hints.flip_u]

    def turn(array: Any, first: int) -> Any:
        array = array.swapaxes(first, first + 1) if hints.transpose else array
        return array[(slice(None),) * first + tuple(slice(None, None, -1 if flip else 1) for flip in flips)]

    old = field.geometry
    geometry = old.updated(origin=old.origin[order], step=old.step[order], centre=old.centre and old.centre[order])
    if geometry.centre:
        mirrored = 2 * np.array(geometry.origin) + (np.array(field.grid[order]) - 1) * geometry.step - geometry.centre
        geometry = geometry.updated(centre=tuple(np.where(flips, mirrored, geometry.centre)))
    masks = {name: turn(getattr(field, name), 0) for name in ("measured", "lit", "missing")}
    return replace(field, data=turn(field.data, len(field.leading)), geometry=geometry, **masks)
