"""Zeiss's CZI files, through the czifile library. Each picture is a block with its own place along every axis."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from ...core.errors import LapepiError
from ..problems import vendor_library
from ..stack import Stack, holding_open
from .axes import choose, micrometres, names_if_complete, seconds
from .placed import stack_of_placed

_ZSTD = 5
_ZSTD_WITH_HEADER = 6
"""The compressions that ZEN uses today. czifile undoes the others."""


def open_czi(path: Path, choice: int | None) -> Stack:
    file = vendor_library("czifile").CziFile(str(path))
    return holding_open(file, lambda: _stack(path, file, choice))


def _stack(path: Path, file: Any, choice: int | None) -> Stack:
    # A scene's tiles are stage positions too: stitched frames would not hold a light field.
    positions: dict[tuple[int, int], list[Any]] = {}
    for block in file.subblock_directory:
        if block.stored_shape == block.shape:  # the others are smaller previews
            positions.setdefault((_place(block).get("S", 0), block.mosaic_index or 0), []).append(block)
    options = [(f"scene {scene}, tile {tile}", blocks) for (scene, tile), blocks in sorted(positions.items())]
    blocks = choose(path, options, choice)
    if len({(block.shape, block.dtype) for block in blocks}) > 1:
        raise LapepiError("Its pictures differ in size or type: save each channel by itself.")
    sizes = dict(zip(blocks[0].axes, blocks[0].shape, strict=True))
    shape = (sizes["Y"], sizes["X"], sizes["0"]) if sizes["0"] > 1 else (sizes["Y"], sizes["X"])
    lock = threading.Lock()

    def read(block: Any) -> NDArray:
        with lock:
            return _pixels(block).reshape(shape)

    placed = [(_place(block), block) for block in blocks]
    stack = stack_of_placed(path, placed, read, shape, np.dtype(blocks[0].dtype).base)
    header = ElementTree.fromstring(file.metadata() or "<none/>")
    names = [channel.get("Name") for channel in header.iterfind(".//Image/Dimensions/Channels/Channel")]
    return replace(
        stack,
        pixel_size=micrometres(header.findtext(".//Scaling/Items/Distance[@Id='X']/Value"), "m"),
        z_spacing=micrometres(header.findtext(".//Scaling/Items/Distance[@Id='Z']/Value"), "m"),
        frame_interval=_interval(file, header, stack.frames),
        channel_names=names_if_complete(names, stack.channels),
    )


def _place(block: Any) -> dict[str, int]:
    return {axis: start for axis, start in zip(block.axes, block.start, strict=True) if axis not in "YX0"}


def _pixels(block: Any) -> NDArray:
    segment = block.data_segment()
    if block.compression not in (_ZSTD, _ZSTD_WITH_HEADER):
        return segment.data()
    content = segment.data(raw=True)
    header = content[: content[0]] if block.compression == _ZSTD_WITH_HEADER else b""
    octets = np.frombuffer(imagecodecs.zstd_decode(content[len(header) :]), np.uint8)
    if header[1:] == b"\1\1":  # all low bytes were stored before all high ones
        octets = octets.reshape(2, -1).T.ravel()
    pixels = octets.view(np.dtype(block.dtype).base).reshape(block.shape)
    samples = pixels.shape[-1]
    return pixels[..., [2, 1, 0, 3][:samples]] if samples > 1 else pixels  # colours are stored from blue to red


def _interval(file: Any, header: ElementTree.Element, frames: int) -> float | None:
    """From the time stamps, or else as it was planned."""
    for attachment in file.attachment_directory:
        if attachment.name == "TimeStamps" and frames > 1:
            stamps = attachment.data_segment().data()[:frames]
            if len(stamps) == frames:
                return seconds((stamps[-1] - stamps[0]) / (frames - 1), "s")
    return seconds(header.findtext(".//Image/Dimensions/T/Positions/Interval/Increment"), "s")
