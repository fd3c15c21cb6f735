"""Comparing the pages of a TIFF with what its header promises.

A header is written before a run, and may count more or fewer pictures than were recorded. A file that was cut short
differs from those in that its last page is not whole, or points to a next one. tifffile only logs all this, and goes
on with fewer pages or with blank ones.
"""

import math
import re
import struct
from pathlib import Path

from tifffile import TiffFile, TiffPageSeries

from ...core.errors import LapepiError
from ..problems import CUT_SHORT, FileProblem, stopped_early
from .imagej import SOFTWARE

_IMAGEJ_AXES = {"T": "frames", "Z": "slices", "C": "channels"}


def as_recorded(file: TiffFile, series: TiffPageSeries) -> tuple[TiffPageSeries, tuple[str, ...]]:
    """The series with every whole time point that was recorded and no other, and a note if that is unexpected."""
    axes, shape = _promised(file, series)
    promised = math.prod(shape)
    is_kept = _keeps_its_promise(file, series, promised)
    if is_kept and series.keyframe.software == SOFTWARE:  # counting the pages of a long export takes seconds
        return series, ()
    if not is_kept and is_cut_short(file):
        raise LapepiError(CUT_SHORT)

    if series.kind == "ome" and (series.is_multifile or len(file.series) > 1 or None in series.pages):
        pages = _ome_pages(file, series)
    elif (series.kind == "ome" or file.is_imagej) and len(file.pages) != promised:
        pages = _pages_like(file, series)
    else:
        return series, ()
    if len(pages) == promised or (is_kept and len(pages) < promised):  # over 4 GB, ImageJ lists only one
        return series, ()
    return _counted_anew(file, series, pages, axes, shape)


def _keeps_its_promise(file: TiffFile, series: TiffPageSeries, promised: int) -> bool:
    """Whether all promised pictures lie in the file in one piece, so that they can be read without their pages."""
    if series.dataoffset is None:
        return False
    if series.dataoffset + series.nbytes > file.filehandle.size:
        raise LapepiError(CUT_SHORT)
    has_header = series.kind not in ("generic", "uniform")  # these two only count the pages that can be found
    return has_header and series.size // series.keyframe.size >= promised


def is_cut_short(file: TiffFile) -> bool:
    handle = file.filehandle
    last = file.pages[-1]
    if any(start + count > handle.size for start, count in zip(last.dataoffsets, last.databytecounts, strict=False)):
        return True
    handle.seek(file.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(file.tiff.offsetformat, handle.read(file.tiff.offsetsize))
    return next_page not in (0, handle.size)  # a writer that is stopped has already pointed to where it would go on


def named_files(file: TiffFile) -> set[str]:
    """The files over which an OME header says that its pictures are spread."""
    return set(re.findall(r'FileName="([^"]+)"', file.ome_metadata or ""))


def _promised(file: TiffFile, series: TiffPageSeries) -> tuple[str, tuple[int, ...]]:
    """The axes along which the header counts pages, and their lengths."""
    if file.is_imagej and series.kind not in ("ome", "imagej"):  # tifffile has given the header up
        header = file.imagej_metadata or {}
        stated = {letter: int(header.get(key, 1)) for letter, key in _IMAGEJ_AXES.items()}
        lengths = {letter: length for letter, length in stated.items() if length > 1}
        if not lengths:
            lengths = {"I": int(header.get("images", 1))}
        return "".join(lengths), tuple(lengths.values())
    outer = max(series.ndim - series.keyframe.ndim, 0)
    return series.axes[:outer], series.shape[:outer]


def _pages_like(file: TiffFile, series: TiffPageSeries) -> list:
    """All pages of the file that could belong to the series: no previews."""
    pages = (page.aspage() for page in file.pages)
    return [page for page in pages if page.shape == series.keyframe.shape]


def _ome_pages(file: TiffFile, series: TiffPageSeries) -> list:
    """The pages up to where the run was stopped."""
    pages = list(series)
    if None not in pages:
        return pages
    names = named_files(file)
    if len(names) > 1:
        for part in sorted(Path(file.filehandle.dirname, Path(name).name) for name in names):
            if not part.exists():
                raise LapepiError(f"It goes on in {part.name}, which is missing: put that beside it, under that name.")
            with TiffFile(part) as other:
                if is_cut_short(other):
                    raise FileProblem(part, CUT_SHORT)
    count = pages.index(None)
    if any(page is not None for page in pages[count:]):
        raise LapepiError(f"It has no picture {count}, but has later ones: save the part before or after the gap.")
    return pages[:count]


def _counted_anew(
    file: TiffFile, series: TiffPageSeries, pages: list, axes: str, shape: tuple[int, ...]
) -> tuple[TiffPageSeries, tuple[str, ...]]:
    """The slowest axis takes up the difference."""
    promised = math.prod(shape)
    if not axes:
        axes = "I"
        shape = (1,)
    elif axes[0] == "C" and len(pages) > promised:
        axes = "T" + axes
        shape = (1, *shape)
    per_step = math.prod(shape[1:])
    steps, left_over = divmod(len(pages), per_step)
    if steps == 0 or len(pages) == 1 or (left_over and axes[0] != "T"):
        raise LapepiError(CUT_SHORT)
    if len(pages) > promised:
        notes = [f"Its header counts {promised} pictures, but it holds {len(pages)}."]
        notes += stopped_early(steps, steps, left_over)
    elif axes[0] == "T":
        notes = stopped_early(steps, shape[0], left_over)
    else:
        notes = [f"It holds {len(pages)} of the {promised} pictures that were planned."]
    first = series.keyframe
    shape = (steps, *shape[1:], *first.shape)
    whole = TiffPageSeries(pages[: steps * per_step], shape, series.dtype, axes + first.axes, parent=file)
    whole.is_multifile = series.is_multifile
    return whole, tuple(notes)
