"""Turning raw frames into corrected views."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Mask, cast
from ...core.geometry import Geometry
from ...core.optics import Optics
from ..pupil import lit_views
from .sampling import Sampling

_LIT = 0.5
"""A view is lit from this share of the white frame's brightest view."""
_MOST_GAIN = 2.5
"""The white correction amplifies no pixel by more than this, so that the pupil's rim does not become noise."""


@dataclass(frozen=True)
class Decoder:
    sampling: Sampling
    white: NDArray | None = None
    """The views of the white frame, less the dark frame."""
    dark: NDArray | None = None
    """A raw frame."""
    optics: Optics | None = None
    fourier: bool = False
    notes: tuple[str, ...] = ()

    def dtype(self, raw: np.dtype) -> np.dtype:
        """Corrected views are float32, which keeps the noise that lies below the dark frame."""
        return raw if self.white is None and self.dark is None else np.dtype(np.float32)

    def __call__(self, frame: NDArray) -> NDArray:
        if self.dark is not None:
            frame = frame.astype(np.float32) - matched(self.dark, frame)
        views = self.sampling.views(frame)
        if self._gain is not None:
            views *= matched(self._gain, views)
        return cast(views, self.dtype(frame.dtype))

    @cached_property
    def _gain(self) -> NDArray | None:
        """Brings every pixel to the level of the brightest views, so that those keep their counts."""
        if self.white is None:
            return None
        level = np.percentile(self.white[self._profile >= 0.9], 75, axis=(0, 1, 2))
        level = np.maximum(level, np.float32(1e-20))
        return (level / np.maximum(self.white, level / _MOST_GAIN)).astype(np.float32)

    @cached_property
    def _profile(self) -> NDArray:
        """(V, U): the white frame's brightness in each view, at most 1."""
        assert self.white is not None
        profile = self.white.mean(axis=tuple(range(2, self.white.ndim)))
        return profile / profile.max()

    def pupil(self, views: NDArray) -> tuple[Mask, Geometry]:
        """Which views are lit and where the pupil's centre is, from the white frame or else from these views."""
        lit = lit_views(views) if self.white is None else self._profile >= _LIT
        if self.sampling.own is not None:
            lit &= self.sampling.own
        if self.fourier:
            return lit, Geometry()
        centre, count = self.sampling.centre, self.sampling.grid[1]
        if self.white is not None:
            weights = np.clip(self._profile - 0.3, 0, 0.4) * (True if self.sampling.own is None else self.sampling.own)
            centre = tuple((np.indices(lit.shape) * weights).sum((1, 2)) / weights.sum())
        elif self.optics and centre:
            distance = np.hypot(*(np.indices(lit.shape) - np.array(centre)[:, None, None]))
            lit &= distance <= max(self.optics.pupil_fill * count / 2, 1.5)
        return lit, Geometry(centre=centre, views_per_lenslet=count)


def matched(correction: NDArray, pixels: NDArray) -> NDArray:
    """Let a grey correction serve colour frames, and the reverse."""
    if correction.ndim == pixels.ndim:
        return correction
    return correction[..., None] if correction.ndim < pixels.ndim else correction.mean(-1)
