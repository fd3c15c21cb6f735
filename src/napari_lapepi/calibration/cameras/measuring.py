"""Calibrating a light field's cameras from the specimen that they show."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import feature

from ...core.arrays import Mask
from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ..layout import pitch_of
from ..pictures import binned
from ..survey import frames_with_signal
from .calibration import Camera, CameraCalibration, grid_cells, lattice_through
from .judging import Verdict
from .rig import SMALLEST_VIEW, Rig
from .tracking import joined

_GLANCE = 25
"""Of more views, this many are looked at first, and the rest only if those are out of line."""
_MOST_FRAMES = 4
"""Time points that a calibration is made from. A flat target shows the positions if it moves in depth."""
_CONVINCING = 0.3
"""Warps that leave fewer pixels than this need no second opinion."""
_STRANGER = 0.5
"""A view is of another scene if it correlates less than this with every neighbour, even in broad outline."""


def calibrate_cameras(
    field: LightField, frame: NDArray, names: Sequence[str] = (), masks: Mask | None = None
) -> CameraCalibration:
    """Measure whether a surveyed field's views obey one geometry and, where they clearly do not, what corrects them.

    `frame` is the (V, U, Y, X) views of a time point that shows something, and `names` are the views' files, row by
    row. A Fourier microscope's views come with (V, U, Y, X) `masks` of their own pixels, and keep their positions and
    their brightness.
    """
    unchanged = CameraCalibration(
        grid=field.grid,
        view_shape=field.view_shape[:2],
        cameras=[Camera()] * field.lit.size,
        scattered=field.geometry.scattered,
    )
    lit = np.flatnonzero(field.lit)
    if len(lit) < 2 or min(field.view_shape[:2]) < SMALLEST_VIEW:
        return unchanged
    if len(lit) > _GLANCE:
        rig = Rig(field, lit[np.linspace(0, len(lit) - 1, _GLANCE).round().astype(int)], masks)
        verdict = rig.judge(rig.track(frame))
        if verdict is None or verdict.needs == "nothing":
            return rig.with_residuals(unchanged, verdict)

    rig = Rig(field, lit, masks)
    tracks = rig.track(frame)
    verdict = rig.judge(tracks)
    if verdict and masks is None:
        _refuse_strangers(rig, frame, verdict, names)
    if verdict and verdict.needs == "warps":
        verdict = _refined(field, rig, verdict)
    if verdict is None:
        return unchanged

    cameras = list(unchanged.cameras)
    if verdict.needs == "warps":
        for number, camera in zip(lit, rig.cameras(frame, tracks, verdict), strict=True):
            cameras[number] = camera
    has_positions = verdict.needs != "nothing" and verdict.relief and masks is None
    positions = _positions(field, lit, verdict) if has_positions else None
    return rig.with_residuals(unchanged.updated(cameras=cameras, positions=positions), verdict)


def _refined(field: LightField, rig: Rig, verdict: Verdict) -> Verdict | None:
    """Judge again, on several time points. Patches match more exactly between views that are nearly aligned.

    None if that does not bear out warps that were doubtful anyway.
    """
    parts = [rig.track(field.frame(index), verdict.fit.warps) for index in frames_with_signal(field, _MOST_FRAMES)]
    refined = rig.judge(joined(parts))
    if refined and refined.needs == "warps":
        return refined
    return verdict if verdict.fit.residual < _CONVINCING else None


def _positions(field: LightField, lit: NDArray, verdict: Verdict) -> list[list[float]]:
    """Every view's position, in steps between neighbours. One that was not followed lies where the grid puts it."""
    measured = verdict.fit.positions[verdict.followed]
    if field.geometry.scattered:
        positions = field.offsets[0].copy()
        # The measurement has no unit and no sign of its own.
        sign = np.sign(np.sum((measured - measured.mean(0)) * positions[lit[verdict.followed]]))
        positions[lit[verdict.followed]] = (measured - measured.mean(0)) * sign / pitch_of(measured)
        return positions.tolist()
    cells = grid_cells(field.grid)
    followed = lit[verdict.followed]
    basis, _ = lattice_through(measured, cells[followed])
    positions = measured.mean(0) + (cells - cells[followed].mean(0)) @ basis
    positions[followed] = measured
    step = basis[1] if field.grid[1] > 1 else basis[0]
    return (positions / (np.linalg.norm(step) * np.sign(step[np.abs(step).argmax()]))).tolist()


def _refuse_strangers(rig: Rig, frame: NDArray, verdict: Verdict, names: Sequence[str]) -> None:
    """Where the other views match well, a clear picture that matches none of them does not belong to them."""
    if np.median(verdict.true_matches) < 0.5 or verdict.followed.all():
        return
    views = rig.views(frame)
    for index in np.flatnonzero(~verdict.followed):
        distances = np.linalg.norm(rig.cells - rig.cells[index], axis=1)
        neighbours = np.flatnonzero((distances > 0) & (distances < 1.5) & verdict.followed)
        is_clear = ndimage.uniform_filter(views[index], 3).var() > 0.5 * views[index].var()
        if is_clear and len(neighbours) and all(_likeness(views[index], views[k]) < _STRANGER for k in neighbours):
            v, u = rig.cells[index]
            name = names[rig.numbers[index]] if names else f"View ({v}, {u})"
            raise LapepiError(
                f"{name} does not show the scene that the other views show: replace it, remove it and give "
                "fill_missing=True (--fill-missing), or open the views as they are with rectify=False (--no-rectify)."
            )


def _likeness(first: NDArray, second: NDArray) -> float:
    """How well the middle of one view correlates with any part of another, in broad outline."""
    factor = max(min(first.shape) // 48, 1)
    first, second = (ndimage.gaussian_filter(binned(view, factor), 1) for view in (first, second))
    down, across = np.array(first.shape) // 6
    return float(feature.match_template(second, first[down:-down, across:-across]).max())
