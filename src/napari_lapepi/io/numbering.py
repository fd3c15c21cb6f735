"""Reading the order of views and frames from their file names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.errors import LapepiError

# A whole number, negative where the minus cannot be a separator, or a letter that stands alone.
_COUNTER = re.compile(r"(?:(?<![^_ ])-)?\d+|(?<![^\W\d_])[a-z](?![^\W\d_])")
_NOT_A_VIEW = re.compile(r"depth|disp(?!l)|mask|preview|thumb|overview|montage")
_GANTRY = re.compile(r"(out_\d+_\d+)_-?\d+\.\d+_-?\d+\.\d+_?")
_CHANNEL = re.compile(r"(?:channel|(?<![a-z])ch?)[_ ]?(\d+)")


class Numbering(NamedTuple):
    files: dict[int, Path]
    """By their place in the run, or row by row in the grid. A gap in the numbers leaves a place empty."""
    grid: tuple[int, int] | None


def one_series(paths: Sequence[Path]) -> list[Path]:
    """The largest set of files whose names differ only in their numbers; the rest are strays."""
    groups = defaultdict(list)
    for path in paths:
        suffix = path.suffix.lower().replace("jpeg", "jpg").replace("tiff", "tif") if path.is_file() else ""
        groups[re.sub(r"[\s_-]+", "", _COUNTER.sub("#", _stem(path))), suffix].append(path)
    wanted = [files for (pattern, _), files in groups.items() if not _NOT_A_VIEW.search(pattern)]
    if max(map(len, wanted), default=0) < 2 <= max(map(len, groups.values())):
        wanted = list(groups.values())
    first, *others = sorted(wanted or groups.values(), key=len, reverse=True)
    if others and len(others[0]) > len(first) / 2:
        raise LapepiError(
            f"It holds several sets of pictures, such as {first[0].name} and {others[0][0].name}: "
            "open one file, or give each set its own folder."
        )
    return first


def number(paths: Sequence[Path]) -> Numbering:
    """Order one series of files by the row and column in their names, or else by one running number."""
    if len(paths) == 1:
        return Numbering({0: paths[0]}, None)
    counters = np.array([[_value(part) for part in _COUNTER.findall(_stem(path))] for path in paths], float)
    varying = [column for column in counters.T if np.ptp(column)]
    running = [column for column in varying if len(set(column)) == len(paths)]
    partial = [column for column in varying if len(set(column)) < len(paths)]
    for rows, columns in combinations(partial, 2):
        if len(set(zip(rows, columns, strict=True))) == len(paths) >= 0.6 * len(set(rows)) * len(set(columns)):
            v, u = _places(rows), _places(columns)
            grid = int(v.max()) + 1, int(u.max()) + 1
            return Numbering(dict(zip((v * grid[1] + u).tolist(), paths, strict=True)), grid)
    if not running:
        raise LapepiError(
            f"The numbers in names such as {paths[0].name} and {paths[-1].name} repeat, or count more than rows and "
            "columns: remove copies, and give each time point its own folder."
        )
    places = _places(running[0])
    is_gantry_row = bool(_GANTRY.fullmatch(paths[0].stem.lower())) and np.ptp(counters[:, 0]) == 0
    return Numbering(
        dict(zip(places.tolist(), paths, strict=True)), (1, int(places.max()) + 1) if is_gantry_row else None
    )


def by_channel(paths: Sequence[Path]) -> list[list[Path]]:
    """Frames with names like Micro-Manager's img_channel001_time000000004.tif, split into their channels."""
    channels = defaultdict(list)
    for path in paths:
        match = _CHANNEL.search(path.stem.lower())
        channels[int(match[1]) if match else 0].append(path)
    return [channels[index] for index in sorted(channels)]


def _stem(path: Path) -> str:
    stem = (path.stem if path.is_file() else path.name).casefold()
    return match[1] if (match := _GANTRY.fullmatch(stem)) else stem  # the rest is the camera's position


def _value(counter: str) -> int:
    return ord(counter) if counter.isalpha() else int(counter)


def _places(numbers: NDArray) -> NDArray[np.intp]:
    """Count from 0 in the numbers' own step. Numbers with no common step, such as times, are only ranked."""
    values, ranks = np.unique(numbers, return_inverse=True)
    places = (values - values[0]) / np.diff(values).min()
    return ranks if (places % 1).any() or places[-1] >= 3 * len(values) else places.astype(np.intp)[ranks]
