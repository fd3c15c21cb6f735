"""Measuring how far a rigid specimen has moved in a frame, by correlating all its views with a reference.

A step sideways moves every view alike. A step in depth moves each view by its own parallax. So the correlation is a
function of (z, y, x), whose peak is found on a grid and then by Newton's method, all on the views' spectra.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from .pooling import Pooling
from .shifting import moved_back

_DETAIL = 9
"""Pixels. What is broader than this is taken for background, which need not move with the specimen."""
_SOFTENING = 0.7
"""Pixels of blur on the reference. Finer detail is aliased by the lenslets, and does not move as a picture does."""
_BRIGHTEST = 99.5
"""The percentile at which detail is clipped, so that no hot pixel or single transient outweighs the specimen."""
_DEPTH_STEPS = np.arange(-8, 9)
"""The depths that are tried, as pixels of parallax in the outermost view."""
_NEWTON_STEPS = 4
_REFERENCE_ROUNDS = 2
_SIGNIFICANT = 10.0
"""A match is real from this many standard deviations. The best of all shifts of pure noise reaches about half."""
_WORST_MATCH = 0.5
"""A frame has failed if it correlates less than this share of what is usual in the recording."""
_STILL = 0.05
"""Pixels, as a root mean square. Activity and noise alone feign less motion than this."""
_JOLT = 0.2
"""Pixels. A single frame of a still recording is moved back if it lies further off than this."""


class Match(NamedTuple):
    shift: NDArray[np.float64]
    """(z, y, x) in pooled pixels, with z as the parallax of the outermost view."""
    correlation: float


@dataclass(frozen=True)
class Reference:
    """What frames are compared with: their detail, as (K, Y, X)."""

    detail: NDArray[np.float32]
    parallax: NDArray[np.float64]
    """(K, 2): how far each view moves for a step of 1 in z."""
    reach: float
    """The largest shift sideways that is looked for, in pixels."""

    @cached_property
    def _size(self) -> tuple[int, int]:
        height, width = self.detail.shape[1:]
        return fft.next_fast_len(height, real=True), fft.next_fast_len(width, real=True)

    @cached_property
    def _frequencies(self) -> tuple[NDArray, NDArray]:
        """Radians for a pixel, down and across the spectra."""
        return 2 * np.pi * fft.fftfreq(self._size[0]), 2 * np.pi * fft.rfftfreq(self._size[1])

    @cached_property
    def _template(self) -> NDArray[np.complex64]:
        """The conjugate spectra of the detail, softened, faded out at the edges and scaled to a norm of 1."""
        fade = np.outer(*map(_fade, self.detail.shape[1:]))
        template = ndimage.gaussian_filter(self.detail, (0, _SOFTENING, _SOFTENING)) * fade.astype(np.float32)
        return fft.rfft2(template / (np.linalg.norm(template) or 1), self._size).conj()

    def match(self, detail: NDArray) -> Match:
        """Where the (K, Y, X) detail of a frame lies from this."""
        cross = fft.rfft2(detail, self._size) * self._template
        shift = self._coarse_shift(cross)
        cross[..., 1:] *= 2  # for the half of each spectrum that is not stored
        for _ in range(_NEWTON_STEPS):
            peak, slope, curvature = self._around(cross, shift)
            shift = shift - np.linalg.lstsq(curvature, slope)[0].clip(-0.5, 0.5)
        return Match(shift, float(peak / np.prod(self._size) / (np.linalg.norm(detail) or 1)))

    def _coarse_shift(self, cross: NDArray) -> NDArray[np.float64]:
        """The best shift by whole pixels."""
        stacked = cross.reshape(len(cross), -1).T[:, None]  # (frequency, 1, K)
        spectra = (stacked @ self._depth_phases)[:, 0].T.reshape(-1, *cross.shape[1:])
        correlations = fft.irfft2(spectra, self._size)  # (depth, Y, X)
        down, across = (fft.fftfreq(length, 1 / length) for length in self._size)
        correlations[:, np.hypot(down[:, None], across) > self.reach] = -np.inf
        z, y, x = np.unravel_index(np.argmax(correlations), correlations.shape)
        return np.array([_DEPTH_STEPS[z], down[y], across[x]], float)

    @cached_property
    def _depth_phases(self) -> NDArray[np.complex64]:
        """(frequency, K, depth): what undoes each view's parallax at each of the depths that are tried."""
        shifts = self.parallax[:, :, None] * _DEPTH_STEPS  # (K, 2, depth)
        down, across = (
            np.exp(1j * frequencies[:, None, None] * shifts[:, axis]).astype(np.complex64)
            for axis, frequencies in enumerate(self._frequencies)
        )
        return (down[:, None] * across).reshape(-1, *down.shape[1:])

    def _around(self, cross: NDArray, shift: NDArray) -> tuple[float, NDArray, NDArray]:
        """The correlation at a shift, with its (3,) first and (3, 3) second derivatives."""
        moves = view_shifts(shift, self.parallax)
        orders = np.arange(3)[:, None]
        down, across = (
            ((1j * frequencies) ** orders * np.exp(1j * moves[:, axis, None, None] * frequencies)).astype(np.complex64)
            for axis, frequencies in enumerate(self._frequencies)
        )
        # Entry (k, i, j) is view k's correlation, differentiated i times along y and j times along x.
        terms = (down @ cross @ across.swapaxes(1, 2)).real
        slopes = terms[:, [1, 0], [0, 1]]  # (K, 2)
        curvatures = terms[:, [[2, 1], [1, 0]], [[0, 1], [1, 2]]]  # (K, 2, 2)
        chain = np.dstack([self.parallax, np.broadcast_to(np.eye(2), curvatures.shape)])  # (K, 2, 3)
        slope = np.einsum("ka,kai->i", slopes, chain)
        return terms[:, 0, 0].sum(), slope, (chain.swapaxes(1, 2) @ curvatures @ chain).sum(0)


@dataclass(frozen=True)
class Tracker:
    """Follows one recording. Its shifts are (z, y, x) from the first frame, in the unit of `Pooling.pixel`."""

    reference: Reference
    units: NDArray[np.float64]
    """(3,): what a shift of 1 in a `Match` is in the unit of `Pooling.pixel`."""
    origin: NDArray[np.float64]
    """(3,): where the first frame lies from the reference."""
    least_correlation: float
    still: bool

    @classmethod
    def learn(cls, pooling: Pooling, max_shift: float | None = None) -> Self | None:
        """Build the reference from a few frames. None if most of them show nothing that could be followed."""
        details = np.stack([_detail(pooling.read(range(t, t + 1))[0]) for t in pooling.sample_times])
        if len(details) < 2:
            return None
        outermost = np.linalg.norm(pooling.parallax, axis=1).max()
        reach = min(pooling.shape[1:]) / 4 if max_shift is None else max_shift / pooling.pixel
        chance = _SIGNIFICANT / np.sqrt(details[0].size)
        reference, matches = _aligned_mean(details, pooling.parallax / outermost, reach, chance)

        usual = float(np.median([match.correlation for match in matches]))
        if usual < chance:
            return None
        least = max(_WORST_MATCH * usual, chance)
        shifts = np.array([match.shift for match in matches if match.correlation >= least])
        middle = np.median(shifts, axis=0)
        still = bool(shifts.std(axis=0).max() < _STILL)
        units = np.array([1 / outermost, pooling.pixel, pooling.pixel])
        return cls(reference, units, middle if still else shifts[0], least, still)

    def shift_of(self, frame: NDArray) -> NDArray[np.float64] | None:
        """(3,) for a pooled (C, K, Y, X) frame, or None if it does not match. A still recording gets exact zeros."""
        match = self.reference.match(_detail(frame))
        if match.correlation < self.least_correlation:
            return None
        shift = match.shift - self.origin
        if self.still and np.abs(shift).max() < _JOLT:
            return np.zeros(3)
        return shift * self.units


def view_shifts(shift: NDArray, parallax: NDArray, pixel: float = 1.0) -> NDArray[np.float64]:
    """(..., K, 2): the pixels that views of (K, 2) parallax move, when the specimen moves by (..., 3)."""
    return shift[..., None, 1:] / pixel + shift[..., None, :1] * parallax


def _fade(length: int) -> NDArray[np.float64]:
    """1 in the middle, and falling to 0 over about an eighth of the length at each end."""
    return np.minimum(2.5 * np.sin(np.pi * (np.arange(length) + 0.5) / length), 1)


def _detail(frame: NDArray) -> NDArray[np.float32]:
    """(K, Y, X): all channels of a frame together, without their background."""
    light = frame.sum(0)
    detail = light - ndimage.uniform_filter(light, (1, _DETAIL, _DETAIL))
    limit = np.percentile(np.abs(detail.ravel()[::7]), _BRIGHTEST)  # every seventh pixel tells that well enough
    return detail.clip(-limit, limit)


def _aligned_mean(details: NDArray, parallax: NDArray, reach: float, chance: float) -> tuple[Reference, list[Match]]:
    """The reference that (n, K, Y, X) details make when they are aligned, and how each matches the others."""
    flat = details.reshape(len(details), -1)
    flat = flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
    # The frame that is most like the others is neither blank nor smeared.
    reference = Reference(details[np.argmax(flat @ flat.sum(0))], parallax, reach)
    matches = [reference.match(detail) for detail in details]
    for _ in range(_REFERENCE_ROUNDS):
        aligned = [
            moved_back(detail, view_shifts(match.shift, parallax)) if match.correlation > chance else detail
            for detail, match in zip(details, matches, strict=True)
        ]
        reference = replace(reference, detail=np.sum(aligned, axis=0))
        # Without its own share, for a frame's noise matches itself.
        others = (replace(reference, detail=reference.detail - own) for own in aligned)
        matches = [other.match(detail) for other, detail in zip(others, details, strict=True)]
    return reference, matches
