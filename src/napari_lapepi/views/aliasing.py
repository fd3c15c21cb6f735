"""The Fourier analysis of LapEPI-net's paper (Section 3): how sparse a light field is, and what that calls for."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..calibration.parallax import Parallax
from ..calibration.survey import as_light_field, frames_with_signal
from ..core.arrays import Array
from ..core.lightfield import LightField
from .disparity import parallax_of
from .layout import Layout
from .settings import MAX_LEVELS, MAX_SCALE

LAPEPI_REACH = 9
"""The disparity in pixels up to which the paper's three levels work."""
_UPRIGHT = 2
"""Views that spread this many times as far along v as along u are analysed along Y."""


@dataclass(frozen=True)
class SpatialScale:
    """The views, shrunk by `downsampling`."""

    downsampling: int
    disparity: float
    """The largest, in this scale's pixels."""
    aliased: float
    """The share of the detail's energy at frequencies where the spectrum's copies overlap it."""
    sigma: float
    """The Gaussian pre-filter of Eq. 2, in this scale's pixels; 0 where none is needed."""

    @property
    def prefilter(self) -> int:
        """The width of a kernel that spans ±4 sigma."""
        return 2 * math.ceil(4 * self.sigma) + 1


@dataclass(frozen=True)
class Aliasing:
    """What `analyze_aliasing` found."""

    parallax: Parallax
    scales: tuple[SpatialScale, ...]

    @property
    def advice(self) -> str:
        """What it means for `reconstruct`, in plain words."""
        largest = self.parallax.largest
        if self.parallax.along_u is None and self.parallax.along_v is None:
            return "No parallax could be measured: the views are featureless, noisy or unrelated."
        if largest <= 1:
            return "The views are already dense: nothing moves by more than a pixel between neighbours."
        advice = f"Scale {min(math.ceil(largest), MAX_SCALE)} brings neighbouring views within a pixel of each other."
        if largest > 2**MAX_LEVELS:
            return f"{advice} The disparity is beyond the {2**MAX_LEVELS} pixels that the default model is made for."
        if largest > LAPEPI_REACH:
            return f"{advice} It is too sparse for the paper's network: use the default model."
        return advice


def analyze_aliasing(field: LightField | Array, beta: float = 100.0) -> Aliasing:
    """Measure the disparity, and at each spatial scale its aliasing and the pre-filter that it needs.

    Parameters
    ----------
    field
        A light field, or a (V, U, Y, X) array. Of a recording, the frame that shows most is used.
    beta
        The pre-filter brings the lowest aliased frequency down to 1 / `beta` of the mean brightness.
        The paper tries 10 to 300.

    Returns
    -------
    Aliasing
        The disparities between neighbouring views, and the scales from full size down to the first without aliasing.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> texture = np.random.default_rng(0).random((64, 76))
    >>> row = np.array([[texture[:, 6 * u : 6 * u + 64] for u in range(3)]])
    >>> round(lapepi.analyze_aliasing(row).parallax.largest)
    6
    """
    field = as_light_field(field)
    if field.lit.sum() < 2:
        return Aliasing(Parallax(None, None), ())
    layout = Layout(field)
    views = field.frame(frames_with_signal(field, 1)[0])[field.lit]
    parallax = parallax_of(views, layout)

    grey = np.atleast_3d(views[layout.central]).mean(2)
    extent_v, extent_u = np.ptp(layout.positions, axis=0)
    spectrum = _Spectrum.of(grey.T if extent_v > _UPRIGHT * extent_u else grey)
    scales = []
    for level in range(MAX_LEVELS + 1):
        scales.append(spectrum.at_scale(2**level, parallax.largest, beta))
        if scales[-1].disparity <= 1:
            break
    return Aliasing(parallax, tuple(scales))


class _Spectrum(NamedTuple):
    """Of a view, along the direction in which things move."""

    frequencies: NDArray
    """In cycles a pixel."""
    power: NDArray
    brightness: float
    """The amplitude at frequency zero, above the black level."""

    @classmethod
    def of(cls, lines: NDArray) -> "_Spectrum":
        window = _window(lines.shape[1])
        detail = (lines - lines.mean(1, keepdims=True)) * window
        power = np.square(np.abs(np.fft.rfft(detail))).mean(0)
        brightness = (lines.mean() - np.percentile(lines, 1)) * window.sum()
        return cls(np.fft.rfftfreq(lines.shape[1]), power, float(brightness))

    def at_scale(self, downsampling: int, disparity: float, beta: float) -> SpatialScale:
        """For a disparity in full-size pixels."""
        if disparity <= downsampling or not self.brightness > 0:
            return SpatialScale(downsampling, disparity / downsampling, aliased=0.0, sigma=0.0)
        onset = alias_frequency(disparity)
        kept = self.frequencies <= 0.5 / downsampling
        aliased = self.power[kept & (self.frequencies >= onset)].sum() / self.power[kept].sum()
        # Eq. 2: the Gaussian that damps the amplitude at the onset by as much as it is too large.
        excess = beta * np.sqrt(np.interp(onset, self.frequencies, self.power)) / self.brightness
        sigma = math.sqrt(math.log(max(excess, 1)) / 2) / (math.pi * onset * downsampling)
        return SpatialScale(downsampling, disparity / downsampling, float(aliased), sigma)


def alias_frequency(disparity: float) -> float:
    """The spatial frequency, in cycles a pixel, above which a line of this disparity is aliased between views."""
    return 0.5 / max(disparity, 1)


def epi_spectrum(epi: NDArray, rows: int = 64) -> NDArray:
    """The log amplitude of a (view, X) epipolar image, centred, with one period of the angular frequency in `rows`."""
    tapered = (epi - epi.mean()) * np.outer(_window(epi.shape[0]), _window(epi.shape[1]))
    amplitude = np.abs(np.fft.fftshift(np.fft.fft2(tapered, (max(rows, len(epi)), epi.shape[1]))))
    return np.log10(amplitude / (amplitude.max() or 1) + 1e-3)


def _window(length: int) -> NDArray:
    """A Hann window without its two zeros."""
    return np.hanning(length + 2)[1:-1]
