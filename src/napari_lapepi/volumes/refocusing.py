"""The step that makes focal stacks."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import ndimage

from ..calibration.survey import as_light_field
from ..compute.devices import DeviceName, choose_device
from ..compute.lazy import eager_array, lazy_array
from ..compute.progress import Progress, no_progress
from ..core.arrays import Array
from ..core.lightfield import LightField
from ..core.planes import FocalStack
from ..core.step import Step
from ..depth.rays import rays_of
from ..io.cutting import coverage
from .planes import MAX_PLANES, PlaneSettings

_SHARPNESS_POWER = 8
"""A plane's weight in the all-in-focus picture is its detail to this power: nearly a choice, but without seams."""


class RefocusSettings(PlaneSettings):
    """The settings of `refocus`."""

    planes: int = Field(31, ge=1, le=MAX_PLANES, title="Planes")
    """How many planes there are from the first depth to the last."""
    aperture: float = Field(1.0, gt=0, le=1, title="Aperture", json_schema_extra={"basic": True})
    """The share of the pupil's radius to use. A smaller one gives a deeper focus."""
    all_in_focus: bool = Field(False, title="All in focus", json_schema_extra={"basic": True})
    """Also make one picture that is sharp everywhere."""
    device: DeviceName = "auto"


_DEFAULTS = RefocusSettings()


def refocus(
    field: LightField | Array,
    depths: Sequence[float] | NDArray | None = _DEFAULTS.depths,
    *,
    start: float | None = _DEFAULTS.start,
    stop: float | None = _DEFAULTS.stop,
    planes: int = _DEFAULTS.planes,
    aperture: float = _DEFAULTS.aperture,
    flip_z: bool = _DEFAULTS.flip_z,
    all_in_focus: bool = _DEFAULTS.all_in_focus,
    device: str = _DEFAULTS.device,
    lazy: bool = False,
    progress: Progress | None = None,
) -> FocalStack:
    """Make a focal stack: the mean of the lit views, shifted along their rays to each depth.

    Parameters
    ----------
    field
        A light field in any layout, or a (V, U, Y, X) array.
    depths
        Evenly spaced and ascending: in µm if the optics are known, else in pixels of disparity.
    start, stop, planes
        Or the first depth, the last, and how many there are. By default they span the specimen.
    aperture
        The share of the pupil's radius to use. A smaller one gives a deeper focus.
    flip_z
        Reverse the sign of depth, which depends on the relay and the camera.
    all_in_focus
        Also make one picture that is sharp everywhere, as the result's `all_in_focus`.
    device
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    lazy
        Compute each plane only when it is asked for.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    FocalStack
        (Z, Y, X) float32 in the camera's counts, with time and channels in front and colour behind.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> stack = lapepi.refocus(lapepi.sample("beads"), start=-10, stop=10, planes=5)
    >>> stack.data.shape, stack.depths, stack.unit
    ((5, 64, 80), (-10.0, -5.0, 0.0, 5.0, 10.0), 'µm')
    """
    settings = RefocusSettings(
        depths=depths,
        start=start,
        stop=stop,
        planes=planes,
        aperture=aperture,
        flip_z=flip_z,
        all_in_focus=all_in_focus,
        device=device,
    )
    field = as_light_field(field)
    rays = rays_of(field, settings.aperture)
    where = choose_device(settings.device)
    from ..depth.span import specimen_span  # these load PyTorch
    from .focus import Focuser, PartialFocuser

    unit = rays.micrometres or 1.0

    def span() -> tuple[float, float]:
        low, high = specimen_span(field, where)
        return unit * low, unit * high

    chosen = settings.chosen_depths(span)
    disparities = chosen * settings.sign / unit
    lock = threading.Lock()  # Dask asks for a time point's planes from several threads, and it is read only once

    seen = coverage(field)

    @lru_cache(maxsize=field.length("C"))
    def focuser(index: tuple[int, ...]) -> Focuser:
        if seen is None:
            return Focuser(field.frame(index), rays, where)
        return PartialFocuser(field.frame(index), rays, where, seen)

    @lru_cache(maxsize=len(chosen) * field.length("C") if all_in_focus else 0)
    def plane(index: tuple[int, ...]) -> NDArray:
        with lock:
            return focuser(index[:-1]).plane(disparities[index[-1]])

    outer = (*field.leading, len(chosen))
    if lazy:
        data = lazy_array(plane, outer, field.view_shape, np.float32)
    else:
        data = eager_array(plane, outer, field.view_shape, np.float32, progress or no_progress)
    stack = FocalStack(
        data,
        field.axes.replace("VU", "Z"),
        depths=tuple(chosen.tolist()),
        unit="µm" if rays.micrometres else "px",
        name=f"{field.name} focal stack",
        settings=settings.model_dump(mode="json") | {"device": str(where), "reconstruction": field.settings},
        **field.inherited(),
    )
    return replace(stack, all_in_focus=_merged(stack, lazy)) if all_in_focus else stack


def all_in_focus(stack: FocalStack) -> FocalStack:
    """Take each pixel from the planes in which a focal stack is sharpest there.

    Parameters
    ----------
    stack
        A result of `refocus`.

    Returns
    -------
    FocalStack
        With one plane.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> lapepi.all_in_focus(lapepi.refocus(lapepi.sample("beads"), [-5, 0, 5])).data.shape
    (1, 64, 80)
    """
    return _merged(stack, lazy=False)


def _merged(stack: FocalStack, lazy: bool) -> FocalStack:
    def picture(index: tuple[int, ...]) -> NDArray:
        return _sharpest(np.asarray(stack.data[index]))[None]

    shape = (1, *stack.data.shape[stack.axes.index("Y") :])
    return replace(
        stack,
        data=(lazy_array if lazy else eager_array)(picture, stack.leading, shape, np.float32),
        depths=(0.0,),
        name=f"{stack.name.removesuffix(' focal stack')} all in focus",
        all_in_focus=None,
    )


def _sharpest(planes: NDArray) -> NDArray[np.float32]:
    """Blend (Z, Y, X) planes, with or without colour, from wherever each has the most detail."""
    grey = planes.mean(3) if planes.ndim == 4 else planes
    detail = np.stack([ndimage.gaussian_filter(ndimage.gaussian_laplace(plane, 0.8) ** 2, 2) for plane in grey])
    weights = (detail / (detail.max(0) + 1e-30)) ** _SHARPNESS_POWER + 1e-12  # where all is flat, all count alike
    return np.einsum("zyx,zyx...->yx...", weights / weights.sum(0), planes).astype(np.float32)


REFOCUS = Step("refocus", refocus, RefocusSettings, title="Focal stack", label="stack", companions=("all_in_focus",))
