"""Light fields from frames that each hold all the views: raw lenslet frames, mosaics and Fourier layouts."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..calibration.lenslets.calibration import Calibration
from ..calibration.lenslets.decoder import Decoder
from ..calibration.pupil import lit_views
from ..core.errors import LapepiError
from ..core.geometry import Geometry
from ..core.lightfield import LightField
from . import mosaics
from .calibrations import calibrate, calibrate_frame, correction_frame, load_calibration, read_optics
from .foreign import napari_lf
from .hints import Hints
from .problems import NeedsHints
from .stack import Stack


def from_frames(stack: Stack, hints: Hints) -> LightField:
    if stack.pages > 1:
        if stack.frames > 1:
            raise LapepiError("It has both time points and Z slices of whole frames: save each slice as its own file.")
        pages = stack.plane
        stack = replace(stack, frames=stack.pages, pages=1, plane=lambda t, c, z: pages(0, c, t))
    height, width = stack.plane_shape[:2]
    pitch, corrected = hints.lenslet_pitch, hints.white or hints.dark or hints.calibration
    if hints.layout in ("lenslet-mosaic", "view-mosaic"):
        if corrected:
            raise LapepiError(
                "A mosaic is already rectified: leave out either its layout, or white, dark and calibration."
            )
        return _from_mosaic(stack, hints.grid or (round(pitch or 0),) * 2, hints.layout)
    if not corrected and not hints.layout:
        if pitch and not (pitch % 1 or height % pitch or width % pitch):
            return _from_mosaic(stack, (int(pitch),) * 2, "lenslet-mosaic")
        if hints.grid:
            raise NeedsHints(
                stack.path, "It is one picture, not a stack of views: give layout='view-mosaic' or 'lenslet-mosaic'."
            )

    if isinstance(hints.calibration, Path) and hints.calibration.suffix.lower() == ".lfc":
        if hints.white or hints.dark:
            raise LapepiError(f"{hints.calibration.name} has its own white and dark frames: give either it or those.")
        return _decoded(stack, napari_lf.read_decoder(hints.calibration, (height, width)))
    calibration, notes = _calibration(stack, hints)
    if notes and not corrected and (count := _rectified_pitch(calibration, (height, width))):
        return _from_mosaic(stack, (count, count), "lenslet-mosaic")
    if calibration.frame_shape and calibration.frame_shape != (height, width):
        raise LapepiError(
            f"It is {width}×{height} pixels, but {hints.white or 'the calibration'} is for "
            f"{'×'.join(map(str, calibration.frame_shape[::-1]))}: calibrate with the same camera region."
        )
    calibration = calibration.updated(optics=read_optics(hints.optics) if hints.optics else calibration.optics)
    files: dict[str, Path | None] = {"white": hints.white or calibration.white, "dark": hints.dark or calibration.dark}
    white, dark = (correction_frame(path, (height, width)) if path else None for path in files.values())
    decoder = calibration.updated(**files).decoder((height, width), white, dark)
    notes += tuple(f"{name.capitalize()} frame: {path.name}." for name, path in files.items() if path)
    return _decoded(stack, replace(decoder, notes=decoder.notes + notes))


def _calibration(stack: Stack, hints: Hints) -> tuple[Calibration, tuple[str, ...]]:
    if isinstance(hints.calibration, Calibration):
        return hints.calibration, ()
    if hints.calibration:
        return load_calibration(hints.calibration), ()
    fourier = True if hints.layout == "fourier" else False if hints.lenslet_pitch else None
    if hints.white:
        return calibrate(hints.white, hints.dark, lenslet_pitch=hints.lenslet_pitch, fourier=fourier), ()
    found = calibrate_frame(stack.path, stack.plane(0, 0, 0), hints.lenslet_pitch, fourier)
    if found.fourier and not fourier:
        raise NeedsHints(
            stack.path,
            "It looks like a square layout of whole views: give layout='fourier' for a Fourier microscope's frame, "
            "or layout='view-mosaic' and grid=(V, U) for tiled views.",
        )
    return found, ("The grid was found in the specimen; a white frame gives its centres more exactly.",)


def _rectified_pitch(calibration: Calibration, shape: tuple[int, int]) -> int | None:
    """The pitch, if the frame's edges and pixels line up with whole lenslets."""
    lattice, count = calibration.lattice, round(calibration.lattice.pitch)
    drift = abs(lattice.basis - [[count, 0], [0, count]]).max() * max(shape) / count
    centred = all(abs((x + 0.5) % count - count / 2) < 0.2 * count for x in lattice.origin)
    lined_up = centred and drift < 0.5 + 3 * (calibration.residual or 0)
    return count if lined_up and shape[0] % count == shape[1] % count == 0 else None


def _from_mosaic(stack: Stack, grid: tuple[int, int], layout: str) -> LightField:
    first = mosaics.split(stack.plane(0, 0, 0), grid, layout)
    lenslets = layout == "lenslet-mosaic"
    return stack.light_field(
        lambda t, c: mosaics.split(stack.plane(t, c, 0), grid, layout),
        first,
        lit=lit_views(first),
        geometry=Geometry(views_per_lenslet=grid[1] if lenslets else None),
        pixel_size=stack.pixel_size and stack.pixel_size * (grid[1] if lenslets else 1),
        notes=(f"Read as a {layout.replace('-', ' ')} of {grid[0]}×{grid[1]} views.",),
    )


def _decoded(stack: Stack, decoder: Decoder) -> LightField:
    first = decoder(stack.plane(0, 0, 0))
    lit, geometry = decoder.pupil(first)
    size = None if decoder.optics or not stack.pixel_size else stack.pixel_size * decoder.sampling.pitch
    field = stack.light_field(
        lambda t, c: decoder(stack.plane(t, c, 0)),
        first,
        lit=lit,
        geometry=geometry,
        optics=decoder.optics,
        pixel_size=size,
        notes=decoder.notes,
    )
    if decoder.fourier:  # without the empty cells around the views
        rows, columns = (np.flatnonzero(lit.any(axis)) for axis in (1, 0))
        field = replace(field.take(slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)), geometry=geometry)
    return field
