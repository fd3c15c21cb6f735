"""Reading TIFF files a page at a time: plain, ImageJ (also over 4 GB) and OME."""

import math
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage, TiffPageSeries

from ..problems import check_size
from ..stack import Stack, holding_open
from .axes import Index, choose, micrometres, names_if_complete, seconds, stack_along
from .imagej_reading import with_imagej_header
from .micro_manager import is_acquisition, open_acquisition
from .orientation import ORIENTATION_TAG, upright
from .tiff_pages import as_recorded

_POSITION_AXES = "RPM"
"""tifffile's letters for regions, phases and mosaic tiles, under which it lists stage positions."""
_BAYER_PATTERNS = {(0, 1, 1, 2): "RGGB", (1, 0, 2, 1): "GRBG", (1, 2, 0, 1): "GBRG", (2, 1, 1, 0): "BGGR"}
_FINEST_PRINT = 500
"""Pixels a centimetre. Up to here, a resolution is a size for printing, such as 300 dpi, and not the specimen's."""


def open_tiff(path: Path, choice: int | None) -> Stack:
    file = TiffFile(path)

    def opened() -> Stack:
        check_size(file.pages.first.imagelength, file.pages.first.imagewidth)
        return open_acquisition(path, file, choice) if is_acquisition(path) else _open_series(path, file, choice)

    stack = holding_open(file, opened)
    return upright(stack, file.pages.first.tags.valueof(ORIENTATION_TAG, 1))


def _open_series(path: Path, file: TiffFile, choice: int | None) -> Stack:
    check_size(1, 1, int((file.imagej_metadata or {}).get("images", 1)))
    stated, position = choose(path, _options(file), choice)
    series, notes = as_recorded(file, stated)
    page_shape = series.keyframe.shape
    # The first axes count pages, and the others lie within one.
    paged = min(n for n in range(series.ndim) if math.prod(series.shape[n:]) == math.prod(page_shape))
    lock = threading.Lock()

    def read(index: Index) -> NDArray:
        number = 0
        for at, length in zip(index[:paged], series.shape, strict=False):
            number = number * length + at
        with lock:
            return _page(file, series, number).reshape(series.shape[paged:])[index[paged:]]

    sources = [path]
    if series.is_multifile:
        sources += [path.with_name(page.parent.filename) for page in series if page]
    stack = stack_along(
        path,
        _letters(series),
        series.shape,
        series.dtype,
        read,
        position,
        pixel_size=_pixel_size(series.keyframe),
        bayer=_bayer_pattern(series.keyframe),
        sources=tuple(dict.fromkeys(sources)),
        notes=notes,
    )
    if stated.kind == "ome":
        return _with_ome_header(stack, file, file.series.index(stated))
    return with_imagej_header(stack, file) if file.is_imagej else stack


def _options(file: TiffFile) -> list[tuple[str, tuple[TiffPageSeries, int]]]:
    """Each series and stage position, after its label."""
    found = [series for series in file.series if not series.keyframe.is_reduced]
    alike = len({(series.shape, series.dtype) for series in found}) == 1
    if len(found) > 1 and alike and not file.is_ome and len(found[0]) == 1:  # a stack that was appended page by page
        pages = [series.keyframe for series in found]
        found = [TiffPageSeries(pages, (len(pages), *found[0].shape), found[0].dtype, "I" + found[0].axes, parent=file)]
    options = []
    for series in found:
        letters = _letters(series)
        if "P" in letters:
            count = series.shape[letters.index("P")]
            check_size(1, 1, count)
            options += [(f"position {position}", (series, position)) for position in range(count)]
        else:
            size = "×".join(map(str, reversed(series.shape)))
            options.append((f"{series.name or 'series'} {size}", (series, 0)))
    return options


def _letters(series: TiffPageSeries) -> str:
    """The series' axes, as `stack_along` names them. Samples are pages, unless they are colours or transparency."""
    page = series.keyframe
    colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    grey_with_alpha = page.samplesperpixel == 2 and any(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples)
    kept = "TCYXS" if colour or grey_with_alpha else "TCYX"
    letters = [letter if letter in kept else "Z" for letter in series.axes]
    positions = [axis for axis, letter in enumerate(series.axes) if letter in _POSITION_AXES]
    if positions:
        letters[positions[0]] = "P"
    return "".join(letters)


def _page(file: TiffFile, series: TiffPageSeries, number: int) -> NDArray:
    if series.dataoffset is not None:  # also the only way into an ImageJ file over 4 GB, which lists just one page
        file.filehandle.seek(series.dataoffset + number * series.keyframe.nbytes)
        return file.filehandle.read_array(file.byteorder + series.dtype.char, series.keyframe.size)
    page = series[number]
    assert page is not None
    handle = page.parent.filehandle
    if not handle.closed:
        return page.asarray()
    handle.open()  # another file of the series
    try:
        return page.asarray()
    finally:
        handle.close()


def _pixel_size(page: TiffPage) -> float | None:
    if page.resolutionunit == RESUNIT.CENTIMETER and page.resolution[0] > _FINEST_PRINT:
        return micrometres(1 / page.resolution[0], "cm")
    return None


def _bayer_pattern(page: TiffPage) -> str | None:
    return _BAYER_PATTERNS.get(tuple(page.tags.valueof("CFAPattern", ())))


def _with_ome_header(stack: Stack, file: TiffFile, number: int) -> Stack:
    pixels = ElementTree.fromstring(file.ome_metadata or "").findall(".//{*}Pixels")[number]

    def length(name: str) -> float | None:
        return micrometres(pixels.get(name), pixels.get(f"{name}Unit", "µm"))

    interval = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")) or _stamped_interval(pixels)
    names = [channel.get("Name") for channel in pixels.findall("{*}Channel")]
    return replace(
        stack,
        pixel_size=length("PhysicalSizeX"),
        z_spacing=length("PhysicalSizeZ"),
        frame_interval=interval,
        timed=interval is not None,
        channel_names=names_if_complete(names, stack.channels),
    )


def _stamped_interval(pixels: Any) -> float | None:
    """The mean time between frames, from the time stamps of their first planes."""
    firsts = [
        plane
        for plane in pixels.findall("{*}Plane[@DeltaT]")
        if plane.get("TheZ", "0") == "0" and plane.get("TheC", "0") == "0"
    ]
    if len(firsts) < 2:
        return None
    stamps = [float(plane.get("DeltaT")) for plane in firsts]
    return seconds((max(stamps) - min(stamps)) / (len(stamps) - 1), firsts[0].get("DeltaTUnit", "s"))
