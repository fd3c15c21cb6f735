"""Turning raw frames into views, less the black level and evened out by the white frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Mask, cast
from ...core.geometry import SQUARE, Geometry
from .. import pupil
from .sampling import Sampling

_LIT = 0.5
"""A view is lit from this share of the white frame's brightest view."""
_BRIGHTEST = 0.9
"""Views from this share of it keep their counts."""
_MOST_GAIN = 2.5
"""The white correction amplifies no pixel by more than this, so that the pupil's rim does not become noise."""
_CLIPPED = 0.005
"""A white frame is clipped when this share of its pixels have its highest value. Hot pixels are fewer."""
_NOISE = 0.003
"""Within this share of a white frame's range, its darkest pixels differ by noise and not by light."""


@dataclass(frozen=True)
class Decoder:
    """Decodes the frames of one channel."""

    sampling: Sampling
    white: NDArray | None = None
    """The (V, U, Y, X) views of the white frame, less the dark frame."""
    dark: NDArray | None = None
    """A raw frame without light."""

    def __call__(self, frame: NDArray) -> NDArray:
        """The (V, U, Y, X) views. Corrected ones are float32, which keeps the noise that lies below black."""
        if self.dark is not None:
            frame = np.subtract(frame, matched(self.dark, frame), dtype=np.float32)
        views = self.sampling.views(frame)
        if self.white is not None:
            views *= matched(self.gain, views)
        return cast(views, frame.dtype)

    @cached_property
    def gain(self) -> NDArray:
        """Brings every pixel to the level of the brightest views, so that those keep their counts."""
        assert self.white is not None
        level = np.percentile(self.white[_profile(self.white) >= _BRIGHTEST], 75, axis=(0, 1, 2))
        level = np.maximum(level, 1e-20).astype(np.float32)
        return level / np.maximum(self.white, level / _MOST_GAIN)

    def black_between_discs(self, frame: NDArray) -> float:
        """The black level of a specimen's raw frame. The white frame only says which views are the gaps."""
        assert self.white is not None
        profile = _profile(self.white)
        if profile.min() > 0.99:  # there are no gaps
            return 0.0
        discs = profile >= np.median(profile)
        gaps = profile <= np.percentile(profile, 20)
        return pupil.black_level(self.sampling.views(frame), discs, gaps)

    def less_black(self, level: float) -> "Decoder":
        """With one black level in place of a dark frame."""
        assert self.white is not None
        # A white frame whose gaps are darker than that has had its own black level subtracted.
        white_level = min(level, float(self.white.mean(axis=tuple(range(2, self.white.ndim))).min()))
        return Decoder(self.sampling, self.white - np.float32(white_level), np.full((1, 1), level, np.float32))

    def pupil(self) -> tuple[Mask, Geometry]:
        """Which views are lit and where they lie, as far as the lattice and the white frame tell."""
        lit = self.sampling.own
        geometry = Geometry(centre=self.sampling.centre, views_per_lenslet=self.sampling.grid[1], basis=SQUARE)
        if self.white is None:
            return lit, geometry
        profile = np.where(lit, _profile(self.white), 0)
        if found := pupil.fit_pupil(profile):
            geometry = geometry.updated(centre=found.centre, pupil_radius=found.radius)
        return profile >= _LIT, geometry


def _profile(white: NDArray) -> NDArray:
    """(V, U): the brightness of each of a white frame's views, at most 1."""
    profile = white.mean(axis=tuple(range(2, white.ndim)))
    return profile / profile.max()


def is_clipped(white: NDArray) -> bool:
    """Whether the camera saturated in a white frame, whose brightness is then unknown."""
    top = float(white.max())
    if np.mean(white == top) < _CLIPPED:
        return False
    # A computed frame has no noise, so it is as level at its darkest as at its brightest, without being clipped.
    bits = np.log2(max(top, 1))
    at_full_scale = bits > 7.9 and abs(bits - round(bits)) < 0.01
    above_darkest = (white - white.min()) / max(np.ptp(white), 1e-30)
    nearly_darkest = (above_darkest > 0) & (above_darkest < _NOISE)
    noisy = np.mean(above_darkest == 0) < _CLIPPED or nearly_darkest.mean() > _CLIPPED
    return bool(at_full_scale or noisy)


def matched(correction: NDArray, pixels: NDArray) -> NDArray:
    """Let a grey correction serve colour frames, and the reverse."""
    if correction.ndim < pixels.ndim:
        return correction[..., None]
    if correction.ndim > pixels.ndim:
        return correction.mean(-1)
    return correction
