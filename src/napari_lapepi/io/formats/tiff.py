"""Reading TIFF files a page at a time: plain, ImageJ (also over 4 GB), OME and Micro-Manager."""

import json
import math
import struct
import threading
import weakref
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from ...core.errors import LapepiError
from ..problems import SeveralSeries, check_size, reading
from ..stack import Stack

INFO_KEY = "napari-lapepi = "
"""Starts the line of ImageJ's "Info" that describes one of our exports."""

_POSITIONS = "RPM"
_MICROMETRES = {"um": 1, "µm": 1, "μm": 1, "\\u00b5m": 1, "micron": 1, "microns": 1, "nm": 1e-3, "mm": 1e3}
_SECONDS = {"s": 1, "sec": 1, "ms": 1e-3, "msec": 1e-3, "min": 60, "h": 3600}
_CUT_SHORT = (
    "It holds fewer pictures than its header says, so it was cut short or lacks its other files: copy it again."
)


def open_tiff(path: Path, choice: int | None) -> Stack:
    file = TiffFile(path)
    try:
        stack = _stack(path, file, choice)
    except BaseException:
        file.close()
        raise
    weakref.finalize(stack.plane, file.close)
    return stack


def _stack(path: Path, file: TiffFile, choice: int | None) -> Stack:
    imagej = file.imagej_metadata or {}
    check_size(file.pages.first.imagelength, file.pages.first.imagewidth, int(imagej.get("images", 1)))
    series, fixed = _choose(path, file, choice)
    page_shape = series.keyframe.shape
    axes = series.axes
    colour = "S" in axes and series.keyframe.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    sizes = dict(enumerate(series.shape))
    picture_axes = [axes.index(axis) for axis in "YX" + "S" * colour]
    plane_shape = tuple(sizes.pop(axis) for axis in picture_axes)
    check_size(plane_shape[0], plane_shape[1], math.prod(sizes.values()))
    _check_complete(file, series, imagej)

    roles = {axis: axes[axis] if axes[axis] in "TC" else "Z" for axis in sizes if axis not in fixed}
    shapes = {role: [sizes[axis] for axis in roles if roles[axis] == role] for role in "TCZ"}
    paged = len(axes) - next(
        n for n in range(len(axes) + 1) if math.prod(series.shape[len(axes) - n :]) == math.prod(page_shape)
    )
    lock = threading.Lock()

    def plane(t: int, c: int, z: int) -> NDArray:
        place = dict(fixed)
        for role, index in zip("TCZ", (t, c, z), strict=True):
            members = [axis for axis in roles if roles[axis] == role]
            place |= dict(zip(members, map(int, np.unravel_index(index, shapes[role])), strict=True)) if members else {}
        at: Any = tuple(place.get(axis, slice(None)) for axis in range(len(axes)))
        number = int(np.ravel_multi_index(at[:paged], series.shape[:paged])) if paged else 0
        with lock, reading(path):
            picture = _page(file, series, number).reshape(series.shape[paged:])[at[paged:]]
        if colour:
            return np.moveaxis(picture, sorted(picture_axes).index(picture_axes[2]), -1)[..., :3]
        return picture

    frames, channels, pages = (math.prod(shapes[role]) for role in "TCZ")
    grid = (shapes["Z"][0], shapes["Z"][1]) if len(shapes["Z"]) == 2 else None
    shape = plane_shape[:2] + (3,) * colour
    files = len({page.parent.filename for page in series if page}) if series.is_multifile else 1
    return Stack(
        path, plane, shape, series.dtype, frames, channels, pages, grid, files=files, **_details(file, series, imagej)
    )


def _choose(path: Path, file: TiffFile, choice: int | None) -> tuple[TiffPageSeries, dict[int, int]]:
    """A series and, where it holds several stage positions, the index on that axis."""
    found = [series for series in file.series if not series.keyframe.is_reduced]
    if len(found) > 1 and not file.is_ome and len({(s.shape, s.dtype) for s in found}) == 1 and len(found[0]) == 1:
        pages = [series.keyframe for series in found]  # a stack that was appended page by page
        found = [TiffPageSeries(pages, (len(pages), *found[0].shape), found[0].dtype, "I" + found[0].axes, parent=file)]
    options: list[tuple[str, TiffPageSeries, dict[int, int]]] = []
    for series in found:
        label = f"{series.name or 'series'} {'×'.join(map(str, series.shape[::-1]))}"
        axis = next((series.axes.index(axis) for axis in _POSITIONS if axis in series.axes), None)
        if axis is None:
            options.append((label, series, {}))
        else:
            check_size(1, 1, series.shape[axis])
            options += [(f"position {index}", series, {axis: index}) for index in range(series.shape[axis])]
    if (choice is None and len(options) > 1) or (choice or 0) >= len(options):
        raise SeveralSeries(path, [label for label, _, _ in options])
    return options[choice or 0][1:]


def _check_complete(file: TiffFile, series: TiffPageSeries, imagej: dict[str, Any]) -> None:
    """tifffile only logs these faults, and would go on with fewer pages or with blank ones."""
    handle = file.filehandle
    if series.dataoffset is not None:
        if series.dataoffset + series.nbytes > handle.size:
            raise LapepiError(_CUT_SHORT)
    elif series.kind in ("ome", "mmstack"):
        if any(page is None for page in series):
            raise LapepiError(_CUT_SHORT)
    else:
        handle.seek(file.pages.next_page_offset or 0)
        if struct.unpack(file.tiff.offsetformat, handle.read(file.tiff.offsetsize))[0]:
            raise LapepiError(_CUT_SHORT)
    if series.kind not in ("ome", "mmstack") and series.size // series.keyframe.size < int(imagej.get("images", 1)):
        raise LapepiError(_CUT_SHORT)


def _page(file: TiffFile, series: TiffPageSeries, number: int) -> NDArray:
    if series.dataoffset is not None:  # also the only way into an ImageJ file over 4 GB, which lists just one page
        file.filehandle.seek(series.dataoffset + number * series.keyframe.nbytes)
        return file.filehandle.read_array(file.byteorder + series.dtype.char, series.keyframe.size)
    page = series[number]
    assert page is not None
    if page.parent.filehandle.closed:  # another file of the series
        page.parent.filehandle.open()
        try:
            return page.asarray()
        finally:
            page.parent.filehandle.close()
    return page.asarray()


def _details(file: TiffFile, series: TiffPageSeries, imagej: dict[str, Any]) -> dict[str, Any]:
    if series.kind == "ome":
        image = ElementTree.fromstring(file.ome_metadata or "").findall(".//{*}Pixels")[file.series.index(series)]
        size = float(image.get("PhysicalSizeX", 0)) * _MICROMETRES.get(image.get("PhysicalSizeXUnit", "µm"), 0)
        interval = float(image.get("TimeIncrement", 0)) * _SECONDS.get(image.get("TimeIncrementUnit", "s"), 0)
        names = tuple(channel.get("Name", "") for channel in image.findall("{*}Channel"))
        return {"pixel_size": size or None, "frame_interval": interval or None, "channel_names": names * all(names)}
    size = _MICROMETRES.get(str(imagej.get("unit")).lower(), 0) / (series.keyframe.resolution[0] or math.inf)
    interval = float(imagej.get("finterval", 0)) * _SECONDS.get(imagej.get("tunit", "s"), 0)
    ours = [
        line.removeprefix(INFO_KEY) for line in str(imagej.get("Info", "")).splitlines() if line.startswith(INFO_KEY)
    ]
    return {
        "pixel_size": size or None,
        "frame_interval": interval or None,
        "description": json.loads(ours[0]) if ours else None,
    }
