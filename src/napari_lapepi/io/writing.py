"""`write`, and the export in steps that it shares with batches."""

from collections.abc import Generator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

from ..calibration.survey import as_light_field
from ..compute.progress import Progress, no_progress
from ..core.arrays import Array
from ..core.errors import LapepiError
from ..core.files import PathLike, drafting, writing
from ..core.result import Result
from .exports.contents import Contents, ExportLayout
from .formats import tables, view_folder
from .formats.imagej import ImageJWriter
from .formats.ome_zarr import ZarrWriter
from .formats.pictures import TIFF_SUFFIXES, open_picture
from .formats.zarr_reading import is_zarr, open_zarr
from .problems import reading
from .targets import check_target

__all__ = ["Export", "ExportLayout", "check_target", "stored_job", "write"]


def write(
    item: Result | Array, path: PathLike, *, layout: ExportLayout = "stack", progress: Progress | None = None
) -> Path:
    """Save any result. An existing file is replaced only when the new one is whole, and never if it is an input.

    Parameters
    ----------
    item
        A light field, a stack, a map or traces, or a (V, U, Y, X) array of views. Lazy data is computed and written
        piece by piece.
    path
        NAME.lf.tif or any other .tif for Fiji, or NAME.ome.zarr. For traces, NAME.csv or NAME.nwb.
    layout
        For light fields: "stack" has the views row by row as Z, "lenslet-mosaic" and "view-mosaic" make one
        picture of them, and "views" makes `path` a folder with one TIFF for each.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    Path
        Of the finished file or folder.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import napari_lapepi as lapepi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = lapepi.write(lapepi.LightField(np.ones((3, 3, 8, 8))), f"{folder}/field.ome.zarr")
    ...     lapepi.read(path).grid
    (3, 3)
    """
    result = item if isinstance(item, Result) else as_light_field(item)
    export = Export(result, path, layout)
    check_target(path, layout, result.sources)
    frames = range(result.length("T"))
    done = 0
    with drafting(export.path) as draft:
        export.create(draft)
        with closing(export.fill(draft, frames)) as blocks:
            for planes in blocks:
                done += planes
                (progress or no_progress)(done, len(frames) * export.planes_per_frame)
        export.finish(draft)
    return export.path


class Writer(Protocol):
    """The three steps of `Export`, in one format."""

    def create(self, draft: Path) -> None: ...

    def fill(self, draft: Path, frames: range) -> Generator[int, None, None]: ...

    def finish(self, draft: Path, path: Path) -> None: ...


class Export:
    """One result on its way to `path`, through a draft that must lie on the same drive.

    `job` is stored with it, for `stored_job`. Call `check_target` before any work is spent on the result.
    """

    def __init__(self, result: Result, path: PathLike, layout: ExportLayout = "stack", job: str | None = None) -> None:
        self.result = result
        self.path = Path(path)
        self.layout = layout
        if layout != "stack" and "VU" not in result.axes:
            raise LapepiError(f"layout={layout!r} is not possible for {result.name}, which has no views: leave it out.")
        has_pictures = "YX" in result.axes
        suffix = "" if layout == "views" else self.path.suffix.lower()
        if has_pictures == (suffix in tables.FORMATS):
            endings = ".lf.tif or .ome.zarr" if has_pictures else " or ".join(tables.FORMATS)
            raise LapepiError(f"Cannot save {result.name} as {self.path.name}: end the name in {endings}.")

        self._writer: Writer
        if not has_pictures:
            self._writer = tables.TableWriter(result, job)
            self.planes_per_frame = 1
            return
        contents = Contents(result, layout, job)
        self.planes_per_frame = contents.channels * contents.pages
        if layout == "views":
            self._writer = view_folder.ViewFolderWriter(contents)
        elif suffix == ".zarr":
            self._writer = ZarrWriter(contents)
        else:
            self._writer = ImageJWriter(contents)

    def create(self, draft: Path) -> None:
        """Lay out the draft, without computing anything."""
        with writing(self.path):
            self._writer.create(draft)

    def fill(self, draft: Path, frames: range) -> Generator[int, None, None]:
        """Write some time points, and give the number of planes after each block.

        Any process may do this, in any order and more than once. Lazy data is read in whole Dask chunks.
        """
        with writing(self.path):
            yield from self._writer.fill(draft, frames)

    def finish(self, draft: Path) -> None:
        """Complete the draft once all time points are in it, and give it its name."""
        with writing(self.path):
            check_target(self.path, self.layout)  # files may have been put there meanwhile
            self._writer.finish(draft, self.path)


def stored_job(path: PathLike) -> str | None:
    """The job that an export was written with. None for anything else, also for a file that cannot be read."""
    path = Path(path)
    try:
        with reading(path):
            description = _stored_description(path)
    except LapepiError:
        return None
    return description.get("job") if description else None


def _stored_description(path: Path) -> Mapping[str, Any] | None:
    suffix = path.suffix.lower()
    if view_folder.is_export(path):
        return view_folder.open_export(path).description
    if suffix in tables.FORMATS:
        return tables.FORMATS[suffix].read_description(path)
    if suffix in TIFF_SUFFIXES:
        return open_picture(path).description
    return open_zarr(path, None).description if is_zarr(path) else None
