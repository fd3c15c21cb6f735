"""Writing ImageJ hyperstacks, which Fiji opens at any size.

The file is laid out first and its planes are filled in afterwards, in any order and from any process.
"""

import json
import os
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...core.errors import LapepiError
from ..hyperstack import Hyperstack
from .tiff import INFO_KEY

_WIDENED = {"int8": "int16", "uint8": "uint8", "uint16": "uint16", "int16": "int16"}


def _stored(stack: Hyperstack) -> tuple[np.dtype, bool]:
    """The nearest type that ImageJ has, and whether colours stay together: it knows only 8-bit RGB."""
    dtype = np.dtype(_WIDENED.get(stack.dtype.name, "float32")).newbyteorder("<")
    return dtype, stack.dtype == np.uint8 and stack.samples == ("red", "green", "blue")


def create(stack: Hyperstack, path: Path) -> None:
    dtype, rgb = _stored(stack)
    names = stack.channel_labels[:: 3 if rgb else 1]
    names = [name.removesuffix("red").strip() for name in names] if rgb else names
    metadata: dict[str, Any] = {
        "axes": "TZCYXS",
        "Info": INFO_KEY + json.dumps(stack.description) + "\n",
        "Labels": [f"{label} {name}".strip() for label in stack.labels for name in names] * stack.frames,
        "mode": "composite" if "red" in stack.samples else "grayscale",
    }
    metadata |= {"unit": "um"} if stack.pixel_size else {}
    metadata |= {"spacing": stack.spacing, "zorigin": -stack.origin / stack.spacing} if stack.spacing else {}
    metadata |= {"finterval": interval} if (interval := stack.description["frame_interval"]) else {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*truncating ImageJ file")  # ImageJ's own way to pass 4 GB
        tifffile.imwrite(
            path,
            shape=(stack.frames, len(stack.labels), len(names), *stack.shape, 3 if rgb else 1),
            dtype=dtype,
            byteorder="<",
            imagej=True,
            photometric="rgb" if rgb else "minisblack",
            resolution=(1 / stack.pixel_size,) * 2 if stack.pixel_size else None,
            metadata=metadata,
        )


def fill(stack: Hyperstack, path: Path, t: int) -> Generator[int, None, None]:
    dtype, rgb = _stored(stack)
    with tifffile.TiffFile(path) as file:
        start = file.pages.first.dataoffsets[0]
    size = stack.shape[0] * stack.shape[1] * len(stack.samples) * dtype.itemsize
    with path.open("r+b") as output:
        for c, first, planes in stack.blocks(t):
            for z, plane in enumerate(planes, first):
                stored = np.ascontiguousarray(plane if rgb else np.moveaxis(plane, -1, 0), dtype)
                if stack.dtype.kind != "f" and dtype.kind == "f" and np.abs(stored).max() > 2**24:
                    raise LapepiError(
                        f"ImageJ's TIFF cannot hold {stack.dtype} counts above 2²⁴ exactly: save as .ome.zarr."
                    )
                output.seek(start + ((t * len(stack.labels) + z) * stack.channels + c) * size)
                output.write(stored.data)
            yield len(planes)
        output.flush()
        os.fsync(output.fileno())
