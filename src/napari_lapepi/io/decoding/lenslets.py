"""Deciding how a recording's frames become views: as a mosaic, or by a calibration that fits the specimen."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...calibration.lenslets import agreement
from ...calibration.lenslets.calibration import AppliedCalibration, Calibration, FlatField, find_calibration
from ...calibration.lenslets.decoder import Decoder
from ...calibration.lenslets.detection import NoGridFound
from ...calibration.lenslets.sampling import lenslet_sampling
from ...calibration.pictures import as_grey
from ...core.arrays import Mask
from ...core.errors import LapepiError
from ...core.geometry import Geometry
from ...core.lattice import Lattice
from ...core.optics import Optics
from .. import mosaics
from ..foreign import napari_lf
from ..hints import Hints
from ..problems import FileProblem, NeedsHints
from ..stack import Stack
from .corrections import Corrections, ask_for_colours, correction_notes, read_corrections

Specimens = dict[int, NDArray]
"""The clearest frame of each channel, and the clearest channel first."""

_SMALLEST_COLOUR_PITCH = 6
"""Smaller lenslets make a pattern like that of colour filters, and could not be demosaiced anyway."""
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

    if not hints.lenslet_pitch or hints.lenslet_pitch >= _SMALLEST_COLOUR_PITCH:
        ask_for_colours(stack.path, _clearest(specimens), hints.bayer)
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


def _by_specimen(stack: Stack, hints: Hints, specimens: Specimens) -> Rectifier:
    """A rectified mosaic where a whole pitch divides the frame, unless the specimen shows another grid."""
    specimen = as_grey(_clearest(specimens))
    pitch = hints.lenslet_pitch or agreement.rectified_pitch(specimen)
    if pitch and pitch % 1 == 0 and specimen.shape[0] % pitch == specimen.shape[1] % pitch == 0:
        across = int(pitch)
        if not agreement.better_grid(specimen, agreement.mosaic_lattice(across), strict=True):
            return _mosaic((across, across), "lenslet-mosaic")
    calibration = _grid_of_specimen(stack.path, specimen, hints.lenslet_pitch, pitch)
    return _by_lattice(calibration, [Corrections()] * stack.channels, hints, specimens, [_FROM_SPECIMEN])


def _by_calibration(stack: Stack, hints: Hints, specimens: Specimens) -> Rectifier:
    """With a saved calibration, a white frame or a dark frame, or several of them."""
    specimen = _clearest(specimens)
    saved = hints.calibration if isinstance(hints.calibration, Calibration) else None
    if saved and saved.frame_shape and saved.frame_shape != specimen.shape[:2]:
        raise LapepiError(
            f"It is {specimen.shape[1]}×{specimen.shape[0]} pixels, but the calibration is for "
            f"{saved.frame_shape[1]}×{saved.frame_shape[0]}: calibrate with the same camera region."
        )
    white = hints.white or (saved.white if saved else None)
    dark = hints.dark or (saved.dark if saved else None)
    corrections = read_corrections(white, dark, stack, hints.bayer)
    white_frame = corrections[next(iter(specimens))].white
    notes = correction_notes(white, dark, clipped=any(channel.clipped for channel in corrections))

    if saved:
        calibration = saved
        _check_fit(calibration, specimen, "The calibration")
        if white and white_frame is not None:
            _check_fit(calibration, white_frame, "The calibration", f"the white frame {white.name}")
    elif white and white_frame is not None:
        calibration = _grid_of_white(white, white_frame, hints.lenslet_pitch)
        _check_fit(calibration, specimen, f"The white frame {white.name}")
    else:
        calibration = _grid_of_specimen(stack.path, specimen, hints.lenslet_pitch)
        notes.append(_FROM_SPECIMEN)
    return _by_lattice(calibration.updated(white=white, dark=dark), corrections, hints, specimens, notes)


def _clearest(specimens: Specimens) -> NDArray:
    return next(iter(specimens.values()))


def _grid_of_specimen(path: Path, frame: NDArray, stated: float | None, guessed: float | None = None) -> Calibration:
    try:
        return find_calibration(frame, stated, near=Lattice.regular((0, 0), guessed) if guessed else None)
    except NoGridFound as error:
        raise NeedsHints(
            path,
            f"{str(error).capitalize()}: give a white frame (white=), a calibration (calibration=), "
            "the pixels across a lenslet (lenslet_pitch=), or for a mosaic its layout= and grid=.",
        ) from None


def _grid_of_white(path: Path, white: NDArray, stated: float | None) -> Calibration:
    try:
        return find_calibration(white, stated)
    except NoGridFound as error:
        raise FileProblem(
            path,
            f"{str(error).capitalize()}: check that it is this microscope's frame of an evenly lit field, "
            "or set the grid by hand under Calibrate in napari.",
        ) from None


def _check_fit(calibration: Calibration, frame: NDArray, origin: str, subject: str = "this recording") -> None:
    """Refuse a calibration whose lenslets are not those that the frame shows."""
    if found := agreement.better_grid(as_grey(frame), calibration.lattice):
        shift = calibration.lattice.distances(calibration.lattice.indices(np.array(found.origin)))
        difference = f"{found}, against {calibration.lattice}, and {shift:.1f} px aside in the middle"
        raise LapepiError(
            f"{origin} does not fit {subject}, whose lenslets lie elsewhere ({difference}). "
            "It is from another camera, or something has moved since: "
            "record a new white frame, or leave it out."
        )


def _by_napari_lf(path: Path, hints: Hints, specimens: Specimens) -> Rectifier:
    if hints.white or hints.dark:
        raise LapepiError(f"{path.name} has its own white and dark frames: give either it or those.")
    specimen = _clearest(specimens)
    calibration, decoder = napari_lf.read_calibration(path, (specimen.shape[0], specimen.shape[1]))
    _check_fit(calibration, specimen, f"The calibration {path.name}")
    notes = [f"Lenslets, white and dark frames: {path.name}."]
    return _decoding(calibration, [decoder] * len(specimens), specimens, notes)


def _by_lattice(
    calibration: Calibration, corrections: list[Corrections], hints: Hints, specimens: Specimens, notes: list[str]
) -> Rectifier:
    optics = hints.optics or calibration.optics
    if optics and not isinstance(optics, Optics):
        raise LapepiError("It is a lenslet microscope's frame, and the optics are of another kind: give Optics.")
    calibration = calibration.updated(optics=optics, bayer=hints.bayer)
    sampling = lenslet_sampling(calibration.lattice, _clearest(specimens).shape)
    evens_out = not any(channel.clipped for channel in corrections)
    decoders = []
    for channel in corrections:
        white = sampling.views(channel.white) if evens_out and channel.white is not None else None
        decoders.append(Decoder(sampling, white, channel.dark))
    return _decoding(calibration, decoders, specimens, [f"Lenslets: {calibration}.", *notes])


def _decoding(calibration: Calibration, decoders: list[Decoder], specimens: Specimens, notes: list[str]) -> Rectifier:
    """With a decoder for each channel."""
    has_white = decoders[0].white is not None
    if has_white and decoders[0].dark is None:
        # Divided by the white frame, the black level would become a pattern as strong as the signal.
        levels = [decoder.black_between_discs(specimens[channel]) for channel, decoder in enumerate(decoders)]
        decoders = [decoder.less_black(level) for decoder, level in zip(decoders, levels, strict=True)]
        listed = ", ".join(f"{level:.4g}" for level in levels)
        note = f"The black level between the discs, {listed}, was subtracted; a dark frame gives it more exactly."
        notes = [*notes, note]

    clearest = decoders[next(iter(specimens))]
    lit, geometry = clearest.pupil()
    flat_field = FlatField(tuple(decoder.gain for decoder in decoders)) if has_white else None
    outcome = {"flat_field": flat_field, "first_pixel": clearest.sampling.first_pixel}
    return Rectifier(
        lambda frame, channel: decoders[channel](frame),
        lit,
        geometry,
        calibration.lattice.pitch,
        tuple(notes),
        AppliedCalibration(**(dict(calibration) | outcome)),
        corrected=clearest.dark is not None,
    )
