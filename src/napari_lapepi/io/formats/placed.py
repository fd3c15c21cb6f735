"""A stack from pictures that each say where they belong, as acquisition software stores them."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import DTypeLike, NDArray

from ...core.errors import LapepiError
from ..problems import stopped_early
from ..stack import Stack
from .axes import Index, stack_along

Picture = TypeVar("Picture")
Place = Mapping[str, Any]
"""A number or a name along each axis. T is time and C the channels; all other axes count as pages."""


def values_along(places: Sequence[Place], axis: str) -> list[Any]:
    """The numbers along an axis in ascending order, or the names in the order of recording."""
    values = list(dict.fromkeys(place.get(axis, 0) for place in places))
    return values if any(isinstance(value, str) for value in values) else sorted(values)


def stack_of_placed(
    path: Path,
    placed: Sequence[tuple[Place, Picture]],
    read: Callable[[Picture], NDArray],
    plane_shape: tuple[int, ...],
    dtype: DTypeLike,
    planned_frames: int = 0,
) -> Stack:
    """Every whole time point. An unfinished last one is left out with a note, and a gap before it is refused."""
    places = [place for place, _ in placed]
    axes = ["T", *sorted({axis for place in places for axis in place} - {"T"})]
    values = {axis: values_along(places, axis) for axis in axes}
    pictures = {tuple(place.get(axis, 0) for axis in axes): picture for place, picture in placed}
    if len(pictures) < len(placed):
        raise LapepiError("Several of its pictures claim the same time point, channel and slice: save it as a TIFF.")

    times = values["T"]
    whole = math.prod(len(values[axis]) for axis in axes[1:])
    counts = Counter(place[0] for place in pictures)
    left_over = counts[times[-1]] % whole if len(times) > 1 else 0
    for time in range(times[0], times[-1] if left_over else times[-1] + 1):
        if counts[time] < whole:
            raise LapepiError(
                f"Time point {time} has {counts[time]} of its {whole} pictures: put all files of the acquisition in "
                "one folder or, if a channel skips frames or slices, save each channel by itself."
            )
    if left_over:
        times.pop()

    def picture_at(index: Index) -> NDArray:
        return read(pictures[tuple(values[axis][at] for axis, at in zip(axes, index, strict=False))])

    letters = "".join(axis if axis in ("T", "C") else "Z" for axis in axes) + "YXS"[: len(plane_shape)]
    shape = (*map(len, values.values()), *plane_shape)
    notes = tuple(stopped_early(len(times), planned_frames, left_over))
    return stack_along(path, letters, shape, dtype, picture_at, timed=len(times) > 1, notes=notes)
