"""Exports as a folder with one TIFF for each view, and one subfolder for each time point and channel."""

import json
import math
from collections.abc import Generator
from pathlib import Path
from typing import Any

import tifffile
from numpy.typing import NDArray

from ..hyperstack import Hyperstack
from ..problems import reading
from ..stack import Stack

_NOTES = "lightfield.json"


def is_export(folder: Path) -> bool:
    return (folder / _NOTES).is_file()


def holds_only_the_export(folder: Path) -> bool:
    return is_export(folder) and all(
        path.is_dir() or path.name == _NOTES or path.match("view_*_*.tif") for path in folder.rglob("[!.]*")
    )


def create(stack: Hyperstack, path: Path) -> None:
    path.mkdir()
    (path / _NOTES).write_text(
        json.dumps(stack.description | {"frames": stack.frames, "channels": stack.channels}, indent=2)
    )


def fill(stack: Hyperstack, path: Path, t: int) -> Generator[int, None, None]:
    for c, first, planes in stack.blocks(t):
        for z, plane in enumerate(planes, first):
            file = path / _name(stack.description, t, c, z)
            file.parent.mkdir(exist_ok=True)
            colour = len(stack.samples) > 1
            tifffile.imwrite(file, plane if colour else plane[..., 0], photometric="rgb" if colour else "minisblack")
        yield len(planes)


def open_export(folder: Path) -> Stack:
    notes = json.loads((folder / _NOTES).read_bytes())

    def plane(t: int, c: int, z: int) -> NDArray:
        with reading(file := folder / _name(notes, t, c, z)):
            return tifffile.imread(file)

    first, pages = plane(0, 0, 0), math.prod(notes["grid"])
    return Stack(folder, plane, first.shape, first.dtype, notes["frames"], notes["channels"], pages, description=notes)


def _name(description: dict[str, Any], t: int, c: int, z: int) -> Path:
    v, u = divmod(z, description["grid"][1])
    subfolder = "_".join([f"t{t:05}"] * ("T" in description["axes"]) + [f"c{c}"] * ("C" in description["axes"]))
    return Path(subfolder, f"view_{v:03}_{u:03}.tif")
