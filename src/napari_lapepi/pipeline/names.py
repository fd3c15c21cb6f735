"""What a job's results are called on disk."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..core.errors import LapepiError
from ..core.files import PathLike
from ..simulation.specimens import SAMPLE_PREFIX
from .steps import STEPS

if TYPE_CHECKING:
    from .job import Job

Format = Literal["tiff", "zarr"]

_SUFFIXES = {"tiff": ".lf.tif", "zarr": ".ome.zarr"}
_TABLE_SUFFIX = ".csv"


def output_names(job: "Job", source: PathLike, format: Format = "tiff") -> dict[str, str]:
    """A file name for each of the job's results, such as NAME-dense.lf.tif."""
    if format not in _SUFFIXES:
        raise LapepiError(f"There is no format {format!r}: choose tiff or zarr.")
    path = Path(str(source).removeprefix(SAMPLE_PREFIX)).absolute()
    plain_folder = path.is_dir() and path.suffix.lower() != ".zarr"  # a dot in its name starts no suffix
    stem = path.name if plain_folder else path.stem.removesuffix(".ome").removesuffix(".lf")
    names = {}
    for name, label in job.labels().items():
        is_table = name in STEPS and STEPS[name].gives == "a table"
        names[name] = f"{stem}-{label}{_TABLE_SUFFIX if is_table else _SUFFIXES[format]}"
    return names


def source_path(source: PathLike) -> Path:
    """A name for an input that means the same in every process."""
    return Path(source) if str(source).startswith(SAMPLE_PREFIX) else Path(source).absolute()
