"""Where a Fourier microscope's lenses lie, by the user, a calibration, a white frame or else the specimen."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...calibration.fourier import FourierCalibration, NoLensesFound, find_lenses
from ...calibration.fourier.cutting import is_evenly_lit
from ...calibration.fourier.detection import fits_lenses
from ...calibration.layout import optical_axis
from ...calibration.pictures import as_grey
from ...core.errors import LapepiError
from ...core.geometry import Point
from ...core.optics import FourierOptics
from ..formats.pictures import open_picture
from ..hints import Hints
from ..problems import FileProblem, NeedsHints
from .centres import read_centres
from .corrections import correction_frame

_STATED_PITCH = 0.1
"""A specimen's depth changes the pitch by up to this share. Beyond it, the stated optics are not believed."""
_WHOLE_TILES = 0.25
"""Tiled views make a whole number across the picture, within this share of one."""


class Lenses(NamedTuple):
    calibration: FourierCalibration
    notes: tuple[str, ...] = ()


def may_be_fourier(hints: Hints) -> bool:
    """Whether the loaded hints leave it open, or say so."""
    if _is_declared(hints):
        return True
    is_mosaic = hints.layout or (hints.grid and not hints.white)
    return not (is_mosaic or hints.lenslet_pitch or hints.scan or hints.calibration)


def _is_declared(hints: Hints) -> bool:
    if hints.layout or hints.centres is not None:
        return hints.layout in (None, "fourier")
    return isinstance(hints.calibration or hints.optics, FourierCalibration | FourierOptics)


def choose_lenses(path: Path, specimen: NDArray, hints: Hints) -> Lenses | None:
    """The lenses of the recording at `path`, whose clearest frame is `specimen`. None if it shows none."""
    saved = hints.calibration
    if saved is not None and not isinstance(saved, FourierCalibration):
        raise LapepiError("The calibration is not a Fourier microscope's: leave out either it, or layout and centres.")
    if hints.centres is not None:
        centres = _given_centres(hints.centres, specimen)
        moved = saved.updated(centres=centres, cameras=None) if saved else FourierCalibration(centres=centres)
        return _with_white(moved, hints.white, specimen.shape)
    if saved:
        _check_fit(saved, specimen, "The calibration", hints)
        return _with_white(saved, hints.white, specimen.shape)
    if hints.white:
        return _by_white(hints.white, specimen, hints)
    return _by_specimen(path, specimen, hints)


def _with_white(calibration: FourierCalibration, white: Path | None, shape: tuple[int, ...]) -> Lenses:
    if white and not is_evenly_lit(calibration, correction_frame(white, shape)):
        raise FileProblem(white, "It is not evenly lit behind these lenses: give another white frame, or none.")
    return Lenses(calibration.updated(white=white or calibration.white))


def _by_white(path: Path, specimen: NDArray, hints: Hints) -> Lenses | None:
    try:
        found = lenses_of_white(path, _is_declared(hints))
    except NoLensesFound as error:
        if not _is_declared(hints):
            return None
        remedy = "check that it is this microscope's frame of an evenly lit field, or give the lenses' centres="
        raise FileProblem(path, f"{str(error).capitalize()}: {remedy}.") from None
    _check_fit(found, specimen, f"The white frame {path.name}", hints)
    if found.white:
        return Lenses(found)
    return Lenses(found, (f"{path.name} is not evenly lit, so it gives only the lenses' centres.",))


def _by_specimen(path: Path, specimen: NDArray, hints: Hints) -> Lenses | None:
    try:
        found = find_lenses(specimen, _is_declared(hints))
    except NoLensesFound as error:
        if not _is_declared(hints):
            return None
        remedy = "give a white frame (white=), a calibration (calibration=), or the lenses' centres (centres=)"
        raise NeedsHints(path, f"{str(error).capitalize()}: {remedy}.") from None
    if _are_tiles(found):
        if _is_declared(hints):
            return Lenses(_on_the_middle(found))
        raise NeedsHints(
            path,
            "It looks like a square layout of whole views: give layout='fourier' for a Fourier microscope's frame, "
            "or layout='view-mosaic' and grid=(V, U) for tiled views.",
        )
    return _with_known_focus(found, hints)


def lenses_of_white(path: Path, declared: bool) -> FourierCalibration:
    """The lenses in a white frame or in a bead's focus series, which evens out nothing. Raises `NoLensesFound`."""
    stack = open_picture(path)
    frame = correction_frame(path)
    found = find_lenses(frame, declared)
    if is_evenly_lit(found, frame):
        return found.updated(white=path)
    indices = list(np.ndindex(stack.frames, stack.channels, stack.pages))
    if len(indices) == 1:
        return found
    # A bead's light is most concentrated where it is in focus, and there its views lie at the lenses' centres.
    sharpest = max(indices, key=lambda index: as_grey(stack.plane(*index)).var())
    return find_lenses(stack.plane(*sharpest), declared=True)


def _given_centres(centres: tuple[Point, ...] | Path, specimen: NDArray) -> tuple[Point, ...]:
    given = FourierCalibration(centres=read_centres(centres) if isinstance(centres, Path) else centres)
    height, width = specimen.shape[:2]
    for y, x in given.centres:
        if max(-y, -x, y - height, x - width) > given.reach / 2:
            raise LapepiError(
                f"The lens centre at y={y:g}, x={x:g} lies outside its {width}×{height} pixels: "
                "give the centres in pixels, with y before x."
            )
    if isinstance(centres, Path) and (shown := _shown(specimen)):
        swapped = given.updated(centres=[(x, y) for y, x in given.centres])
        if fits_lenses(swapped, shown) and not fits_lenses(given, shown):
            raise FileProblem(centres, "Its centres fit the frame only with x and y swapped: head its columns x and y.")
    return given.centres


def _shown(specimen: NDArray) -> FourierCalibration | None:
    try:
        return find_lenses(specimen)
    except NoLensesFound:
        return None


def _check_fit(calibration: FourierCalibration, specimen: NDArray, origin: str, hints: Hints) -> None:
    """Refuse lenses that are not those of this recording."""
    height, width = calibration.frame_shape or specimen.shape[:2]
    if (height, width) != specimen.shape[:2]:
        raise LapepiError(
            f"It is {specimen.shape[1]}×{specimen.shape[0]} pixels, but {origin[0].lower()}{origin[1:]} is for "
            f"{width}×{height}: record them with the same camera region."
        )
    if hints.rectify and (shown := _shown(specimen)) and not fits_lenses(calibration, shown):
        raise LapepiError(
            f"{origin} ({calibration}) does not fit this recording ({shown}). It is from another microscope, or "
            "something has moved since: record a new one, or leave it out."
        )


def _are_tiles(found: FourierCalibration) -> bool:
    """Whether the views fill the frame from edge to edge, so that nothing shows where one ends."""
    assert found.frame_shape is not None
    across = np.array(found.frame_shape) / found.pitch
    fill_it = np.abs(across - np.rint(across)).max() < _WHOLE_TILES and np.rint(across).prod() == len(found.centres)
    return found.layout.kind == "square" and not found.radius and bool(fill_it)


def _on_the_middle(found: FourierCalibration) -> FourierCalibration:
    assert found.frame_shape is not None
    centres = np.array(found.centres)
    return found.updated(centres=(centres - centres.mean(0) + (np.array(found.frame_shape) - 1) / 2).tolist())


def _with_known_focus(found: FourierCalibration, hints: Hints) -> Lenses:
    """Without rims, the views are centred on the specimen. Only the optics then tell how far from focus it lies."""
    if found.radius:
        return Lenses(found)
    if isinstance(hints.optics, FourierOptics):
        scale = hints.optics.pitch / hints.optics.sensor_pitch / found.pitch
        if abs(scale - 1) < _STATED_PITCH:
            centres = np.array(found.centres)
            axis = optical_axis(centres)
            note = "The lenses were found in the specimen, and set at the distance that the optics give."
            return Lenses(found.updated(centres=(axis + (centres - axis) * scale).tolist()), (note,))
    note = "The lenses were found in the specimen, so depth 0 is its middle; a white frame gives the true focus."
    return Lenses(found, (note,))
