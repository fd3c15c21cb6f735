"""Micro-Manager's acquisitions, as image stack files (MMStack) or NDTiff, in one file or several.

Their headers count what was planned, so they are read by their index of what was recorded.
"""

import json
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile, TiffFrame, TiffPage, read_micromanager_metadata, read_ndtiff_index

from ...core.errors import LapepiError
from ..problems import CUT_SHORT, MAX_TEXT_BYTES, FileProblem, reading
from ..stack import Stack
from .axes import choose, micrometres, names_if_complete, seconds
from .placed import stack_of_placed, values_along
from .tiff_pages import named_files

NDTIFF_INDEX = "NDTiff.index"

_SEPARATE_METADATA = "metadata.txt"
_SUMMARY = re.compile(r'"Summary"\s*:\s*')
_STACK_AXES = ("C", "z", "T", "position")
"""In the order of an MMStack's index."""
_STACK_KEYS = ("ChannelIndex", "SliceIndex", "FrameIndex", "PositionIndex")
_LETTERS = {"time": "T", "channel": "C"}
_METADATA_TAG = 51123
_STACK_MARK = (54773648).to_bytes(4, "little")
_NDTIFF_MARK = (483729).to_bytes(4, "little")
"""One of these follows the TIFF header."""
_LATE = 1.05
"""A camera that cannot keep up takes longer than the planned interval. Above this ratio, the time stamps count."""


class _Picture(NamedTuple):
    place: dict[str, Any]
    """Its number or name along each axis."""
    file: Path
    offset: int
    """Of its TIFF page in an MMStack, and of its pixels in an NDTiff."""
    metadata: tuple[int, int] | None = None
    """The offset and length of its JSON, in an NDTiff."""


def is_acquisition(path: Path) -> bool:
    """Whether a file is an acquisition, or a part of one."""
    if path.suffix.lower() not in (".tif", ".tiff") or path.name.startswith(".") or not path.is_file():
        return False
    mark = _mark(path)
    if mark == _NDTIFF_MARK:
        return path.with_name(NDTIFF_INDEX).exists()
    return mark == _STACK_MARK and "Frames" in _header(path).get("Summary", {})


def open_acquisition(path: Path, file: TiffFile, choice: int | None) -> Stack:
    """The acquisition of which `path` is any one file."""
    summary = _header(path).get("Summary", {})
    is_ndtiff = _mark(path) == _NDTIFF_MARK
    recorded = list(_ndtiff_pictures(path.parent)) if is_ndtiff else _stack_pictures(path, file, summary)
    reader = _Reader(recorded, file.pages.first.nbytes)
    positions = values_along([picture.place for picture in recorded], "position")
    position = choose(path, [(f"position {position}", position) for position in positions], choice)
    pictures = [picture for picture in recorded if picture.place.get("position", 0) == position]
    places = [picture.place for picture in pictures]
    start = values_along(places, "T")[0]
    if start and not is_ndtiff:
        raise LapepiError(f"It starts at time point {start}: put the acquisition's earlier files beside it.")

    first = file.pages.first
    planned_frames = int(summary.get("Frames", 0))
    placed = list(zip(places, pictures, strict=True))
    stack = stack_of_placed(path, placed, reader.pixels, first.shape, np.dtype(first.dtype), planned_frames)
    times = (start, start + stack.frames - 1)
    ends = [reader.metadata(next(picture for place, picture in placed if place.get("T", 0) == t)) for t in times]
    planned_names = dict(enumerate(summary.get("ChNames", ())))
    names = [name if isinstance(name, str) else planned_names.get(name) for name in values_along(places, "C")]
    return replace(
        stack,
        pixel_size=micrometres(ends[0].get("PixelSizeUm") or summary.get("PixelSize_um"), "um"),
        frame_interval=_interval(summary, ends, stack.frames),
        z_spacing=micrometres(summary.get("z-step_um"), "um") if stack.pages > 1 else None,
        channel_names=names_if_complete(names, stack.channels),
        sources=(*reader.files, path.with_name(NDTIFF_INDEX)) if is_ndtiff else tuple(reader.files),
    )


def with_summary(stack: Stack) -> Stack:
    """A folder of "separate image files", with what the metadata.txt beside them says about all of them."""
    path = stack.path / _SEPARATE_METADATA
    if not path.is_file():
        return stack
    # The file goes on about each picture, and is not closed when a run is stopped. So only its start is read.
    with path.open(encoding="utf-8", errors="replace") as handle:
        start = _SUMMARY.search(handle.read(MAX_TEXT_BYTES))
    if start is None:
        return stack
    with reading(path):
        summary, _ = json.JSONDecoder().raw_decode(start.string, start.end())
    return replace(
        stack,
        pixel_size=micrometres(summary.get("PixelSize_um"), "um") or stack.pixel_size,
        frame_interval=seconds(summary.get("Interval_ms"), "ms") or stack.frame_interval,
        channel_names=names_if_complete(summary.get("ChNames", ()), stack.channels),
        sources=(*stack.sources, path),
    )


def _interval(summary: dict[str, Any], ends: list[dict[str, Any]], frames: int) -> float | None:
    planned = seconds(summary.get("Interval_ms"), "ms")
    stamps = [metadata.get("ElapsedTime-ms") for metadata in ends]
    if frames < 2 or stamps[0] is None or stamps[1] is None:
        return planned
    measured = seconds((float(stamps[1]) - float(stamps[0])) / (frames - 1), "ms")
    return measured if measured and measured > _LATE * (planned or 0) else planned


def _mark(path: Path) -> bytes:
    with path.open("rb") as handle:
        return handle.read(12)[8:]


def _header(path: Path, key: str = "Summary") -> dict[str, Any]:
    with path.open("rb") as handle:
        return read_micromanager_metadata(handle, {key})


def _ndtiff_pictures(folder: Path) -> Iterator[_Picture]:
    for place, name, offset, *_, metadata_offset, metadata_length, _ in read_ndtiff_index(folder / NDTIFF_INDEX):
        place = {_LETTERS.get(axis, axis): value for axis, value in place.items()}
        yield _Picture(place, folder / Path(name).name, offset, (metadata_offset, metadata_length))


def _stack_pictures(path: Path, file: TiffFile, summary: dict[str, Any]) -> list[_Picture]:
    """The pictures of all files that have the same summary. Names count only where those files overlap."""
    acquisitions = filter(is_acquisition, sorted(path.parent.iterdir()))
    parts = [other for other in acquisitions if _header(other).get("Summary") == summary]
    pictures = [picture for part in parts for picture in _indexed(part)]
    if _repeated(pictures):
        pictures = [picture for picture in pictures if _name_parts(picture.file)[0] == _name_parts(path)[0]]
    if repeated := _repeated(pictures):
        raise LapepiError(f"{repeated[0].name} and {repeated[1].name} hold the same time points: remove the copy.")
    # A header that was finished names all files, so that a lost last one does not pass for a run that was stopped.
    endings = {_name_parts(picture.file)[1] for picture in pictures}
    for name in sorted(named_files(file)):
        ending = _name_parts(Path(name))[1]
        if ending not in endings and ending.rpartition("_")[0] in endings - {""}:
            raise LapepiError(f"It goes on in {name}, which is missing: put that beside it.")
    return pictures


def _name_parts(path: Path) -> tuple[str, str]:
    """("run", "_pos0_1") from run_MMStack_Pos0_1.ome.tif."""
    prefix, _, ending = path.stem.casefold().removesuffix(".ome").partition("_mmstack")
    return prefix, ending


def _repeated(pictures: list[_Picture]) -> tuple[Path, Path] | None:
    """Two files that hold a picture for the same place."""
    files: dict[tuple, Path] = {}
    for picture in pictures:
        first = files.setdefault(tuple(picture.place.values()), picture.file)
        if first != picture.file:
            return first, picture.file
    return None


def _indexed(path: Path) -> list[_Picture]:
    with reading(path):
        index = _header(path, "IndexMap").get("IndexMap")
        rows = [] if index is None else [row for row in index.tolist() if row[-1]]
        if not rows:  # Micro-Manager crashed before it wrote the index, but each page says where it belongs
            with TiffFile(path) as file:
                for page in file.pages:
                    metadata = page.aspage().tags[_METADATA_TAG].value
                    metadata.setdefault("FrameIndex", metadata.get("Frame", 0))
                    rows.append([*(int(metadata.get(key, 0)) for key in _STACK_KEYS), page.offset])
    return [_Picture(dict(zip(_STACK_AXES, row, strict=False)), path, row[-1]) for row in rows]


class _Reader:
    """Opens a file only while it reads from it, for an acquisition may have hundreds."""

    def __init__(self, pictures: list[_Picture], picture_bytes: int) -> None:
        self.files: dict[Path, TiffFile] = {}
        self._lock = threading.Lock()
        last = {picture.file: picture for picture in sorted(pictures, key=lambda picture: picture.offset)}
        for path, picture in sorted(last.items()):
            if not path.exists():
                raise LapepiError(f"It goes on in {path.name}, which is missing: put that beside it, under that name.")
            if picture.offset + picture_bytes > path.stat().st_size:
                raise FileProblem(path, CUT_SHORT)
            with reading(path), TiffFile(path) as file:
                self.files[path] = file

    def pixels(self, picture: _Picture) -> NDArray:
        file = self.files[picture.file]
        first = file.pages.first
        with self._lock, file.filehandle as handle:
            handle.open()
            if picture.metadata:
                handle.seek(picture.offset)
                dtype = np.dtype(first.dtype).newbyteorder(file.byteorder)
                return handle.read_array(dtype, first.size).reshape(first.shape)
            return TiffFrame(file, 1, offset=picture.offset, keyframe=first).asarray()

    def metadata(self, picture: _Picture) -> dict[str, Any]:
        file = self.files[picture.file]
        with self._lock, file.filehandle as handle:
            handle.open()
            if picture.metadata:
                handle.seek(picture.metadata[0])
                return json.loads(handle.read(picture.metadata[1]).rstrip(b"\0") or "{}")
            handle.seek(picture.offset)
            return TiffPage(file, 1).tags.valueof(_METADATA_TAG, {})
