"""`write`: choosing a format, and putting the finished file in place."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Literal, Protocol, get_args

from ..calibration.survey import as_light_field
from ..compute.progress import Progress, no_progress
from ..core.arrays import Array
from ..core.errors import LapepiError
from ..core.files import PathLike, check_folder, replacing
from ..core.lightfield import LightField
from ..core.result import Result
from .formats import imagej, ome_zarr, view_folder
from .formats.pictures import TIFF_SUFFIXES
from .hyperstack import Hyperstack, hyperstack_of

ExportLayout = Literal["stack", "lenslet-mosaic", "view-mosaic", "views"]


class Format(Protocol):
    def create(self, stack: Hyperstack, path: Path) -> None: ...

    def fill(self, stack: Hyperstack, path: Path, t: int) -> Generator[int, None, None]:
        """Write one time point, and give the number of planes after each block."""


def write(
    item: Result | Array, path: PathLike, *, layout: ExportLayout = "stack", progress: Progress | None = None
) -> Path:
    """Save a light field, a focal stack or a depth map. An existing file is replaced only when the new one is whole.

    Parameters
    ----------
    item
        Lazy data is computed and written piece by piece.
    path
        NAME.lf.tif or any other .tif for Fiji, or NAME.ome.zarr.
    layout
        For light fields: "stack" has the views row by row as Z, "lenslet-mosaic" and "view-mosaic" make one
        picture of them, and "views" makes `path` a folder with one TIFF for each.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.
    """
    path = Path(path)
    form, stack = prepare(item if isinstance(item, Result) else as_light_field(item), path, layout)
    done, total = 0, stack.frames * stack.channels * len(stack.labels)
    with replacing(path) as draft:
        form.create(stack, draft)
        for t in range(stack.frames):
            with closing(form.fill(stack, draft, t)) as blocks:
                for planes in blocks:
                    done += planes
                    (progress or no_progress)(done, total)
    return path


def prepare(item: Result, path: Path, layout: ExportLayout) -> tuple[Format, Hyperstack]:
    if layout not in get_args(ExportLayout) or (layout != "stack" and not isinstance(item, LightField)):
        choices = get_args(ExportLayout) if isinstance(item, LightField) else ("stack",)
        raise LapepiError(f"layout={layout!r} is not possible for {item.name}: choose from {', '.join(choices)}.")
    return format_for(path, layout), hyperstack_of(item, "stack" if layout == "views" else layout)


def format_for(path: Path, layout: ExportLayout = "stack") -> Format:
    """The format that a name asks for, once it is clear that writing there would destroy nothing else."""
    check_folder(path)
    suffix = path.suffix.lower()
    if layout != "views" and suffix not in (*TIFF_SUFFIXES, ".zarr"):
        raise LapepiError(f"Cannot tell a format from the name {path.name}: end it in .lf.tif or .ome.zarr.")
    form: Format = view_folder if layout == "views" else ome_zarr if suffix == ".zarr" else imagej
    ours = (
        form is not imagej and path.is_dir() and (ome_zarr.is_export(path) or view_folder.holds_only_the_export(path))
    )
    if path.is_dir() and not ours and (form is imagej or any(path.iterdir())):
        raise LapepiError(f"{path} is a folder with other files in it, which would be lost: choose a new name.")
    return form
