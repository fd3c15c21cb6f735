"""Light fields from a Fourier microscope's frames, which hold whole views side by side."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..calibration.cameras import calibrate_cameras
from ..calibration.fourier import FourierCalibration, NoLensesFound, find_lenses
from ..calibration.fourier.cutting import Cutter, black_level, is_evenly_lit
from ..calibration.fourier.detection import fits_lenses
from ..calibration.layout import optical_axis
from ..calibration.pictures import as_grey
from ..calibration.survey import surveyed
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..core.optics import FourierOptics
from .centres import read_centres
from .corrections import correction_frame
from .formats.pictures import open_picture
from .frames import as_time_points, in_colour
from .hints import Hints
from .problems import FileProblem, NeedsHints
from .stack import Stack

_REMEDY = "give a white frame (white=), a calibration (calibration=), or the lenses' centres (centres=)."
_STATED_PITCH = 0.1
"""A specimen's depth changes the pitch by up to this share. Beyond it, the stated optics are not believed."""


def from_fourier_frames(stack: Stack, hints: Hints) -> LightField | None:
    """The surveyed light field of whole frames, or None if they are not a Fourier microscope's.

    The calibration and the optics in `hints` are loaded.
    """
    if not (_is_declared(hints) or _may_be_fourier(hints)):
        return None
    stack = as_time_points(stack)
    saved = hints.calibration if isinstance(hints.calibration, FourierCalibration) else None
    bayer = hints.bayer or (saved.bayer if saved else None)
    if bayer and bayer != "none":
        stack = in_colour(stack, bayer)
    specimens = stack.clearest_planes()
    clearest, specimen = next(iter(specimens.items()))
    found = _lenses(stack.path, specimen, hints)
    if found is None:
        return None
    calibration, notes = found
    if hints.optics and not isinstance(hints.optics, FourierOptics):
        raise LapepiError("It is a Fourier microscope's frame, and the optics are of another kind: give FourierOptics.")
    calibration = calibration.updated(
        frame_shape=stack.plane_shape[:2],
        optics=hints.optics or calibration.optics,
        dark=hints.dark or calibration.dark,
        bayer=bayer,
    )

    blacks = [black_level(calibration, specimens[channel]) for channel in range(stack.channels)]
    cutter = cutter_for(calibration)
    field = surveyed(_cut(stack, cutter, blacks))
    if hints.rectify and cutter.calibration.cameras is None:
        cameras = calibrate_cameras(field, cutter(specimen, blacks[clearest] or 0), masks=cutter.coverage)
        cutter.calibration = cutter.calibration.updated(cameras=cameras)
        if cameras.changes_pixels:
            field = replace(field, data=_cut(stack, cutter, blacks).data)
    notes = [f"Fourier microscope: {cutter.calibration}.", *notes, *_correction_notes(cutter)]
    return replace(field, calibration=cutter.calibration, notes=(*field.notes, *notes))


def cutter_for(calibration: FourierCalibration) -> Cutter:
    """Read the calibration's white and dark frames."""
    assert calibration.frame_shape is not None
    shape = calibration.frame_shape
    white = calibration.white and correction_frame(calibration.white, shape)
    dark = calibration.dark and correction_frame(calibration.dark, shape)
    return Cutter(calibration, white, dark)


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


def _is_declared(hints: Hints) -> bool:
    kinds = FourierCalibration | FourierOptics
    if hints.layout == "fourier" or hints.centres is not None:
        return True
    return isinstance(hints.calibration or hints.optics, kinds) and not hints.layout


def _may_be_fourier(hints: Hints) -> bool:
    return not (
        hints.layout or hints.lenslet_pitch or hints.scan or hints.calibration or (hints.grid and not hints.white)
    )


def _lenses(path: Path, specimen: NDArray, hints: Hints) -> tuple[FourierCalibration, list[str]] | None:
    """The lenses from the best source that there is, and what the user should know about it."""
    saved = hints.calibration
    if saved is not None and not isinstance(saved, FourierCalibration):
        raise LapepiError("The calibration is not a Fourier microscope's: leave out either it, or layout and centres.")
    if hints.centres is not None:
        centres = _given_lenses(hints.centres, specimen).centres
        moved = (saved or FourierCalibration(centres=centres)).updated(centres=centres, cameras=None)
        return moved.updated(white=hints.white or moved.white), []
    if saved:
        _check_fit(saved, specimen, "The calibration", hints)
        return saved.updated(white=hints.white or saved.white), []

    source = hints.white or path
    try:
        found = (
            lenses_of_white(source, _is_declared(hints)) if hints.white else find_lenses(specimen, _is_declared(hints))
        )
    except NoLensesFound as error:
        if not _is_declared(hints):
            return None
        raise (FileProblem if hints.white else NeedsHints)(source, f"{str(error).capitalize()}: {_REMEDY}") from None
    if hints.white:
        _check_fit(found, specimen, f"The white frame {source.name}", hints)
        return found, [] if found.white else [f"{source.name} is not evenly lit, so it gives only the lenses' centres."]
    if not _is_declared(hints) and _are_tiles(found):
        raise NeedsHints(
            path,
            "It looks like a square layout of whole views: give layout='fourier' for a Fourier microscope's frame, "
            "or layout='view-mosaic' and grid=(V, U) for tiled views.",
        )
    return _with_known_focus(found, hints)


def _given_lenses(centres: tuple | Path, specimen: NDArray) -> FourierCalibration:
    given = FourierCalibration(centres=read_centres(centres) if isinstance(centres, Path) else centres)
    height, width = specimen.shape[:2]
    for y, x in given.centres:
        if not (-given.reach / 2 < y < height + given.reach / 2 and -given.reach / 2 < x < width + given.reach / 2):
            raise LapepiError(
                f"The lens centre at y={y:g}, x={x:g} lies outside its {width}×{height} pixels: "
                "give the centres in pixels, with y before x."
            )
    if isinstance(centres, Path) and (shown := _shown(specimen)):
        swapped = given.updated(centres=[(x, y) for y, x in given.centres])
        if fits_lenses(swapped, shown) and not fits_lenses(given, shown):
            raise FileProblem(centres, "Its centres fit the frame only with x and y swapped: head its columns x and y.")
    return given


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
    layout = found.layout
    assert found.frame_shape is not None
    across = np.array(found.frame_shape) / found.pitch
    return layout.kind == "square" and not found.radius and np.abs(across - np.rint(across)).max() < 0.25


def _with_known_focus(found: FourierCalibration, hints: Hints) -> tuple[FourierCalibration, list[str]]:
    """Without rims, the views are centred on the specimen. Only the optics then tell how far from focus it lies."""
    if found.radius:
        return found, []
    if isinstance(hints.optics, FourierOptics):
        scale = hints.optics.pitch / hints.optics.sensor_pitch / found.pitch
        if abs(scale - 1) < _STATED_PITCH:
            centres = np.array(found.centres)
            axis = optical_axis(centres)
            note = "The lenses were found in the specimen, and set at the distance that the optics give."
            return found.updated(centres=(axis + (centres - axis) * scale).tolist()), [note]
    return found, [
        "The lenses were found in the specimen, so depth 0 is its middle; a white frame gives the true focus."
    ]


def _cut(stack: Stack, cutter: Cutter, blacks: list[float | None]) -> LightField:
    def read(t: int, c: int) -> NDArray:
        return cutter(stack.plane(t, c, 0), blacks[c] or 0)

    black = None if None in blacks else tuple(blacks)
    optics = cutter.calibration.optics
    return stack.light_field(
        read,
        read(0, 0),
        lit=cutter.coverage.any((2, 3)),
        geometry=cutter.calibration.layout.geometry,
        optics=optics,
        pixel_size=None if optics else stack.pixel_size,
        black_level=(0.0,) * stack.channels if cutter.corrects else black,
    )


def _correction_notes(cutter: Cutter) -> list[str]:
    frames = (("White", cutter.calibration.white), ("Dark", cutter.calibration.dark))
    notes = [f"{name} frame: {path.name}." for name, path in frames if path]
    if cutter.calibration.white and not cutter.flat_fields:
        notes.append("The white frame is overexposed, so it gives the lenses, but does not even out the brightness.")
    return notes
