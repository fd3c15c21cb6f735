"""Pictures of what the pyramid settings do to one epipolar image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...calibration.parallax import measure_parallax
from ...compute.devices import choose_device, computing
from ...core.lightfield import LightField
from ...io.display import contrast_limits, epipolar_window, to_rgb8
from ...views import Plan, Settings
from ...views.aliasing import alias_frequency, epi_spectrum
from ...views.settings import levels_for, pyramid_of

_ROW_HEIGHT = 4
"""Screen pixels for each view of an epipolar image."""
_SPECTRUM_RANGE = (-3, 0)
"""In powers of ten, below the strongest frequency."""
_CYAN = (0, 255, 255)


class PyramidPictures(NamedTuple):
    """Two RGB pictures, and what they show."""

    levels: NDArray[np.uint8]
    spectrum: NDArray[np.uint8]
    caption: str


def pyramid_pictures(plan: Plan, t: int, channel: int, y: int, x: int) -> PyramidPictures:
    """For the central row of views at pixel row `y` or, if there is only a column of views, at pixel column `x`."""
    field = plan.sparse.at(T=t, C=channel)
    views = field.frame()
    epi = _epipolar_image(field, views, y, x)
    disparity = measure_parallax(views, field.lit).largest
    gap, prefilters = _pyramid(plan.settings, disparity)
    filtered = plan.settings.model == "lapepi"

    spectrum = to_rgb8(epi_spectrum(epi), _SPECTRUM_RANGE)
    frequencies = np.abs(np.fft.fftshift(np.fft.fftfreq(epi.shape[1])))
    spectrum[:, frequencies > alias_frequency(disparity), 1:] //= 2  # less green and blue: red
    coarsest_keeps = 0.5 / gap ** len(prefilters)
    spectrum[::2, np.flatnonzero(np.diff(frequencies > coarsest_keeps))] = _CYAN

    bands = "each finer level's residual, plain and pre-filtered" if filtered else "each finer level's residual"
    caption = (
        f"Above: the coarsest of {len(prefilters) + 1} levels, then {bands}. Below: the spectrum. At {disparity:.1f} "
        "px of disparity the red part is aliased; the coarsest level keeps what lies between the dotted lines."
    )
    return PyramidPictures(_levels(epi, gap, prefilters, filtered), spectrum, caption)


def _epipolar_image(field: LightField, views: NDArray, y: int, x: int) -> NDArray[np.float32]:
    """(views, pixels), in grey."""
    v, u = field.central_view
    if field.grid[1] > 1:
        epi = views[v, field.lit[v], y, epipolar_window(x, field.length("X"))]
    else:
        epi = views[field.lit[:, u], u, epipolar_window(y, field.length("Y")), x]
    return np.atleast_3d(epi).mean(2, dtype=np.float32)


def _pyramid(settings: Settings, disparity: float) -> tuple[int, tuple[int, ...]]:
    """The size ratio of neighbouring levels, and a pre-filter's width for each level but the coarsest."""
    if settings.model == "lapepi":
        served = pyramid_of(settings.header())
        return served["gap"], served["prefilters"]
    levels = 1 if settings.model == "linear" else settings.levels or levels_for(disparity)
    return 2, (1,) * (levels - 1)


def _levels(epi: NDArray, gap: int, prefilters: tuple[int, ...], filtered: bool) -> NDArray[np.uint8]:
    """The levels, one below the other and all as wide as the finest."""
    choose_device("cpu")  # says plainly if PyTorch cannot be loaded
    import torch

    from ...views.lapepi.network import laplacian_pyramid

    with computing():
        pyramid = laplacian_pyramid(torch.from_numpy(epi)[None, None], gap, prefilters)
    coarsest, *residuals = (level[0].numpy() for level in pyramid)
    strips = [to_rgb8(coarsest[0], contrast_limits(epi))]
    for residual in residuals:
        top = float(np.percentile(np.abs(residual[0]), 99)) or 1.0
        strips += [to_rgb8(band, (-top, top)) for band in (residual[:2] if filtered else residual[:1])]

    width = epi.shape[1]
    rows = []
    for strip in strips:
        rows.append(strip[:, np.arange(width) * strip.shape[1] // width].repeat(_ROW_HEIGHT, 0))
        rows.append(np.zeros((1, width, 3), np.uint8))
    return np.concatenate(rows)
