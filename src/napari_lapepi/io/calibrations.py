"""Making, saving and loading calibrations, and reading optics from any of their files."""

import json
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..calibration.lenslets.calibration import FORMAT_VERSION, Calibration, find_calibration, grey
from ..calibration.lenslets.detection import NoGridFound
from ..core.errors import LapepiError
from ..core.files import PathLike, check_version, replacing
from ..core.optics import AnyOptics
from .foreign import lfdisplay, napari_lf, olaf
from .foreign.keyed import folded
from .formats.pictures import open_picture
from .problems import FileProblem, NeedsHints, read_text, reading

SUFFIX = ".calibration.json"


def calibrate(
    white: PathLike,
    dark: PathLike | None = None,
    *,
    optics: AnyOptics | PathLike | None = None,
    lenslet_pitch: float | None = None,
    fourier: bool | None = None,
    specimen: bool = False,
) -> Calibration:
    """Find the lenslet grid in a white frame.

    Parameters
    ----------
    white, dark
        Image files. Several pages are averaged.
    optics
        The optics to store with the grid, or a file that holds them.
    lenslet_pitch
        The expected pitch in pixels, as a check.
    fourier
        Whether each disc is a whole view. By default their size decides.
    specimen
        The frame shows a specimen, so it gives the grid but no brightness correction.
    """
    path = Path(white)
    frame = open_picture(path).plane(0, 0, 0) if specimen else correction_frame(path)
    if dark:
        frame = grey(frame) - grey(correction_frame(Path(dark), frame.shape))
    found = calibrate_frame(path, frame, lenslet_pitch, fourier)
    return found.updated(optics=optics and read_optics(optics), white=None if specimen else path, dark=dark)


def calibrate_frame(path: Path, frame: NDArray, pitch: float | None, fourier: bool | None) -> Calibration:
    with reading(path):
        try:
            return find_calibration(frame, pitch)
        except NoGridFound as error:
            raise NeedsHints(
                path,
                f"{str(error).capitalize()}: give a white frame (white=), a calibration (calibration=), "
                "or for a mosaic its lenslet_pitch= or layout= and grid=.",
            ) from None


def correction_frame(path: Path, shape: tuple[int, ...] | None = None) -> NDArray[np.float32]:
    """A white or dark frame, which has to match frames of this shape."""
    frame = open_picture(path).mean()
    if shape and frame.shape[:2] != shape[:2]:
        raise FileProblem(
            path,
            f"It is {frame.shape[1]}×{frame.shape[0]} pixels, not {shape[1]}×{shape[0]}: "
            "record it with the same camera region.",
        )
    if not np.isfinite(frame).all():
        raise FileProblem(path, "It holds NaN or infinite values: record it again.")
    return frame


def save_calibration(calibration: Calibration, path: PathLike, *, replace_optics: bool = False) -> None:
    """Save as JSON or, under a name that ends in -lenslet.txt, in LFDisplay's format.

    That keeps the optics in NAME-optics.txt. If it exists with other values, it takes `replace_optics` to save.
    """
    path = Path(path)
    if path.name.lower().endswith(lfdisplay.LENSLET_SUFFIX):
        lfdisplay.write_calibration(calibration, path, replace_optics)
        return
    if path.suffix.lower() != ".json":
        raise LapepiError(
            f"Cannot save a calibration as {path.name}: end its name in {SUFFIX} or {lfdisplay.LENSLET_SUFFIX}."
        )
    values = calibration.model_dump(mode="json")
    for name in ("white", "dark"):  # relative, so that the folder can move
        if frame := getattr(calibration, name):
            same_drive = frame.resolve().drive == path.resolve().drive
            values[name] = Path(
                os.path.relpath(frame.resolve(), path.resolve().parent) if same_drive else frame.resolve()
            ).as_posix()
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION} | values, indent=2) + "\n")


def load_calibration(path: PathLike) -> Calibration:
    """Load a file that `save_calibration` or LFDisplay wrote."""
    path = Path(path)
    if path.suffix.lower() == ".txt":
        return lfdisplay.read_calibration(path)
    with reading(path):
        values = folded(json.loads(read_text(path)))
        check_version(values.pop("format_version"), FORMAT_VERSION)
        values.pop("fourier", None)
        frames = {name: path.parent / values[name] for name in ("white", "dark") if values.get(name)}
        return Calibration(**(values | frames))


def read_optics(source: AnyOptics | PathLike) -> AnyOptics:
    """Optics from LFDisplay's NAME-optics.txt, oLaF's YAML or napari-LF's metadata.txt."""
    if isinstance(source, AnyOptics):
        return source
    path = Path(source)
    tool = (
        olaf
        if path.suffix.lower() in (".yaml", ".yml")
        else napari_lf
        if path.name.lower() == napari_lf.METADATA
        else lfdisplay
    )
    with reading(path):
        return tool.parse_optics(read_text(path))
