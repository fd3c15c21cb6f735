"""Writing OME-Zarr 0.4: (t, c, z, y, x), with one chunk for each plane."""

import json
import re
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import LapepiError
from ...core.files import put_in_place
from ..exports.contents import Contents
from ..problems import CUT_SHORT

KEY = "napari-lapepi"
"""The attribute that holds an export's description."""

OWN_FILES = re.compile(r"\.zattrs|\.zgroup|0/\.zarray|0/\.zattrs|0(/\d+){5}")

_OWN_ATTRIBUTES = {KEY, "multiscales", "omero"}
_COLOURS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}
_BLOSC_LENGTH = slice(12, 16)
"""Where the header of a compressed chunk gives its length."""


def is_untouched_export(folder: Path) -> bool:
    """Whether we wrote this Zarr, and nobody has added attributes to it."""
    try:
        attributes = set(json.loads((folder / ".zattrs").read_bytes()))
    except (OSError, ValueError):
        return False
    return KEY in attributes and attributes <= _OWN_ATTRIBUTES


class PlaneFiles:
    """The chunks of an export, a file for each plane. For small planes, indexing a Zarr takes many times as long."""

    def __init__(self, folder: Path, array: Any) -> None:
        self._folder = folder
        self._metadata = array.metadata
        self._dtype = array.dtype
        self._shape = array.shape[3:]

    def are_plain(self) -> bool:
        """Whether they are encoded as we do it, so that `read` can decode them."""
        stored = self._metadata
        return stored.zarr_format == 2 and stored.order == "C" and not stored.filters and stored.compressor is not None

    def path(self, t: int, c: int, z: int) -> Path:
        return self._folder / self._metadata.encode_chunk_key((t, c, z, 0, 0))

    def read(self, t: int, c: int, z: int) -> NDArray:
        compressor = self._metadata.compressor
        packed = self.path(t, c, z).read_bytes()
        # Blosc would read on past the end of a file that lacks its last bytes.
        if compressor.codec_id == "blosc" and int.from_bytes(packed[_BLOSC_LENGTH], "little") != len(packed):
            raise LapepiError(CUT_SHORT)
        return np.frombuffer(compressor.decode(packed), self._dtype).reshape(self._shape).copy()

    def write(self, t: int, c: int, z: int, plane: NDArray) -> None:
        path = self.path(t, c, z)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self._metadata.compressor.encode(np.ascontiguousarray(plane, self._dtype)))


class ZarrWriter:
    """Writes every chunk, also those of zeros, so that a reader can tell when one has been lost."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    def create(self, draft: Path) -> None:
        import zarr  # slow to import

        contents = self.contents
        attributes = {"multiscales": [self._multiscale()], KEY: contents.description}
        zarr.create_group(str(draft), zarr_format=2, attributes=attributes, overwrite=True).create_array(
            "0",
            shape=(contents.frames, len(contents.sample_labels), contents.pages, *contents.plane_shape),
            chunks=(1, 1, 1, *contents.plane_shape),
            dtype=contents.result.data.dtype,
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )

    def fill(self, draft: Path, frames: range) -> Generator[int, None, None]:
        import zarr

        files = PlaneFiles(draft / "0", zarr.open_array(str(draft / "0"), mode="r"))
        samples = len(self.contents.samples)
        for block in self.contents.blocks(frames):
            count, _, pages = block.planes.shape[:3]
            planes = np.moveaxis(block.planes, -1, 2).reshape(count, -1, pages, *self.contents.plane_shape)
            for t, c, z in np.ndindex(planes.shape[:3]):
                files.write(block.t + t, block.c * samples + c, block.z + z, planes[t, c, z])
            yield block.plane_count

    def finish(self, draft: Path, path: Path) -> None:
        """Name the channels, and give each its display range."""
        import zarr

        group = zarr.open_group(str(draft), mode="r+")
        array = zarr.open_array(str(draft / "0"), mode="r")

        def stored_plane(channel: int, t: int, z: int) -> NDArray:
            return np.asarray(array[t, channel, z])

        channels: list[Any] = []
        samples = self.contents.samples * self.contents.channels
        for channel, label in enumerate(self.contents.sample_labels):
            start, end = self.contents.display_range(partial(stored_plane, channel))
            limits = np.iinfo(array.dtype) if array.dtype.kind in "ui" else None
            window = {"start": start, "end": end, "min": start, "max": end}
            if limits:
                window |= {"min": min(limits.min, start), "max": max(limits.max, end)}
            colour = _COLOURS.get(samples[channel], "FFFFFF")
            channels.append({"label": label or f"channel {channel}", "color": colour, "window": window, "active": True})
        group.attrs["omero"] = {"version": "0.4", "channels": channels}
        put_in_place(draft, path)

    def _multiscale(self) -> dict[str, Any]:
        from yaozarrs import DimSpec, v04

        axes = []
        for letter in "TCZYX":
            if scale := self.contents.scale(letter):
                unit = "second" if letter == "T" else "micrometer"
                axes.append(DimSpec(name=letter.lower(), unit=unit, scale=scale.step, translation=scale.origin))
            else:
                axes.append(DimSpec(name=letter.lower()))
        multiscale = v04.Multiscale.from_dims(axes, name=self.contents.result.name)
        return multiscale.model_dump(mode="json", exclude_none=True)
