"""Many files as one stack: a file for each view, for each time point or for each camera."""

import bisect
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path

from numpy.typing import NDArray

from ...core.errors import LapepiError
from ..formats.pictures import open_picture
from ..problems import FileProblem, stopped_early
from ..stack import Stack
from .numbering import CHANNEL, FRAME_CHANNEL, Numbering, in_time_order, number, split_by

_NAMED_AS_PART = re.compile(r"(part|file|chunk)[_ -]?\d|\d{3}")
"""People number their experiments fish1 or fish01. Programs number the parts of one with a word, or more digits."""


def stack_of_views(folder: Path, moments: Sequence[Sequence[Path]]) -> Stack:
    """One list of files for each time point, each file a view of one channel or of all."""
    notes = []
    if len(moments) > 1 and len(moments[-1]) < len(moments[0]):
        notes = stopped_early(len(moments) - 1, 0, left_over=len(moments[-1]))
        moments = moments[:-1]
    table = [[number(files) for files in split_by(CHANNEL, moment)] for moment in moments]
    views = table[0][0]
    for moment, channels in zip(moments, table, strict=True):
        if len(channels) != len(table[0]) or any(other.files.keys() != views.files.keys() for other in channels):
            raise LapepiError(
                f"The time point or channel of {moment[0].relative_to(folder)} has other views than the first: "
                "restore those that are missing."
            )
    first = open_picture(views.files[min(views.files)])

    def plane(t: int, c: int, z: int) -> NDArray:
        file, within = divmod(c, first.channels)
        return _like(first, table[t][file].files[z]).plane(0, within, 0)

    stack = _joined(first, folder, plane, [path for moment in moments for path in moment], len(table[0]), notes)
    return _with_pages(replace(stack, frames=len(moments), timed=len(moments) > 1), views)


def stack_of_cameras(folder: Path, cameras: Numbering, recording: Callable[[Path], Stack]) -> Stack:
    """One time-lapse for each camera, which `recording` opens from its file or its subfolder."""
    recordings = {page: recording(path) for page, path in sorted(cameras.files.items())}
    first = recordings[min(recordings)]
    for other in recordings.values():
        _check_alike(first, other, with_frames=False)
    frames, notes = _shortest({stack.path.name: stack.frames for stack in recordings.values()})

    def plane(t: int, c: int, z: int) -> NDArray:
        return recordings[z].plane(t, c, 0)

    sources = [path for stack in recordings.values() for path in stack.sources]
    stack = _joined(first, folder, plane, sources, 1, notes)
    return _with_pages(replace(stack, frames=frames, timed=True), cameras)


def stack_of_frames(folder: Path, paths: Sequence[Path]) -> Stack:
    """Files that are each one time point, of one channel or of all."""
    timelines = [in_time_order(files) for files in split_by(FRAME_CHANNEL, paths)]
    check_same_start(timelines)
    return stack_of_timelines(folder, [list(timeline.values()) for timeline in timelines])


def stack_of_timelines(folder: Path, channels: Sequence[Sequence[Path]]) -> Stack:
    """For each channel, its files in the order of time."""
    frames, notes = _shortest({f"the channel of {files[0].name}": len(files) for files in channels})
    first = open_picture(channels[0][0])

    @lru_cache(maxsize=1)
    def opened(path: Path) -> Stack:
        return _like(first, path)

    def plane(t: int, c: int, z: int) -> NDArray:
        file, within = divmod(c, first.channels)
        return opened(channels[file][t]).plane(0, within, z)

    stack = _joined(first, folder, plane, list(chain(*channels)), len(channels), notes)
    return replace(stack, frames=frames, timed=frames > 1)


def stack_of_parts(folder: Path, paths: Sequence[Path]) -> Stack:
    """A time-lapse that was split into files of one length, in their order. The last may be shorter."""
    opened = lru_cache(maxsize=2)(open_time_lapse)
    first = opened(paths[0])
    lengths = []
    for path in paths:
        _check_alike(first, opened(path), with_frames=False)
        lengths.append(opened(path).frames)
    is_even = len(set(lengths[:-1])) == 1 and lengths[-1] <= lengths[0]
    named_so = paths[1].stem.startswith(paths[0].stem) or _NAMED_AS_PART.search(paths[-1].stem.lower())
    if not (is_even and named_so):
        raise LapepiError(
            f"It holds several time-lapses, such as {paths[0].name} and {paths[1].name}: open one of them. "
            "The parts of one recording must be equally long, but for the last, and named like NAME_part1."
        )
    starts = list(accumulate(lengths, initial=0))

    def plane(t: int, c: int, z: int) -> NDArray:
        part = bisect.bisect(starts, t) - 1
        return opened(paths[part]).plane(t - starts[part], c, z)

    note = f"Its {len(paths)} files were read as the parts of one time-lapse."
    return replace(_joined(first, folder, plane, paths, 1, [note]), frames=starts[-1], timed=True)


def open_time_lapse(path: Path) -> Stack:
    return as_time_lapse(open_picture(path))


def as_time_lapse(stack: Stack) -> Stack:
    """Where pages can only be time points, a file need not say so."""
    if stack.frames > 1 or stack.z_spacing:
        return stack
    return replace(stack, plane=lambda t, c, z: stack.plane(0, c, t), frames=stack.pages, pages=1, grid=None)


def check_same_start(timelines: Sequence[dict[float, Path]]) -> None:
    """Cameras or channels that count their frames alike must start together. Time stamps differ anyway."""
    earliest = min(timelines, key=min)
    for timeline in timelines:
        start = min(timeline)
        if start in earliest and start != min(earliest):
            problem = f"The time points before it are missing, while {earliest[min(earliest)]} has them: restore them."
            raise FileProblem(timeline[start], problem)


def _shortest(lengths: dict[str, int]) -> tuple[int, list[str]]:
    """The number of time points that all cameras or channels have, with a note if some have more."""
    name = min(lengths, key=lengths.__getitem__)
    most = max(lengths.values())
    if lengths[name] == most:
        return most, []
    return lengths[name], [f"Only {lengths[name]} of {most} time points are whole and are read: {name} ends there."]


def _joined(
    first: Stack,
    folder: Path,
    plane: Callable[[int, int, int], NDArray],
    paths: Sequence[Path],
    channel_files: int,
    notes: Sequence[str],
) -> Stack:
    """A folder's stack, with what its first file says about all of them."""
    return replace(
        first,
        path=folder,
        plane=plane,
        channels=channel_files * first.channels,
        channel_names=first.channel_names if channel_files == 1 else (),
        description=None,
        with_alpha=None,
        sources=tuple(dict.fromkeys(chain(paths, first.sources))),
        notes=(*first.notes, *notes),
    )


def _with_pages(stack: Stack, views: Numbering) -> Stack:
    names = tuple(views.files[page].name if page in views.files else "" for page in range(views.places))
    return replace(stack, pages=views.places, grid=views.grid, page_names=names, z_spacing=None)


def _like(first: Stack, path: Path) -> Stack:
    other = open_picture(path)
    _check_alike(first, other)
    return other


def _check_alike(first: Stack, other: Stack, with_frames: bool = True) -> None:
    def form(stack: Stack) -> str:
        kind = "colour" if len(stack.plane_shape) == 3 else "grey"
        words = f"{stack.plane_shape[1]}×{stack.plane_shape[0]} {kind} {stack.dtype}"
        pages = stack.channels * stack.pages * (stack.frames if with_frames else 1)
        return f"{words} in {pages} pages" if pages > 1 else words

    if form(other) != form(first):
        problem = f"It is {form(other)}, but {first.path.name} is {form(first)}: save them all alike."
        raise FileProblem(other.path, problem)
