"""Some views of a light field, at the size at which they are matched."""

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Mask
from ...core.lightfield import LightField
from ..pictures import as_grey, binned, unbinned
from .calibration import Camera, CameraCalibration, grid_cells
from .exposure import measure_exposure
from .judging import Verdict, judge
from .tracking import Tracks, track
from .warps import terms, warped, warped_mask

SMALLEST_VIEW = 48
"""Views with a shorter side than this hold too few corners to be calibrated."""
_WORKING_SIZE = 700
"""Larger views are binned to this size for matching."""
_CORNERS = 300


def working_factor(shape: tuple[int, ...]) -> int:
    """By how much views of this shape are binned for matching."""
    return max(min(-(-max(shape[:2]) // _WORKING_SIZE), min(shape[:2]) // SMALLEST_VIEW), 1)


class Rig:
    """The views with these `numbers`, counted row by row, and the central one, which is their reference.

    With (V, U, Y, X) `masks` they are a Fourier microscope's, whose positions are known.
    """

    def __init__(self, field: LightField, numbers: NDArray, masks: Mask | None) -> None:
        central = np.ravel_multi_index(field.central_view, field.grid)
        self.numbers = np.union1d(numbers, central)
        self.cells = grid_cells(field.grid)[self.numbers]
        self._reference = int(np.searchsorted(self.numbers, central))
        self._factor = working_factor(field.view_shape)
        self._on_grid = masks is None and not field.geometry.scattered
        self._known = None if masks is None else field.offsets.reshape(-1, 2)[self.numbers]
        self._masks = None if masks is None else [binned(masks[v, u], self._factor) == 1 for v, u in self.cells]

    def views(self, frame: NDArray) -> list[NDArray]:
        """These of all (V, U, Y, X) views, in grey and binned."""
        return [binned(as_grey(frame[v, u]), self._factor) for v, u in self.cells]

    def track(self, frame: NDArray, warps: NDArray | None = None) -> Tracks:
        """The tracks in the raw views. With `warps`, they are looked for in the views that those rectify."""
        views = self.views(frame)
        if warps is None:
            return track(views, self._reference, _CORNERS, self._masks)
        masks = self._masks or [np.ones(views[0].shape, bool)] * len(views)
        views = [warped(view, warp, order=1) for view, warp in zip(views, warps, strict=True)]
        masks = [warped_mask(mask, warp) for mask, warp in zip(masks, warps, strict=True)]
        tracks = track(views, self._reference, _CORNERS, masks)
        return tracks._replace(motion=tracks.motion + terms(tracks.points + tracks.motion, tracks.shape) @ warps)

    def judge(self, tracks: Tracks) -> Verdict | None:
        return judge(tracks, self.cells if self._on_grid else None, self._known)

    def cameras(self, frame: NDArray, tracks: Tracks, verdict: Verdict) -> list[Camera]:
        """Each view's warp and, unless one sensor took them all, its gain and black level."""
        warps = verdict.fit.warps * verdict.followed[:, None, None] * self._factor
        cameras = [Camera(warp=warp.tolist() if warp.any() else None) for warp in warps]
        if self._known is not None:
            return cameras
        places = unbinned(tracks.points + tracks.motion, self._factor)
        views = [frame[v, u] for v, u in self.cells]
        gains, blacks = measure_exposure(views, places, tracks.found & verdict.followed[:, None], self._reference)
        return [
            camera.updated(gain=gain.tolist(), black=black.tolist())
            for camera, gain, black in zip(cameras, gains, blacks, strict=True)
        ]

    def with_residuals(self, calibration: CameraCalibration, verdict: Verdict | None) -> CameraCalibration:
        if verdict is None:
            return calibration
        return calibration.updated(
            residual=verdict.fit.residual * self._factor,
            raw_residual=verdict.raw_residual * self._factor,
            unmatched=self.numbers[~verdict.followed].tolist() if verdict.needs == "warps" else (),
        )
