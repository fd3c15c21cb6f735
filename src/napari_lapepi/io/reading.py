"""`read` and `load`: from a path to a light field, or to whatever an export holds."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..calibration.cameras import CameraCalibration
from ..calibration.survey import as_light_field, turned
from ..core.arrays import Array
from ..core.errors import LapepiError
from ..core.files import PathLike
from ..core.lightfield import LightField
from ..core.optics import AnyOptics
from ..core.result import Result
from .arrays import stack_of_array
from .calibrations import SUFFIX, load_calibration, read_optics
from .decoding import from_pictures
from .decoding.masks import pack, unpack
from .exports import restore
from .formats import tables
from .hints import AnyCalibration, Bayer, Hints, Layout
from .problems import reading
from .sources import Source, holds_frames, open_files, open_source

Paths = PathLike | Sequence[PathLike]


def read(
    path: Paths,
    *,
    grid: tuple[int, int] | None = None,
    layout: Layout | None = None,
    lenslet_pitch: float | None = None,
    white: PathLike | None = None,
    dark: PathLike | None = None,
    calibration: AnyCalibration | PathLike | None = None,
    centres: ArrayLike | PathLike | None = None,
    optics: AnyOptics | dict[str, Any] | PathLike | None = None,
    wavelength: float | Sequence[float] | None = None,
    scan: int | None = None,
    bayer: Bayer | None = None,
    pixel_size: float | None = None,
    series: int | None = None,
    rectify: bool = True,
    serpentine: bool | None = None,
    transpose: bool = False,
    flip_v: bool = False,
    flip_u: bool = False,
    fill_missing: bool = False,
) -> LightField:
    """Open a light field. A time-lapse is read lazily, a time point at a time.

    Most recordings need no keyword. What the reader decided for itself is in the result's `notes`.

    Parameters
    ----------
    path
        An image file, a folder, or some files of one folder. docs/files.md lists what opens.
    grid
        The (rows, columns) of views in a stack, a folder or a mosaic.
    layout
        How one picture holds all the views: "lenslet-mosaic", "view-mosaic" or "fourier".
    lenslet_pitch
        Pixels across one lenslet, if known. It is checked against the frame.
    white
        A frame of an evenly lit field. It shows where the lenses lie, and evens out the brightness.
    dark
        A frame without light, to subtract.
    calibration
        From `calibrate`, or a file: one that `save_calibration` wrote, LFDisplay's NAME-lenslet.txt or an .lfc.
    centres
        A Fourier microscope's lenses: (K, 2) as (y, x) in pixels, or a CSV file.
    optics
        The instrument, which gives micrometres, or whatever `read_optics` takes.
    wavelength
        Of the recorded light in nm, or one for each channel, for optics whose file does not give it.
    scan
        For a scanning microscope: each scan × scan frames are woven into one set of finer views.
    bayer
        The colours of the top left 2×2 pixels of a colour sensor's raw frame, or "none" for a grey sensor.
    pixel_size
        Micrometres of the specimen for one pixel of a view.
    series
        Which series or stage position of the file, counted from 0.
    rectify
        Measure whether separate views obey one geometry, and correct them where they clearly do not. False gives the
        raw views, or applies a `calibration` unchecked.
    serpentine
        Whether every second row of views runs backwards.
    transpose, flip_v, flip_u
        Swap the rows and columns of views, and reverse the order of either.
    fill_missing
        Accept a folder that lacks views. `reconstruct` then synthesizes them.

    Returns
    -------
    LightField
        With (V, U, Y, X) views, after time and channels and before colour.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import tifffile
    >>> import napari_lapepi as lapepi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tifffile.imwrite(f"{folder}/views.tif", np.ones((6, 32, 40), np.uint16))
    ...     lapepi.read(f"{folder}/views.tif", grid=(2, 3)).data.shape
    (2, 3, 32, 40)
    """
    item = load(**locals())
    if not isinstance(item, LightField):
        raise LapepiError(f"{path} holds a {type(item).__name__}, not a light field: open it with load().")
    return item


def load(
    path: Paths,
    *,
    grid: tuple[int, int] | None = None,
    layout: Layout | None = None,
    lenslet_pitch: float | None = None,
    white: PathLike | None = None,
    dark: PathLike | None = None,
    calibration: AnyCalibration | PathLike | None = None,
    centres: ArrayLike | PathLike | None = None,
    optics: AnyOptics | dict[str, Any] | PathLike | None = None,
    wavelength: float | Sequence[float] | None = None,
    scan: int | None = None,
    bayer: Bayer | None = None,
    pixel_size: float | None = None,
    series: int | None = None,
    rectify: bool = True,
    serpentine: bool | None = None,
    transpose: bool = False,
    flip_v: bool = False,
    flip_u: bool = False,
    fill_missing: bool = False,
) -> Result:
    """Open any export, such as a volume, a depth map or traces, or else a light field.

    Parameters
    ----------
    path
        A file or a folder.
    grid, layout, lenslet_pitch, white, dark, calibration, centres, optics, wavelength, scan, bayer, pixel_size, series
        For a light field, as in `read`.
    rectify, serpentine, transpose, flip_v, flip_u, fill_missing
        Likewise.

    Returns
    -------
    Result
        Of the kind that was written.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import napari_lapepi as lapepi
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = lapepi.write(lapepi.LightField(np.ones((3, 3, 8, 8), np.uint8)), f"{folder}/field.lf.tif")
    ...     lapepi.load(f"{folder}/field.lf.tif").axes
    'VUYX'
    """
    hints = Hints(**{name: value for name, value in locals().items() if name != "path"})
    first = _paths(path)[0]
    if table := tables.FORMATS.get(first.suffix.lower()):
        return table.load(first)
    return interpret(locate(path, hints))


def read_array(
    data: Array,
    axes: str,
    hints: Hints | None = None,
    *,
    name: str = "array",
    pixel_size: float | None = None,
    frame_interval: float | None = None,
    channel_names: Sequence[str] = (),
) -> LightField:
    """Open an array in memory as `read` opens a file.

    Parameters
    ----------
    data
        A NumPy array, or a Dask array, which is read a time point at a time.
    axes
        A letter for each axis, in any order: T for time, C for channels, Y and X, and S for colour. Separate views have
        K for a run of them, or V and U for their rows and columns. Without those, each picture is a whole frame.
    hints
        The keywords of `read`.
    name, frame_interval, channel_names
        As for `LightField`.
    pixel_size
        Micrometres of the specimen for one pixel of `data`.

    Returns
    -------
    LightField

    Examples
    --------
    >>> read_array(np.ones((2, 50, 60)), "TYX", Hints(layout="lenslet-mosaic", grid=(5, 5))).data.shape
    (2, 5, 5, 10, 12)
    """
    details = {"pixel_size": pixel_size, "frame_interval": frame_interval, "channel_names": tuple(channel_names)}
    stack = stack_of_array(data, axes, name, **details)
    given = hints or Hints()
    hints = _loaded(given)
    with reading(stack.path):
        frames = not stack.grid and (hints.whole_frames or "K" not in axes)
        field = from_pictures(stack, hints, frames)
    return replace(_finished(field, hints, given), name=name)


def locate(path: Paths, hints: Hints) -> Source:
    """The pictures that a path holds, and the hints that the files around them add."""
    paths = _paths(path)
    # What a calibration is for decides how a folder is read.
    calibration = _loaded(hints.updated(optics=None)).calibration
    is_cameras = isinstance(calibration, CameraCalibration)
    own = hints.updated(calibration=calibration, grid=calibration.grid) if is_cameras else hints  # type: ignore[union-attr]
    with reading(paths[0] if len(paths) == 1 else paths[0].parent):
        source = open_source(paths[0], own) if len(paths) == 1 else open_files(paths, own)
    return source._replace(hints=hints) if is_cameras else source


def interpret(source: Source, reuse: bool = True) -> Result:
    """What the pictures are. Without `reuse`, a calibration that lies beside them is passed over."""
    stack, given, absent = source
    if not reuse:
        given = given.updated(calibration=None)
    elif given.rectify and not (given.whole_frames or given.calibration):
        given = given.updated(calibration=_calibration_of_folder(stack.path))
    hints = _loaded(given)
    with reading(stack.path):
        if stack.description and (hints.grid is None or stack.description.get("grid") == list(hints.grid)):
            item = restore(stack)
            if not isinstance(item, LightField):
                return item
            if hints.serpentine:
                raise LapepiError("It is an export, whose views are in order: leave serpentine out.")
            field = as_light_field(item)
        else:
            frames = not isinstance(hints.calibration, CameraCalibration) and holds_frames(stack, hints)
            field = from_pictures(stack, hints, frames, absent)
    return _finished(field, hints, given)


def _paths(path: Paths) -> list[Path]:
    paths = sorted(map(Path, path)) if isinstance(path, list | tuple) else [Path(path)]  # type: ignore[arg-type]
    if not paths:
        raise LapepiError("No file was given: name a file or a folder.")
    return paths


def _loaded(hints: Hints) -> Hints:
    """With the optics and the calibration in place of their files. An .lfc is read along with the frames."""
    calibration = hints.calibration
    if isinstance(calibration, Path) and calibration.suffix.lower() != ".lfc":
        calibration = load_calibration(calibration)
    return hints.updated(calibration=calibration, optics=hints.optics and read_optics(hints.optics))


def _calibration_of_folder(folder: Path) -> Path | None:
    """A camera array's calibration, if it is the only one that lies in the folder of its views."""
    if not folder.is_dir():
        return None
    files = [path for path in folder.iterdir() if path.name.lower().endswith(SUFFIX) and not path.name.startswith(".")]
    files = [path for path in files if load_calibration(path).kind == "cameras"]
    if len(files) > 1:
        raise LapepiError(f"{folder} holds several calibrations: choose one with calibration= (--calibration).")
    return files[0] if files else None


def _finished(field: LightField, hints: Hints, given: Hints) -> LightField:
    """With what the loaded hints say about any light field, and with every file that the `given` ones name."""
    if isinstance(hints.optics, AnyOptics):
        field = field.with_optics(hints.optics)
    if hints.wavelength:
        if field.optics is None:
            raise LapepiError(f"A wavelength is one of the optics, and {field.name} has none: give them too (optics=).")
        field = replace(field, optics=field.optics.updated(wavelength=hints.wavelength))
    named: list[Any] = [given.white, given.dark, given.calibration, given.centres, given.optics]
    named += [getattr(field.calibration, frame, None) for frame in ("white", "dark", "napari_lf")]
    sources = dict.fromkeys([*field.sources, *(path for path in named if isinstance(path, Path))])
    field = replace(field, pixel_size=hints.pixel_size or field.pixel_size, sources=tuple(sources))
    order = {"transpose": hints.transpose, "flip_v": hints.flip_v, "flip_u": hints.flip_u}
    if any(order.values()) and field.packed_coverage:
        field = replace(field, packed_coverage=_turned_coverage(field, order))
    return turned(field, **order)


def _turned_coverage(field: LightField, order: dict[str, bool]) -> str | None:
    """A part of a recording that was exported no longer lines up with its coverage once its views are reordered."""
    masks = unpack(field.packed_coverage or "")
    if masks.shape[:2] != field.grid:
        return None
    as_views = LightField(masks.view(np.uint8), geometry=field.geometry)
    return pack(np.asarray(turned(as_views, **order).data, bool))
