"""What the readers of files with named axes share: sorting those axes into a stack, and their units."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..problems import SeveralSeries, check_size, reading
from ..stack import Stack

Index = tuple[Any, ...]
"""A number for each axis of a file, but a whole slice for the axes of one picture."""

Option = TypeVar("Option")

_MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
}
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("us", "µs", "microsecond"), 1e-6),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
}


def micrometres(value: Any, unit: str | None) -> float | None:
    """A length from a header, or None if it is absent, zero or in no known unit."""
    return _positive(float(value or 0) * _MICROMETRES.get(str(unit).lower(), 0))


def seconds(value: Any, unit: str | None) -> float | None:
    """Like `micrometres`, for a duration."""
    return _positive(float(value or 0) * _SECONDS.get(str(unit).lower(), 0))


def _positive(value: float) -> float | None:
    return abs(value) if value and math.isfinite(value) else None


def names_if_complete(names: Sequence[str | None], channels: int) -> tuple[str, ...]:
    """The channels' names, if each has one."""
    given = tuple(str(name) for name in names if name)
    return given if len(given) == channels else ()


def choose(path: Path, options: Sequence[tuple[str, Option]], choice: int | None) -> Option:
    """One of a file's series or stage positions, which are given with their labels."""
    if (choice is None and len(options) > 1) or (choice or 0) >= len(options):
        raise SeveralSeries(path, [label for label, _ in options])
    return options[choice or 0][1]


def stack_along(
    path: Path,
    axes: str,
    shape: Sequence[int],
    dtype: DTypeLike,
    read: Callable[[Index], Any],
    position: int = 0,
    **details: Any,
) -> Stack:
    """The stack of an array that has a letter for each axis.

    Y, X and the colours S make a picture, T is time, C the channels, and only one stage `position` is read along P.
    All other axes count as pages, and two of them as a grid. `details` are further fields of the stack.
    """
    in_picture = [axes.index(letter) for letter in "YXS" if letter in axes]
    roles: dict[str, list[int]] = {"T": [], "C": [], "pages": []}
    for axis, letter in enumerate(axes):
        if letter not in "YXSP":
            roles[letter if letter in "TC" else "pages"].append(axis)
    frames, channels, pages = (math.prod(shape[axis] for axis in members) for members in roles.values())
    plane_shape = tuple(shape[axis] for axis in in_picture)
    check_size(plane_shape[0], plane_shape[1], frames * channels * pages)
    order = [sorted(in_picture).index(axis) for axis in in_picture]

    def plane(t: int, c: int, z: int) -> NDArray:
        index: list[Any] = [position if letter == "P" else slice(None) for letter in axes]
        for number, members in zip((t, c, z), roles.values(), strict=True):
            for axis in reversed(members):
                number, index[axis] = divmod(int(number), shape[axis])
        with reading(path):
            return np.asarray(read(tuple(index))).transpose(order)

    page_shape = [shape[axis] for axis in roles["pages"] if shape[axis] > 1]
    grid = (page_shape[0], page_shape[1]) if len(page_shape) == 2 else None
    details.setdefault("sources", (path,))
    return Stack(path, plane, plane_shape, np.dtype(dtype), frames, channels, pages, grid, **details)
