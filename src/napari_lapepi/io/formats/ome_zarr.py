"""OME-Zarr 0.4 exports: (t, c, z, y, x) with one chunk for each plane."""

import json
from collections.abc import Generator
from pathlib import Path

import numpy as np

from ..hyperstack import Hyperstack
from ..stack import Stack

_KEY = "napari-lapepi"


def is_export(folder: Path) -> bool:
    attributes = folder / ".zattrs"
    return attributes.is_file() and _KEY in json.loads(attributes.read_bytes())


def create(stack: Hyperstack, path: Path) -> None:
    import zarr

    interval = stack.description["frame_interval"]
    steps = {"t": interval, "c": None, "z": stack.spacing, "y": stack.pixel_size, "x": stack.pixel_size}
    axes = [
        {"name": name, "type": {"t": "time", "c": "channel"}.get(name, "space")}
        | ({"unit": "second" if name == "t" else "micrometer"} if step else {})
        for name, step in steps.items()
    ]
    transforms = [
        {"type": "scale", "scale": [step or 1.0 for step in steps.values()]},
        {"type": "translation", "translation": [0.0, 0.0, stack.origin, 0.0, 0.0]},
    ]
    image = {
        "version": "0.4",
        "name": stack.description["name"],
        "axes": axes,
        "datasets": [{"path": "0", "coordinateTransformations": transforms}],
    }
    group = zarr.create_group(str(path), zarr_format=2, attributes={"multiscales": [image], _KEY: stack.description})
    group.create_array(
        "0",
        shape=(stack.frames, stack.channels * len(stack.samples), len(stack.labels), *stack.shape),
        chunks=(1, 1, 1, *stack.shape),
        dtype=stack.dtype,
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )


def fill(stack: Hyperstack, path: Path, t: int) -> Generator[int, None, None]:
    import zarr

    array, samples = zarr.open_array(str(path / "0"), mode="r+"), len(stack.samples)
    for c, z, planes in stack.blocks(t):
        array[t, c * samples : (c + 1) * samples, z : z + len(planes)] = np.moveaxis(planes, -1, 0)
        yield len(planes)


def open_export(folder: Path) -> Stack:
    import zarr

    array = zarr.open_array(str(folder / "0"), mode="r")
    frames, channels, pages, *shape = array.shape
    description = json.loads((folder / ".zattrs").read_bytes())[_KEY]
    return Stack(
        folder,
        lambda t, c, z: np.asarray(array[t, c, z]),
        tuple(shape),
        array.dtype,
        frames,
        channels,
        pages,
        description=description,
    )
