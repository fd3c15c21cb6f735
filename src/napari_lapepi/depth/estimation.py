"""The step that makes depth maps."""

from functools import lru_cache
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator
from scipy import ndimage

from ..calibration.survey import as_light_field
from ..compute.devices import DeviceName, choose_device
from ..compute.lazy import eager_array, lazy_array
from ..compute.progress import Progress, no_progress, part_of
from ..core.arrays import Array, Mask
from ..core.depth_map import DepthMap
from ..core.lightfield import LightField
from ..core.step import Step
from ..core.validation import Validated
from ..io.cutting import coverage
from .completion import complete_depth
from .rays import rays_of

_Disparity = Annotated[float, Field(ge=-1000, le=1000)]
_RIM = 6
"""Pixels from the edge of a round view within which matching still sees that edge."""


class DepthSettings(Validated):
    """The settings of `estimate_depth`."""

    complete: bool = Field(False, title="Fill unknown pixels", json_schema_extra={"basic": True})
    """Infer the depth of the specimen's unknown pixels, and mark them. An empty background stays unknown."""
    flip_z: bool = Field(False, title="Flip Z")
    """Reverse the sign of depth, which depends on the relay and the camera."""
    disparities: tuple[_Disparity, _Disparity] | None = Field(None, title="Disparities (px)")
    """The lowest and the highest disparity to try. By default they are measured."""
    device: DeviceName = "auto"

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.disparities and self.disparities[0] >= self.disparities[1]:
            raise ValueError(f"disparities={self.disparities} is not valid: give the lowest, then the highest.")
        return self


_DEFAULTS = DepthSettings()


def estimate_depth(
    field: LightField | Array,
    *,
    complete: bool = _DEFAULTS.complete,
    flip_z: bool = _DEFAULTS.flip_z,
    disparities: tuple[float, float] | None = _DEFAULTS.disparities,
    device: str = _DEFAULTS.device,
    lazy: bool = False,
    progress: Progress | None = None,
) -> DepthMap:
    """Estimate the depth of each pixel of the central view.

    Parameters
    ----------
    field
        A light field in any layout, or a (V, U, Y, X) array.
    complete
        Fill the specimen's unknown pixels with `complete_depth`, and mark them as inferred.
    flip_z
        Reverse the sign of the depth in µm, which depends on the relay and the camera.
    disparities
        The lowest and the highest disparity to try, in pixels for a step between views. By default they are measured.
    device
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    lazy
        Compute each time point only when it is asked for.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    DepthMap
        (Y, X) maps, with time and channels in front: the disparity, its confidence and, with known optics, the
        depth in µm. Pixels without a single depth are NaN.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> lapepi.estimate_depth(lapepi.sample("beads").select(5)).depth.shape
    (64, 80)
    """
    settings = DepthSettings(complete=complete, flip_z=flip_z, disparities=disparities, device=device)
    field = as_light_field(field)
    rays = rays_of(field)
    where = choose_device(settings.device)
    from .matching import match_views  # these load PyTorch
    from .pictures import background, grey_views
    from .span import specimen_span

    span = settings.disparities or specimen_span(field, where, whole=False)
    outside = _outside(field, tuple(rays.views[0]))
    numbers = {index: number for number, index in enumerate(field.indices())}
    follow = no_progress if lazy or progress is None else progress

    @lru_cache(maxsize=1)  # each of the maps asks for it
    def maps(index: tuple[int, ...]) -> NDArray:
        views = field.frame(index)
        disparity, confidence = match_views(views, rays, span, where, part_of(follow, numbers[index], len(numbers)))
        disparity[outside] = np.nan
        confidence[outside] = 0
        inferred = np.zeros(disparity.shape, bool)
        if settings.complete and not np.isnan(disparity).all():
            inferred = np.isnan(disparity) & ~outside & ~background(grey_views(views, rays.views[:1])[0])
            filled = complete_depth(views[tuple(rays.views[0])], disparity, device=str(where))
            disparity = np.where(inferred, filled, disparity)
        quantities = [disparity, confidence, inferred]
        if rays.micrometres:
            quantities.append(disparity * (-rays.micrometres if settings.flip_z else rays.micrometres))
        return np.stack(quantities, -1, dtype=np.float32)

    shape = (*field.view_shape[:2], 4 if rays.micrometres else 3)
    return DepthMap(
        (lazy_array if lazy else eager_array)(maps, field.leading, shape, np.float32),
        field.axes[: len(field.leading)] + "YXQ",
        name=f"{field.name} depth",
        settings=settings.model_dump(mode="json") | {"device": str(where), "reconstruction": field.settings},
        **field.inherited(),
    )


def _outside(field: LightField, view: tuple[int, ...]) -> Mask:
    """(Y, X): what a view's lens did not see. Its rim counts too, for that matches in all views, as if in focus."""
    seen = coverage(field)
    if seen is None:
        return np.zeros(field.view_shape[:2], bool)
    return ndimage.binary_dilation(~seen[view], iterations=_RIM)


DEPTH = Step("depth", estimate_depth, DepthSettings, title="Depth map", label="depth")
