"""Deciding how a recording's frames become views: as a mosaic, or by a calibration that fits the specimen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..calibration.lenslets import agreement, bayer
from ..calibration.lenslets.calibration import AppliedCalibration, Calibration, find_calibration, grey
from ..calibration.lenslets.decoder import Decoder, black_between_discs, is_clipped, matched
from ..calibration.lenslets.detection import NoGridFound, check_pitch
from ..calibration.lenslets.sampling import lenslet_sampling
from ..core.arrays import Mask
from ..core.errors import LapepiError
from ..core.geometry import Geometry
from ..core.optics import Optics
from . import mosaics
from .calibrations import correction_frame, read_optics
from .foreign import napari_lf
from .hints import Hints
from .problems import FileProblem, NeedsHints
from .stack import Stack

Specimens = dict[int, NDArray]
"""The clearest frame of each channel, and the clearest channel first."""

_FROM_SPECIMEN = "The grid was found in the specimen; a white frame gives its centres more exactly."


@dataclass(frozen=True)
class Rectifier:
    """How frames become views, and what that tells about the views."""

    views: Callable[[NDArray, int], NDArray]
    """The (V, U, Y, X) views of a frame of some channel."""
    lit: Mask
    geometry: Geometry
    pitch: float
    """Pixels of the frame for one pixel of a view."""
    notes: tuple[str, ...]
    calibration: AppliedCalibration | None = None
    corrected: bool = False
    """Whether the black level is subtracted."""
    sources: tuple[Path, ...] = ()


def find_rectifier(stack: Stack, hints: Hints, specimens: Specimens) -> Rectifier:
    """Follow the hints as far as the specimen bears them out. `hints.calibration` is loaded, or an .lfc file."""
    calibrated = hints.white or hints.dark or hints.calibration
    if hints.layout:
        if calibrated:
            raise LapepiError(
                "A mosaic is already rectified: leave out either its layout, or white, dark and calibration."
            )
        across = round(hints.lenslet_pitch or 0)
        return _mosaic(hints.grid or (across, across), hints.layout)
    if hints.grid and not (calibrated or hints.lenslet_pitch):
        raise NeedsHints(
            stack.path, "It is one picture, not a stack of views: give layout='view-mosaic' or 'lenslet-mosaic'."
        )

    specimen = next(iter(specimens.values()))
    _ask_for_colours(stack.path, specimen, hints)
    lfc = hints.calibration.napari_lf if isinstance(hints.calibration, AppliedCalibration) else hints.calibration
    if isinstance(lfc, Path):
        return _by_napari_lf(lfc, hints, specimens)
    if calibrated:
        return _by_calibration(stack, hints, specimens)
    return _by_specimen(stack, hints, specimens)


def _mosaic(grid: tuple[int, int], layout: str) -> Rectifier:
    lenslets = layout == "lenslet-mosaic"
    return Rectifier(
        lambda frame, channel: mosaics.split(frame, grid, layout),
        np.ones(grid, bool),
        Geometry(views_per_lenslet=grid[1] if lenslets else None),
        grid[1] if lenslets else 1,
        (f"Read as a {layout.replace('-', ' ')} of {grid[0]}×{grid[1]} views.",),
    )


def _ask_for_colours(path: Path, frame: NDArray, hints: Hints) -> None:
    if not hints.bayer and bayer.shows_colour_filters(frame):
        raise NeedsHints(
            path,
            "It looks like a colour sensor's raw frame: give the colours of its top left 2×2 pixels, as in "
            "bayer='RGGB' (--bayer RGGB), or bayer='none' for a grey sensor.",
        )


def _by_specimen(stack: Stack, hints: Hints, specimens: Specimens) -> Rectifier:
    """A rectified mosaic, unless the specimen shows another grid."""
    specimen = grey(next(iter(specimens.values())))
    pitch = hints.lenslet_pitch or agreement.rectified_pitch(specimen)
    if pitch and pitch % 1 == 0 and not any(side % pitch for side in specimen.shape):
        found = agreement.better_grid(specimen, agreement.mosaic_lattice(int(pitch)), strict=True)
        if found is None:
            return _mosaic((int(pitch), int(pitch)), "lenslet-mosaic")
    else:
        found = None
    return _raw(_grid_of_specimen(stack.path, specimen, hints, found), hints, specimens, notes=(_FROM_SPECIMEN,))


def _grid_of_specimen(path: Path, frame: NDArray, hints: Hints, found: Calibration | None = None) -> Calibration:
    try:
        found = found or find_calibration(frame, hints.lenslet_pitch)
        check_pitch(found.lattice, hints.lenslet_pitch)
    except NoGridFound as error:
        raise NeedsHints(
            path,
            f"{str(error).capitalize()}: give a white frame (white=), a calibration (calibration=), "
            "or for a mosaic its lenslet_pitch= or layout= and grid=.",
        ) from None
    return found


def _by_calibration(stack: Stack, hints: Hints, specimens: Specimens) -> Rectifier:
    """With a saved calibration, a white frame or a dark frame, or several of them."""
    specimen = next(iter(specimens.values()))
    saved = hints.calibration if isinstance(hints.calibration, Calibration) else None
    if saved and saved.frame_shape not in (None, specimen.shape[:2]):
        height, width = saved.frame_shape or ()
        raise LapepiError(
            f"It is {specimen.shape[1]}×{specimen.shape[0]} pixels, but the calibration is for {width}×{height}: "
            "calibrate with the same camera region."
        )
    white_path = hints.white or (saved.white if saved else None)
    dark_path = hints.dark or (saved.dark if saved else None)
    white = correction_frame(white_path, specimen.shape) if white_path else None
    dark = correction_frame(dark_path, specimen.shape) if dark_path else None
    notes = [f"{name} frame: {path.name}." for name, path in (("White", white_path), ("Dark", dark_path)) if path]

    clipped = white is not None and is_clipped(white)
    if white_path and white is not None:
        _ask_for_colours(white_path, white, hints)
    if hints.bayer and hints.bayer != "none":
        white, dark = (_in_colour(frame, hints.bayer) for frame in (white, dark))
    if white is not None and dark is not None:
        white = white - matched(dark, white)
        if not white.mean() > 0:
            raise LapepiError(f"The white frame {white_path} is no brighter than the dark one: are they swapped?")

    if saved:
        calibration = saved
        _check_fit(calibration, specimen, "The calibration")
    if white_path and white is not None:
        if saved:
            _check_fit(saved, white, "The calibration", f"the white frame {white_path.name}")
        else:
            calibration = _grid_of_white(white_path, white, hints)
            _check_fit(calibration, specimen, f"The white frame {white_path.name}")
    elif not saved:
        calibration = _grid_of_specimen(stack.path, specimen, hints)
        notes.append(_FROM_SPECIMEN)

    if clipped:
        white = None
        notes.append("The white frame is overexposed, so it gives the grid, but does not even out the brightness.")
    calibration = calibration.updated(white=white_path, dark=dark_path)
    return _raw(calibration, hints, specimens, white, dark, tuple(notes))


def _in_colour(frame: NDArray | None, pattern: str) -> NDArray | None:
    return bayer.demosaic(frame, pattern) if frame is not None and frame.ndim == 2 else frame


def _grid_of_white(path: Path, white: NDArray, hints: Hints) -> Calibration:
    try:
        return find_calibration(white, hints.lenslet_pitch)
    except NoGridFound as error:
        raise FileProblem(
            path,
            f"{str(error).capitalize()}: check that it is this microscope's frame of an evenly lit field, "
            "or set the grid by hand under Calibrate in napari.",
        ) from None


def _check_fit(calibration: Calibration, frame: NDArray, origin: str, subject: str = "this recording") -> None:
    """Refuse a calibration whose lenslets are not those that the frame shows."""
    if found := agreement.better_grid(grey(frame), calibration.lattice):
        raise LapepiError(
            f"{origin} does not fit {subject}, whose lenslets lie elsewhere ({found.lattice}, against "
            f"{calibration.lattice}). It is from another camera, or something has moved since: "
            "record a new white frame, or leave it out."
        )


def _by_napari_lf(path: Path, hints: Hints, specimens: Specimens) -> Rectifier:
    if hints.white or hints.dark:
        raise LapepiError(f"{path.name} has its own white and dark frames: give either it or those.")
    specimen = next(iter(specimens.values()))
    calibration, decoder = napari_lf.read_calibration(path, (specimen.shape[0], specimen.shape[1]))
    _check_fit(calibration, specimen, f"The calibration {path.name}")
    notes = (f"Lenslets, white and dark frames: {path.name}.",)
    return replace(_decoding(calibration, decoder, specimens, notes), sources=(path,))


def _raw(
    calibration: Calibration,
    hints: Hints,
    specimens: Specimens,
    white: NDArray | None = None,
    dark: NDArray | None = None,
    notes: tuple[str, ...] = (),
) -> Rectifier:
    """Decode by a lattice. `white` is less `dark` already, if there is one."""
    optics = read_optics(hints.optics) if hints.optics else calibration.optics
    if optics and not isinstance(optics, Optics):
        raise LapepiError("It is a lenslet microscope's frame, and the optics are of another kind: give Optics.")
    sampling = lenslet_sampling(calibration.lattice, specimens[0].shape)
    decoder = Decoder(sampling, None if white is None else sampling.views(white), dark)
    calibration = calibration.updated(optics=optics, bayer=hints.bayer)
    return _decoding(calibration, decoder, specimens, (f"Lenslets: {calibration}.", *notes))


def _decoding(calibration: Calibration, decoder: Decoder, specimens: Specimens, notes: tuple[str, ...]) -> Rectifier:
    decoders = dict.fromkeys(specimens, decoder)
    if decoder.white is not None and decoder.dark is None:
        # Divided by the white frame, the black level would become a pattern as strong as the signal.
        levels = {
            c: black_between_discs(decoder.sampling.views(specimens[c]), decoder.white) for c in sorted(specimens)
        }
        decoders = {channel: decoder.less_black(level) for channel, level in levels.items()}
        listed = ", ".join(f"{level:.4g}" for level in levels.values())
        notes += (f"The black level between the discs, {listed}, was subtracted; a dark frame gives it more exactly.",)

    lit, geometry = decoders[0].pupil()
    outcome = {"flat_fielded": decoder.white is not None, "first_pixel": decoder.sampling.first_pixel}
    return Rectifier(
        lambda frame, channel: decoders[channel](frame),
        lit,
        geometry,
        calibration.lattice.pitch,
        notes,
        AppliedCalibration(**(dict(calibration) | outcome)),
        corrected=decoders[0].dark is not None,
        sources=tuple(path for path in (calibration.white, calibration.dark) if path),
    )
