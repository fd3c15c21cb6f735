"""The Fourier analysis of LapEPI-net's paper (Section 3): how sparse a light field is, and what that calls for."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..calibration.parallax import Parallax, measure_parallax
from ..calibration.survey import as_light_field
from ..core.arrays import Array
from ..core.lightfield import LightField
from .settings import MAX_LEVELS, MAX_SCALE, levels_for

LAPEPI_REACH = 9
"""The disparity in pixels up to which the paper's three levels work."""


@dataclass(frozen=True)
class SpatialScale:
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
    parallax: Parallax
    scales: tuple[SpatialScale, ...]

    @property
    def advice(self) -> str:
        largest = self.parallax.largest
        if self.parallax.along_u is None and self.parallax.along_v is None:
            return "No parallax could be measured: the views are featureless, noisy or unrelated."
        if largest <= 1:
            return "The views are already dense: nothing moves by more than a pixel between neighbours."
        advice = f"Scale {min(math.ceil(largest), MAX_SCALE)} brings neighbouring views within a pixel of each other."
        if largest > 2**MAX_LEVELS:
            return f"{advice} The disparity is beyond the {2**MAX_LEVELS} pixels that the default model is made for."
        paper = " It is too sparse for the paper's network." if largest > LAPEPI_REACH else ""
        return f"{advice} The default model will use {levels_for(largest)} pyramid levels.{paper}"


def analyze_aliasing(field: LightField | Array, beta: float = 100.0) -> Aliasing:
    """Measure the first frame's disparity, and at each spatial scale its aliasing and the pre-filter that it needs.

    The pre-filter brings the lowest aliased frequency down to 1 / `beta` of the mean brightness. The paper
    tries 10 to 300.
    """
    field = as_light_field(field)
    views = field.frame()
    parallax = measure_parallax(views, field.lit)
    view = np.atleast_3d(views[field.central_view]).mean(2)
    lines = view.T if (field.grid[1] == 1) != parallax.crossed else view
    frequencies = np.fft.rfftfreq(lines.shape[1])
    window = np.hanning(lines.shape[1] + 2)[1:-1]
    brightness = (lines - np.percentile(lines, 1)).mean() * window.sum()
    power = np.square(np.abs(np.fft.rfft((lines - lines.mean(1, keepdims=True)) * window))).mean(0)

    scales = []
    for downsampling in (2**level for level in range(MAX_LEVELS + 1)):
        disparity = parallax.largest / downsampling
        if disparity <= 1 or not brightness > 0:
            scales.append(SpatialScale(downsampling, disparity, 0.0, 0.0))
            break
        onset = alias_frequency(parallax.largest)
        kept = frequencies <= 0.5 / downsampling
        excess = beta * np.sqrt(np.interp(onset, frequencies, power)) / brightness
        sigma = math.sqrt(math.log(max(excess, 1)) / (2 * (math.pi * onset * downsampling) ** 2))
        scales.append(
            SpatialScale(
                downsampling, disparity, float(power[kept & (frequencies >= onset)].sum() / power[kept].sum()), sigma
            )
        )
    return Aliasing(parallax, tuple(scales))


def alias_frequency(disparity: float) -> float:
    """The spatial frequency, in cycles a pixel, above which a line of this disparity is aliased between views."""
    return 0.5 / max(disparity, 1)


def epi_spectrum(epi: NDArray, rows: int = 64) -> NDArray:
    """The log amplitude of a (view, X) epipolar image, centred, with one period of the angular frequency in `rows`."""
    tapered = (epi - epi.mean()) * np.outer(*(np.hanning(n + 2)[1:-1] for n in epi.shape))
    amplitude = np.abs(np.fft.fftshift(np.fft.fft2(tapered, (max(rows, len(epi)), epi.shape[1]))))
    return np.log10(amplitude / (amplitude.max() or 1) + 1e-3)
