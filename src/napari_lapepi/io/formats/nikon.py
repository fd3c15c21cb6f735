"""Nikon's ND2 files, through the nd2 library."""

import math
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import LapepiError
from ..problems import CUT_SHORT, stopped_early, vendor_library
from ..stack import Stack, holding_open
from .axes import Index, choose, names_if_complete, seconds, stack_along


def open_nd2(path: Path, choice: int | None) -> Stack:
    file = vendor_library("nd2").ND2File(path)
    return holding_open(file, lambda: _stack(path, file, choice))


def _stack(path: Path, file: Any, choice: int | None) -> Stack:
    sizes = dict(file.sizes)
    loops = [axis for axis in sizes if axis not in "CYXS"]  # each step of these is one frame of the file
    frame_shape = [length for axis, length in sizes.items() if axis not in loops]
    notes = []
    recorded = file.attributes.sequenceCount
    planned = math.prod(sizes[axis] for axis in loops)
    if recorded < planned:  # the library would give zeros for the rest
        frames, left_over = divmod(recorded, planned // sizes[loops[0]])
        if loops[0] != "T" or frames == 0:
            raise LapepiError(CUT_SHORT)
        notes = stopped_early(frames, sizes["T"], left_over)
        sizes["T"] = frames
    position = choose(path, [(f"position {number}", number) for number in range(sizes.get("P", 1))], choice)
    lock = threading.Lock()

    def frame_number(index: Index) -> int:
        return int(np.ravel_multi_index(index[: len(loops)], [sizes[axis] for axis in loops])) if loops else 0

    def read(index: Index) -> NDArray:
        with lock:  # a copy, for the frame points into the open file
            return np.array(file.read_frame(frame_number(index)).reshape(frame_shape)[index[len(loops) :]])

    def milliseconds(t: int) -> float:
        index = tuple(t if axis == "T" else 0 for axis in loops)
        return file.frame_metadata(frame_number(index)).channels[0].time.relativeTimeMs

    details: dict[str, Any] = {"timed": "T" in sizes, "notes": tuple(notes)}
    if not file.is_legacy:  # files from before 2010 keep these elsewhere
        channels = file.metadata.channels
        calibrated = channels[0].volume.axesCalibrated
        voxel = file.voxel_size()
        details["channel_names"] = names_if_complete([channel.channel.name for channel in channels], sizes.get("C", 1))
        details["pixel_size"] = voxel.x if calibrated[0] else None
        details["z_spacing"] = voxel.z if "Z" in sizes else None
        if steps := sizes.get("T", 1) - 1:
            details["frame_interval"] = seconds((milliseconds(steps) - milliseconds(0)) / steps, "ms")
    return stack_along(path, "".join(sizes), list(sizes.values()), file.dtype, read, position, **details)
