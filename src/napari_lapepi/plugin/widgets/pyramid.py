"""Pictures of what the pyramid settings do to one epipolar image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...calibration.parallax import measure_parallax
from ...compute.devices import choose_device
from ...io.display import contrast_limits, epipolar_window, to_rgb8
from ...views import Plan
from ...views.aliasing import alias_frequency, epi_spectrum
from ...views.settings import levels_for, pyramid_of


class PyramidPictures(NamedTuple):
    levels: NDArray[np.uint8]
    spectrum: NDArray[np.uint8]
    caption: str


def pyramid_pictures(plan: Plan, t: int, channel: int, y: int, x: int) -> PyramidPictures:
    """For the central row of views at pixel row `y` or, if there is only a column of views, at pixel column `x`."""
    choose_device("cpu")
    import torch

    from ...views.lapepi.network import laplacian_pyramid

    field, settings = plan.sparse.at(T=t, C=channel), plan.settings
    views, (v, u) = field.frame(), field.central_view
    epi = views[v, field.lit[v], y] if field.grid[1] > 1 else views[field.lit[:, u], u, :, x]
    epi = np.atleast_3d(epi).mean(2, dtype=np.float32)
    epi = np.ascontiguousarray(epi[:, epipolar_window(x if field.grid[1] > 1 else y, epi.shape[1])])
    disparity = measure_parallax(views, field.lit).largest
    if settings.model == "lapepi":
        levels, gap, prefilters = pyramid_of(settings.header()).values()
    else:
        levels, gap = 1 if settings.model == "linear" else settings.levels or levels_for(disparity), 2
        prefilters = (1,) * (levels - 1)

    coarsest, *residuals = (
        level[0].numpy() for level in laplacian_pyramid(torch.from_numpy(epi)[None, None], gap, prefilters)
    )
    strips = [to_rgb8(coarsest[0], contrast_limits(epi))]
    for residual in residuals:
        top = float(np.percentile(np.abs(residual[0]), 99)) or 1.0
        strips += [to_rgb8(band, (-top, top)) for band in residual[: 2 if settings.model == "lapepi" else 1]]
    width, gutter = epi.shape[1], np.zeros((1, epi.shape[1], 3), np.uint8)
    stretched = [strip[:, np.arange(width) * strip.shape[1] // width].repeat(4, 0) for strip in strips]

    spectrum = to_rgb8(epi_spectrum(epi), (-3, 0))
    frequencies = np.abs(np.fft.fftshift(np.fft.fftfreq(width)))
    spectrum[:, frequencies > alias_frequency(disparity), 1:] //= 2
    spectrum[::2, np.flatnonzero(np.diff(frequencies > 0.5 / gap ** (levels - 1)))] = (0, 255, 255)

    bands = (
        "each finer level's residual, plain and pre-filtered"
        if settings.model == "lapepi"
        else "each finer level's residual"
    )
    caption = (
        f"Above: the coarsest of {levels} levels, then {bands}. Below: the spectrum. At {disparity:.1f} px of "
        "disparity the red part is aliased; the coarsest level keeps what lies between the dotted lines."
    )
    return PyramidPictures(np.concatenate([part for strip in stretched for part in (strip, gutter)]), spectrum, caption)
