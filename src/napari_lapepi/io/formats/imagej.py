"""Writing ImageJ hyperstacks, which Fiji opens at any size.

The file is laid out first and its planes are filled in afterwards, in any order and from any process.
"""

import json
import math
import os
import warnings
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from ...core.errors import LapepiError
from ...core.files import put_in_place
from ..exports.contents import Contents

INFO_KEY = "napari-lapepi = "
"""Starts the line of ImageJ's "Info" that describes one of our exports."""

SOFTWARE = "napari-lapepi"
"""A program that saves one of our files again keeps its Info, but not this tag."""

INT16_SHIFT = 32768
"""ImageJ holds signed 16-bit counts as unsigned ones, with this added."""

_STORED_TYPES = {"int8": "int16", "uint8": "uint8", "uint16": "uint16", "int16": "int16"}
_LARGEST_EXACT_FLOAT32 = 2**24
_MOST_LABELS = 100_000
"""Every program reads all labels before it shows a plane, so longer recordings go without."""
_UNKNOWN = f"{0:.24f}"
"""Keeps room in the header for a display limit, which is known only once the planes are written."""


def stored_type(dtype: np.dtype) -> np.dtype:
    """The nearest type that ImageJ has."""
    return np.dtype(_STORED_TYPES.get(dtype.name, "float32"))


class ImageJWriter:
    """Writes (T, Z, C, Y, X) planes of one type, without compression."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        given = contents.result.data.dtype
        self._dtype = stored_type(given).newbyteorder("<")
        self._may_round = given.kind != "f" and self._dtype.kind == "f"
        # ImageJ knows only 8-bit RGB. Other colours are stored as channels.
        self._rgb = given == np.uint8 and contents.samples == ("red", "green", "blue")
        self._channels = list(contents.channel_names if self._rgb else contents.sample_labels)
        colours = 3 if self._rgb else 1
        self._shape = (contents.frames, contents.pages, len(self._channels), *contents.plane_shape, colours)
        self._starts: dict[Path, int] = {}

    def create(self, draft: Path) -> None:
        pixel = self.contents.scale("X")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*truncating ImageJ file")  # ImageJ's own way to pass 4 GB
            tifffile.imwrite(
                draft,
                shape=self._shape,
                dtype=self._dtype,
                byteorder="<",
                imagej=True,
                software=SOFTWARE,
                photometric="rgb" if self._rgb else "minisblack",
                resolution=(1 / pixel.step, 1 / pixel.step) if pixel else None,
                metadata=self._metadata() | self._calibration(),
            )

    def fill(self, draft: Path, frames: range) -> Generator[int, None, None]:
        with draft.open("r+b") as output:
            for block in self.contents.blocks(frames):
                for t, c, z, plane in block.one_by_one():
                    first_channel = c if self._rgb else c * plane.shape[-1]
                    output.seek(self._offset(draft, t, z, first_channel))
                    output.write(self._stored(plane).data)
                yield block.plane_count
            output.flush()
            os.fsync(output.fileno())

    def finish(self, draft: Path, path: Path) -> None:
        if not self._rgb:
            self._write_display_ranges(draft)
        put_in_place(draft, path)

    def _write_display_ranges(self, draft: Path) -> None:
        """ImageJ would otherwise take them from the first plane, which is a dark corner view."""
        planes = (partial(self._read, draft, channel) for channel in range(len(self._channels)))
        ranges = np.array([self.contents.display_range(plane) for plane in planes], "<f8")
        if self._dtype.kind == "i":
            ranges += INT16_SHIFT
        with tifffile.TiffFile(draft, mode="r+") as file:
            tags = file.pages.first.tags
            header = tags["ImageDescription"].value
            header = header.replace(f"min={_UNKNOWN}", f"min={ranges[0, 0]:.9g}")
            header = header.replace(f"max={_UNKNOWN}", f"max={ranges[0, 1]:.9g}")
            tags["ImageDescription"].overwrite(header + "\n")
            extras = tags["IJMetadata"]  # the ranges are its last bytes
            file.filehandle.seek(extras.valueoffset + extras.count - ranges.nbytes)
            file.filehandle.write(ranges.tobytes())

    def _metadata(self) -> dict[str, Any]:
        contents = self.contents
        metadata: dict[str, Any] = {
            "axes": "TZCYXS",
            "mode": "composite" if "red" in contents.samples else "grayscale",
            "Info": INFO_KEY + json.dumps(contents.description) + "\n",
        }
        if math.prod(self._shape[:3]) <= _MOST_LABELS:
            labels = [f"{page} {channel}".strip() for page in contents.page_labels for channel in self._channels]
            metadata["Labels"] = labels * contents.frames
        if not self._rgb:
            metadata |= {"min": _UNKNOWN, "max": _UNKNOWN, "Ranges": (0.0, 0.0) * len(self._channels)}
        return metadata

    def _calibration(self) -> dict[str, Any]:
        """ImageJ's origins are the indices at which the coordinates are zero."""
        calibration: dict[str, Any] = {}
        if self.contents.scale("X"):
            calibration["unit"] = "um"
        for letter in "XYZ":
            if scale := self.contents.scale(letter):
                calibration[f"{letter.lower()}origin"] = 0.0 - scale.origin / scale.step
        if depth := self.contents.scale("Z"):
            calibration["spacing"] = depth.step
        if time := self.contents.scale("T"):
            calibration["finterval"] = time.step
        return calibration

    def _stored(self, plane: NDArray) -> NDArray:
        """A (Y, X, sample) plane as it lies in the file."""
        if self._may_round and max(int(plane.max()), -int(plane.min())) > _LARGEST_EXACT_FLOAT32:
            raise LapepiError(f"ImageJ's TIFF cannot hold {plane.dtype} counts above 2²⁴ exactly: save as .ome.zarr.")
        return np.ascontiguousarray(plane if self._rgb else np.moveaxis(plane, -1, 0), self._dtype)

    def _offset(self, draft: Path, t: int, z: int, channel: int) -> int:
        if draft not in self._starts:  # reading the header takes as long as the recording is
            with tifffile.TiffFile(draft) as file:
                self._starts[draft] = file.pages.first.dataoffsets[0]
        _, pages, channels, *plane_shape = self._shape
        number = (t * pages + z) * channels + channel
        return self._starts[draft] + number * math.prod(plane_shape) * self._dtype.itemsize

    def _read(self, draft: Path, channel: int, t: int, z: int) -> NDArray:
        pixels = math.prod(self.contents.plane_shape)
        return np.fromfile(draft, self._dtype, pixels, offset=self._offset(draft, t, z, channel))
