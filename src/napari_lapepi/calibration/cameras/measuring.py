"""Calibrating a light field's cameras from the specimen that they show."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import feature

from ...core.arrays import Mask
from ...core.errors import LapepiError
from ...core.lightfield import LightField
from .. import signal
from ..layout import pitch_of
from ..pictures import as_grey, binned, unbinned
from ..survey import frames_with_signal
from .calibration import SMALLEST_VIEW, Camera, CameraCalibration, grid_cells, lattice_through
from .exposure import measure_exposure
from .judging import FEWEST_POINTS, Verdict, judge
from .tracking import Tracks, joined, track
from .warps import terms, warped, warped_mask

_WORKING_SIZE = 700
"""Larger views are binned to this size for matching."""
_CORNERS = 300
_GLANCE = 25
"""Of more views, this many are looked at first, and the rest only if those are out of line."""
_MOST_FRAMES = 4
"""Time points that a calibration is made from. A flat target shows the positions if it moves in depth."""
_STRANGER = 0.5
"""A view is of another scene if it correlates less than this with every neighbour, even in broad outline."""


def calibrate_cameras(field: LightField, names: Sequence[str] = (), masks: Mask | None = None) -> CameraCalibration:
    """Measure whether a surveyed field's views obey one geometry and, where they clearly do not, what corrects them.

    `names` are the views' files, row by row. The views of a Fourier microscope come with (V, U, Y, X) `masks` of their
    own pixels. They keep their positions and their brightness.
    """
    count = field.lit.size
    unchanged = CameraCalibration(
        grid=field.grid,
        view_shape=field.view_shape[:2],
        cameras=[Camera()] * count,
        scattered=field.geometry.scattered,
    )
    lit = np.flatnonzero(field.lit)
    if len(lit) < 2 or min(field.view_shape[:2]) < SMALLEST_VIEW:
        return unchanged
    frame = _clearest_frame(field)
    if len(lit) > _GLANCE:
        sample = lit[np.linspace(0, len(lit) - 1, _GLANCE).round().astype(int)]
        rig = _Rig(field, np.union1d(sample, _middle_view(field)), masks)
        verdict = rig.judge(rig.track(frame))
        if verdict is None or verdict.needs in ("nothing", "unknown"):
            return rig.with_residuals(unchanged, verdict)

    rig = _Rig(field, lit, masks)
    tracks = rig.track(frame)
    verdict = rig.judge(tracks)
    if verdict is not None and masks is None:
        _refuse_strangers(rig, frame, verdict, names)
    if verdict is None or verdict.needs in ("nothing", "unknown"):
        return rig.with_residuals(unchanged, verdict)

    cameras = list(unchanged.cameras)
    if verdict.needs == "warps":
        # Patches match more exactly between views that are nearly aligned.
        frames = [field.frame(index) for index in frames_with_signal(field, _MOST_FRAMES)] if field.leading else [frame]
        parts = [rig.track(each, verdict.fit.warps) for each in frames]
        refined = rig.judge(joined(parts))
        if refined is not None and refined.needs == "warps":
            verdict = refined
        for index, camera in zip(lit, rig.cameras(frame, tracks, verdict), strict=True):
            cameras[index] = camera
    positions = _positions(field, lit, verdict) if verdict.relief and masks is None else None
    return rig.with_residuals(unchanged.updated(cameras=cameras, positions=positions), verdict)


class _Rig:
    """Some views of a field, by their numbers row by row, at the size at which they are matched."""

    def __init__(self, field: LightField, numbers: NDArray, masks: Mask | None) -> None:
        self.numbers = numbers
        self.cells = grid_cells(field.grid)[numbers]
        self.reference = int(np.searchsorted(numbers, _middle_view(field)))
        self.factor = working_factor(field.view_shape)
        self.on_grid = not field.geometry.scattered
        self.known = None if masks is None else field.offsets.reshape(-1, 2)[numbers]
        self.masks = None if masks is None else [binned(masks[v, u], self.factor) == 1 for v, u in self.cells]

    def views(self, frame: NDArray) -> list[NDArray]:
        return [binned(as_grey(frame[v, u]), self.factor) for v, u in self.cells]

    def track(self, frame: NDArray, warps: NDArray | None = None) -> Tracks:
        """The tracks in the raw views. With `warps`, they are looked for in the views that those rectify."""
        views = self.views(frame)
        if warps is None:
            return track(views, self.reference, _CORNERS, self.masks)
        masks = self.masks or [np.ones(views[0].shape, bool)] * len(views)
        views = [warped(view, warp, order=1) for view, warp in zip(views, warps, strict=True)]
        masks = [warped_mask(mask, warp) for mask, warp in zip(masks, warps, strict=True)]
        tracks = track(views, self.reference, _CORNERS, masks)
        return tracks._replace(motion=tracks.motion + terms(tracks.points + tracks.motion, tracks.shape) @ warps)

    def judge(self, tracks: Tracks) -> Verdict | None:
        if len(tracks.points) < FEWEST_POINTS:
            return None
        return judge(tracks, self.cells if self.on_grid and self.known is None else None, self.known)

    def cameras(self, frame: NDArray, tracks: Tracks, verdict: Verdict) -> list[Camera]:
        """Each view's warp and, unless one sensor took them all, its gain and black level."""
        cameras = [Camera(warp=(warp * self.factor).tolist()) if warp.any() else Camera() for warp in verdict.fit.warps]
        if self.known is not None:
            return cameras
        places = unbinned(tracks.points + tracks.motion, self.factor)
        views = [frame[v, u] for v, u in self.cells]
        gains, blacks = measure_exposure(views, places, tracks.found & verdict.followed[:, None], self.reference)
        return [
            camera.updated(gain=gain.tolist(), black=black.tolist())
            for camera, gain, black in zip(cameras, gains, blacks, strict=True)
        ]

    def with_residuals(self, calibration: CameraCalibration, verdict: Verdict | None) -> CameraCalibration:
        if verdict is None or verdict.needs == "unknown":
            return calibration
        return calibration.updated(
            residual=verdict.fit.residual * self.factor,
            raw_residual=verdict.raw_residual * self.factor,
            unmatched=self.numbers[~verdict.followed].tolist() if verdict.needs == "warps" else (),
        )


def working_factor(shape: tuple[int, ...]) -> int:
    """By how much views of this shape are binned for matching."""
    return max(min(-(-max(shape[:2]) // _WORKING_SIZE), min(shape[:2]) // SMALLEST_VIEW), 1)


def _middle_view(field: LightField) -> int:
    return int(np.ravel_multi_index(field.central_view, field.grid))


def _clearest_frame(field: LightField) -> NDArray:
    """The (V, U, Y, X) views of a time point and channel that show something."""
    if not field.leading:
        return field.frame()
    v, u = field.central_view

    def thumbnails(times: list[int]) -> NDArray:
        channels = range(field.length("C"))
        return np.array([[signal.thumbnail(field.at(T=t, C=c).frame()[v, u]) for c in channels] for t in times])

    time, channel = signal.clearest_frames(thumbnails, field.length("T"), field.data.nbytes // field.length("T"))[0]
    return field.at(T=time, C=channel).frame()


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


def _refuse_strangers(rig: _Rig, frame: NDArray, verdict: Verdict, names: Sequence[str]) -> None:
    """Where the other views match well, a clear picture that matches none of them does not belong to them."""
    if verdict.needs == "unknown" or np.median(verdict.true_matches) < 0.5 or verdict.followed.all():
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
