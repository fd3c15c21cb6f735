"""`calibrate`: measuring an instrument of any kind once, for a whole experiment."""

from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray

from ..calibration.cameras import CameraCalibration
from ..calibration.fourier import FourierCalibration, NoLensesFound, find_lenses
from ..calibration.lenslets.calibration import Calibration, find_calibration
from ..calibration.lenslets.detection import NoGridFound
from ..calibration.pictures import as_grey
from ..core.errors import LapepiError
from ..core.files import PathLike
from ..core.optics import AnyOptics, CameraOptics, FourierOptics
from .calibrations import read_optics
from .decoding.corrections import correction_frame
from .decoding.fourier_lenses import lenses_of_white
from .formats.pictures import open_picture
from .hints import AnyCalibration, Bayer, Hints
from .problems import FileProblem, NeedsHints, reading
from .reading import interpret, locate
from .sources import holds_frames


def calibrate(
    white: PathLike,
    dark: PathLike | None = None,
    *,
    optics: AnyOptics | dict[str, Any] | PathLike | None = None,
    lenslet_pitch: float | None = None,
    fourier: bool | None = None,
    specimen: bool = False,
    centres: ArrayLike | PathLike | None = None,
    grid: tuple[int, int] | None = None,
    bayer: Bayer | None = None,
) -> AnyCalibration:
    """Find a microscope's lenslet grid or Fourier lenses, or align the cameras of an array.

    Parameters
    ----------
    white
        For a microscope, a frame of an evenly lit field; several pages are averaged. A Fourier microscope's may also be
        the focus series of one bead. For a camera array, the folder or the stack of its views of a scene with detail at
        several depths, or of a checkerboard.
    dark
        A microscope's frame without light.
    optics
        The optics to keep with the calibration, or a file that holds them.
    lenslet_pitch
        The expected pixels across a lenslet, as a check.
    fourier
        Whether each of the microscope's discs is a whole view. By default their size decides.
    specimen
        The microscope's frame shows a specimen, so it tells where the lenses lie but does not even out the brightness.
    centres
        A Fourier microscope's lenses, where they are known: (K, 2) as (y, x), or a CSV file.
    grid
        The rows and columns of a camera array, where its file names and its parallax do not tell.
    bayer
        The colours of the top left 2×2 pixels of a colour sensor's raw frames.

    Returns
    -------
    Calibration, FourierCalibration or CameraCalibration
        For `save_calibration`, and for ``read(..., calibration=)``. Printed, it reports its residual.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import tifffile
    >>> import napari_lapepi as lapepi
    >>> y, x = np.indices((200, 200)) % 100 - 49.5
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tifffile.imwrite(f"{folder}/white.tif", np.uint16(1000 * (np.hypot(y, x) < 45)))
    ...     print(lapepi.calibrate(f"{folder}/white.tif"))
    4 lenses in a square layout, 100.0 px apart
    """
    path = Path(white)
    hints = Hints(
        dark=dark,
        optics=optics and read_optics(optics),
        lenslet_pitch=lenslet_pitch,
        layout="fourier" if fourier else None,
        centres=centres,
        grid=grid,
        bayer=bayer,
    )
    if _shows_cameras(path, hints, fourier):
        return _by_reading(path, hints)
    if hints.centres is not None:
        return _by_reading(path, hints.updated(white=None if specimen else path, rectify=specimen))
    if isinstance(hints.optics, FourierOptics):
        fourier = True

    found: Calibration | FourierCalibration | None = None
    if fourier is not False and not lenslet_pitch and not specimen:
        try:
            found = lenses_of_white(path, declared=bool(fourier))
        except NoLensesFound:
            fourier = fourier or False
    if found is None:
        frame = open_picture(path).clearest_plane() if specimen else correction_frame(path)
        if hints.dark:
            frame = as_grey(frame) - as_grey(correction_frame(hints.dark, frame.shape))
        found = calibrate_frame(path, frame, lenslet_pitch, fourier).updated(white=None if specimen else path)
    if specimen and isinstance(found, FourierCalibration):
        return _by_reading(path, hints.updated(layout="fourier"))
    if hints.optics and hints.optics.kind != found.kind:  # type: ignore[union-attr]
        raise FileProblem(path, f"It shows {found}, and the optics are of another kind of instrument: check them.")
    return found.updated(optics=hints.optics, dark=hints.dark, bayer=bayer)


def calibrate_frame(
    path: Path, frame: NDArray, pitch: float | None = None, fourier: bool | None = None
) -> Calibration | FourierCalibration:
    """The lenslet grid or the Fourier lenses of a frame in memory. `path` names it in messages."""
    with reading(path):
        if fourier or (fourier is None and not pitch):
            try:
                return find_lenses(frame, declared=bool(fourier))
            except NoLensesFound as error:
                if fourier:
                    remedy = "give a white frame, or the lenses' centres (centres=)."
                    raise NeedsHints(path, f"{str(error).capitalize()}: {remedy}") from None
        try:
            return find_calibration(frame, pitch)
        except NoGridFound as error:
            raise NeedsHints(path, f"{str(error).capitalize()}: give a white frame of an evenly lit field.") from None


def _shows_cameras(path: Path, hints: Hints, fourier: bool | None) -> bool:
    """Whether the path holds separate views, rather than a microscope's frames."""
    if hints.grid or isinstance(hints.optics, CameraOptics) or path.is_dir():
        return True
    if hints.whole_frames or fourier is not None:
        return False
    stack = open_picture(path)
    return stack.pages > 1 and not stack.z_spacing and not holds_frames(stack, hints)


def _by_reading(path: Path, hints: Hints) -> AnyCalibration:
    """The calibration that opening the recording makes."""
    field: Any = interpret(locate(path, hints), reuse=False)
    calibration = getattr(field, "hints", None) and field.hints.calibration
    if not isinstance(calibration, AnyCalibration):
        raise LapepiError(f"{path} is an export or a mosaic, which needs no calibration: give the raw recording.")
    if isinstance(calibration, CameraCalibration):
        if calibration.residual is None:
            raise FileProblem(
                path, "Its views could not be matched: calibrate with an opaque scene that has detail all over."
            )
        return calibration.updated(optics=hints.optics)
    return calibration
