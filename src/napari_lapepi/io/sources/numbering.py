"""Reading the order of views and frames from their file names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.errors import LapepiError

CHANNEL = re.compile(r"(?:channel|(?<![a-z])ch)[_ -]?(\d+)")
FRAME_CHANNEL = re.compile(r"(?:channel|(?<![a-z])ch?)[_ -]?(\d+)")
"""In the names of whole frames, a lone c cannot mean a column."""
TIME = re.compile(r"(?:time(?:point)?|frame|(?<![a-z])tp?)[_ -]?(\d+)")
CAMERA = re.compile(r"(?:cam(?:era)?|view)[_ -]?(\d+|[a-z]$)")

# A whole number, negative where the minus cannot be a separator, or a letter that stands alone.
_COUNTER = re.compile(r"(?:(?<![^_ ])-)?\d+|(?<![^\W\d_])[a-z](?![^\W\d_])")
_NOT_A_VIEW = re.compile(r"depth|disp(?!l)|mask|preview|thumb|overview|montage|white|flat|dark|calib")
_GANTRY = re.compile(r"(out_\d+_\d+)_-?\d+\.\d+_-?\d+\.\d+_?")
_LATER_PART = re.compile(r"[_@ -]x?\d+")
_SAME_SUFFIXES = {".jpeg": ".jpg", ".tiff": ".tif"}

_SHORTEST_SET = 3
"""From this many files on, a further series in the same format is a second recording, and no strays."""
_LEAST_FILL = 0.6
"""Two numbers are a row and a column if the files fill at least this share of the grid that they span."""
_SPARSEST_RUN = 3
"""Numbers that span this many times their count are serial numbers, and leave no places empty."""
_SKIPPED = 1.5
"""A step of this many usual ones between time points is no jitter of a clock: one is missing."""


class Numbering(NamedTuple):
    files: dict[int, Path]
    """By their place in the run, or row by row in the grid. A gap in the numbers leaves a place empty."""
    grid: tuple[int, int] | None

    @property
    def places(self) -> int:
        return self.grid[0] * self.grid[1] if self.grid else max(self.files) + 1


def one_series(paths: Sequence[Path]) -> list[Path]:
    """The largest set of files whose names differ only in their numbers; the rest are strays."""
    groups = defaultdict(list)
    for path in paths:
        pattern = re.sub(r"[\s_-]+", "", _COUNTER.sub("#", _stem(path)))
        suffix = path.suffix.lower() if path.is_file() else ""
        groups[pattern, _SAME_SUFFIXES.get(suffix, suffix)].append(path)
    wanted = [files for (pattern, _), files in groups.items() if not _NOT_A_VIEW.search(pattern)]
    if max(map(len, wanted), default=0) < 2 <= max(map(len, groups.values())):
        wanted = list(groups.values())
    first, *others = sorted(wanted or groups.values(), key=len, reverse=True)
    for other in others:
        is_recording = len(other) >= _SHORTEST_SET and other[0].suffix.lower() == first[0].suffix.lower()
        if is_recording or len(other) > len(first) / 2:
            raise LapepiError(
                f"It holds several sets of pictures, such as {first[0].name} and {other[0].name}: "
                "open one file, or give each set its own folder."
            )
    return first


def number(paths: Sequence[Path]) -> Numbering:
    """Order one series of views by the row and column in their names, or else by one running number."""
    if len(paths) == 1:
        return Numbering({0: paths[0]}, None)
    counters = _counters(paths)
    repeating = [column for column in counters.T if 1 < len(set(column)) < len(paths)]
    for rows, columns in combinations(repeating, 2):
        is_unique = len(set(zip(rows, columns, strict=True))) == len(paths)
        if is_unique and len(paths) >= _LEAST_FILL * len(set(rows)) * len(set(columns)):
            v = _places(rows)
            u = _places(columns)
            grid = (int(v.max()) + 1, int(u.max()) + 1)
            return Numbering(dict(zip((v * grid[1] + u).tolist(), paths, strict=True)), grid)
    places = _places(_running(paths, counters))
    files = dict(zip(places.tolist(), paths, strict=True))
    is_gantry_row = _GANTRY.fullmatch(paths[0].stem.lower()) and np.ptp(counters[:, 0]) == 0
    return Numbering(files, (1, max(files) + 1) if is_gantry_row else None)


def in_time_order(paths: Sequence[Path]) -> dict[float, Path]:
    """One series of time points by their running number or time stamp, ascending. A gap is refused."""
    if len(paths) == 1:
        counters = _counters(paths)[0]
        return {counters[-1] if len(counters) else 0: paths[0]}
    ordered = dict(sorted(zip(_running(paths, _counters(paths)).tolist(), paths, strict=True)))
    _check_no_gap(ordered)
    return ordered


def split_by_time(paths: Sequence[Path]) -> list[list[Path]]:
    """The views of each time point, from names such as cam3_t012.png. A gap is refused."""
    moments = split_by(TIME, paths)
    views = split_by(CHANNEL, moments[0])[0]
    if len(moments) == 1 or not (counts(CAMERA, views) or number(views).grid):
        return [list(paths)]  # in frame_3_4.png or s3_t4.png, the word names a row or a column
    _check_no_gap({_value_of(TIME, files[0]): files[0] for files in moments})
    return moments


def split_by(counter: re.Pattern[str], paths: Sequence[Path]) -> list[list[Path]]:
    """The files for each value of a named counter, such as the channel in img_channel001_time0004.tif."""
    groups = defaultdict(list)
    for path in paths:
        groups[_value_of(counter, path)].append(path)
    if len(groups) == len(paths):  # it is their only number, whatever it is called
        return [list(paths)]
    return [groups[value] for value in sorted(groups)]


def counts(counter: re.Pattern[str], paths: Sequence[Path]) -> bool:
    """Whether a named counter, such as the camera in cam3.mp4, tells most of these names apart."""
    matches = [counter.search(_stem(path)) for path in paths]
    values = {match[1] for match in matches if match}
    return len(values) > max(len(paths) / 2, 1)


def later_parts(first: Path, paths: Sequence[Path]) -> list[Path]:
    """The files that are named as programs name the rest of a large one: run_1.tif or run_X2.tif, after run.tif."""
    stem = _stem(first)
    alike = [path for path in paths if path.suffix == first.suffix and _stem(path).startswith(stem)]
    return [path for path in alike if _LATER_PART.fullmatch(_stem(path), len(stem))]


def _stem(path: Path) -> str:
    stem = (path.stem if path.is_file() else path.name).casefold()
    match = _GANTRY.fullmatch(stem)
    return match[1] if match else stem  # the rest is the camera's position


def _value_of(counter: re.Pattern[str], path: Path) -> int:
    match = counter.search(_stem(path))
    return int(match[1]) if match else 0


def _check_no_gap(ordered: dict[float, Path]) -> None:
    files = list(ordered.values())
    steps = np.diff(_without_clock_jumps(np.array(list(ordered))))
    # A step of 1 shows a counter, however many time points are missing. A clock's steps jitter.
    usual = 1 if steps.min() == 1 else np.quantile(steps, 0.5, method="lower")
    if steps.max() > _SKIPPED * usual:
        before, after = (files[steps.argmax() + offset].name for offset in (0, 1))
        raise LapepiError(
            f"A time point is missing between {before} and {after}: "
            "restore it or, to go without it, number the others without a gap."
        )


def _counters(paths: Sequence[Path]) -> NDArray:
    """(file, counter): the numbers and lone letters in the names of one series."""
    parts = [_COUNTER.findall(_stem(path)) for path in paths]
    return np.array([[ord(part) if part.isalpha() else int(part) for part in name] for name in parts], float)


def _running(paths: Sequence[Path], counters: NDArray) -> NDArray:
    """The first counter that differs in every name."""
    for column in counters.T:
        if len(set(column)) == len(paths):
            return column
    raise LapepiError(
        f"The numbers in names such as {paths[0].name} and {paths[-1].name} repeat, or count more than one thing: "
        "remove copies, and give each time point or stage position its own folder."
    )


def _places(numbers: NDArray) -> NDArray[np.intp]:
    """Count from 0 in the numbers' own step. Numbers with no common step are only ranked."""
    values, ranks = np.unique(numbers, return_inverse=True)
    places = (values - values[0]) / np.diff(values).min()
    if (places % 1).any() or places[-1] >= _SPARSEST_RUN * len(values):
        return ranks
    return places.astype(np.intp)[ranks]


def _without_clock_jumps(numbers: NDArray) -> NDArray:
    """Times of day such as 135959 and 140000, as seconds. Other numbers stay as they are."""
    hours, rest = np.divmod(numbers, 10_000)
    minutes, seconds = np.divmod(rest, 100)
    if hours.min() >= 1 and max(minutes.max(), seconds.max()) < 60:
        return 3600 * hours + 60 * minutes + seconds
    return numbers
