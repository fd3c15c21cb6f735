"""Exports as a folder with one TIFF for each view, and one subfolder for each time point and channel."""

import json
import math
import re
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

import tifffile
from numpy.typing import NDArray

from ...core.files import put_in_place
from ..exports.contents import Contents
from ..problems import FileProblem, reading
from ..stack import Stack

_NOTES = "lightfield.json"

OWN_FILES = re.compile(r"lightfield\.json|((t\d+_c\d+|t\d+|c\d+)/)?view_\d{3,}_\d{3,}\.tif")


def is_export(folder: Path) -> bool:
    return (folder / _NOTES).is_file()


class ViewFolderWriter:
    """Writes each view in its own type, with its colours together."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    def create(self, draft: Path) -> None:
        draft.mkdir(exist_ok=True)
        counts = {"frames": self.contents.frames, "channels": self.contents.channels}
        (draft / _NOTES).write_text(json.dumps(self.contents.description | counts, indent=2))

    def fill(self, draft: Path, frames: range) -> Generator[int, None, None]:
        for block in self.contents.blocks(frames):
            for t, c, z, plane in block.one_by_one():
                file = draft / _name(self.contents.description, t, c, z)
                file.parent.mkdir(exist_ok=True)
                if plane.shape[-1] > 1:
                    tifffile.imwrite(file, plane, photometric="rgb")
                else:
                    tifffile.imwrite(file, plane[..., 0], photometric="minisblack")
            yield block.plane_count

    def finish(self, draft: Path, path: Path) -> None:
        put_in_place(draft, path)


def open_export(folder: Path) -> Stack:
    notes = json.loads((folder / _NOTES).read_bytes())

    def view(t: int, c: int, z: int) -> NDArray:
        with reading(file := folder / _name(notes, t, c, z)):
            return tifffile.imread(file)

    first = view(0, 0, 0)

    def plane(t: int, c: int, z: int) -> NDArray:
        picture = view(t, c, z)
        if (picture.shape, picture.dtype) != (first.shape, first.dtype):
            problem = "Its size or type is not that of the first view: save them all alike."
            raise FileProblem(folder / _name(notes, t, c, z), problem)
        return picture

    return Stack(
        folder,
        plane,
        first.shape,
        first.dtype,
        notes["frames"],
        notes["channels"],
        math.prod(notes["grid"]),
        pixel_size=notes["pixel_size"],
        frame_interval=notes["frame_interval"],
        description=notes,
        sources=(folder,),
    )


def _name(description: Mapping[str, Any], t: int, c: int, z: int) -> Path:
    v, u = divmod(z, description["grid"][1])
    parts = {"T": f"t{t:05}", "C": f"c{c}"}
    subfolder = "_".join(part for axis, part in parts.items() if axis in description["axes"])
    return Path(subfolder, f"view_{v:03}_{u:03}.tif")
