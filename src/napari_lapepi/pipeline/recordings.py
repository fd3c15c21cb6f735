"""Listing the recordings in a folder, for a batch on all of them."""

from pathlib import Path

from ..core.files import PathLike
from ..io.formats.pictures import SUFFIXES
from .job import Job
from .names import Format, output_names


def recordings_in(folder: PathLike, job: Job) -> list[Path]:
    """The pictures and the folders in a folder, but for hidden ones, the job's own files and its results."""
    found = [
        path
        for path in sorted(Path(folder).iterdir())
        if not path.name.startswith(".") and (path.is_dir() or path.suffix.lower() in SUFFIXES)
    ]
    formats: tuple[Format, ...] = ("tiff", "zarr")
    results = {name for path in found for format in formats for name in output_names(job, path, format).values()}
    named = {path.resolve() for path in job.files()}
    return [path for path in found if path.name not in results and path.resolve() not in named]
