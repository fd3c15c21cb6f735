"""From views to the specimen: focal stacks, depth maps and depth completion. PyTorch is loaded when work starts."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..calibration.survey import as_light_field
from ..compute.devices import choose_device
from ..compute.lazy import lazy_array
from ..compute.memory import fits_in_memory, size_in_words
from ..compute.progress import Progress, no_progress, part_of
from ..core.arrays import Array
from ..core.depth_map import DepthMap
from ..core.errors import LapepiError
from ..core.files import PathLike
from ..core.lightfield import LightField
from ..core.planes import FocalStack

__all__ = ["all_in_focus", "complete_depth", "estimate_depth", "refocus"]

MAX_PLANES = 10_000


def refocus(
    field: LightField | Array,
    depths: Sequence[float] | NDArray | None = None,
    *,
    planes: int = 31,
    aperture: float = 1.0,
    flip_z: bool = False,
    device: str = "auto",
    lazy: bool = False,
    progress: Progress | None = None,
) -> FocalStack:
    """Refocus a light field's lit views to a stack of planes, along the exact ray angles if its optics are known.

    Parameters
    ----------
    depths
        Evenly spaced and ascending: in µm if the optics are known, else in pixels of disparity.
        By default `planes` of them span the specimen.
    aperture
        The share of the pupil's radius to use. A smaller one gives a deeper focus.
    flip_z
        Reverse the sign of depth, which depends on the relay and the camera.
    lazy
        Return at once, and compute each plane when it is indexed.
    """
    field, where = as_light_field(field), choose_device(device)
    from ..volumes.focus import Focuser
    from .survey import survey

    found = survey(field, field.frame(), where)
    rays = found.rays(field, aperture)
    unit = (rays.micrometres or 1) * (-1 if flip_z else 1)
    if depths is None:
        first, last = sorted(unit * end for end in found.span)
        depths = np.linspace(first, last, min(max(planes, 0), MAX_PLANES + 1))
    depths = np.atleast_1d(np.asarray(depths, float))
    steps = np.diff(depths)
    if not (
        depths.ndim == 1
        and 1 <= len(depths) <= MAX_PLANES
        and np.isfinite(depths).all()
        and (steps > 0).all()
        and np.allclose(steps, steps[:1], 1e-3)
    ):
        raise LapepiError(
            f"The depths must be 1 to {MAX_PLANES:,} evenly spaced, ascending numbers, as from numpy.linspace."
        )
    lock = threading.Lock()

    @lru_cache(maxsize=field.length("C"))
    def focuser(index: tuple[int, ...]) -> Focuser:
        return Focuser(field.frame(index), rays, where)

    def plane(index: tuple[int, ...]) -> NDArray:
        with lock:
            return focuser(index[:-1]).plane(depths[index[-1]] / unit)

    outer = (*field.leading, len(depths))
    if lazy:
        data = lazy_array(plane, outer, field.view_shape, np.float32)
    elif not fits_in_memory(size := 4 * int(np.prod(outer + field.view_shape))):
        raise LapepiError(f"The focal stack takes {size_in_words(size)}, more than the free memory: use lazy=True.")
    else:
        data = np.empty(outer + field.view_shape, np.float32)
        for done, index in enumerate(np.ndindex(outer), 1):
            data[index] = plane(index)
            (progress or no_progress)(done, int(np.prod(outer)))
    return FocalStack(
        data=data,
        depths=tuple(depths.tolist()),
        unit="µm" if rays.micrometres else "px",
        **_inherited(field, field.axes.replace("VU", "Z"), "focal stack", aperture=aperture, flip_z=flip_z),
    )


def all_in_focus(stack: FocalStack) -> FocalStack:
    """A stack of one plane that takes each pixel from where the focal stack is sharpest."""
    from ..volumes.focus import sharpest

    leading = stack.data.shape[: stack.axes.index("Z")]
    pictures = [sharpest(np.asarray(stack.data[index])) for index in np.ndindex(leading)]
    data = np.reshape(pictures, (*leading, 1, *pictures[0].shape))
    return replace(stack, data=data, depths=(0.0,), name=f"{stack.name.removesuffix(' focal stack')} all in focus")


def estimate_depth(
    field: LightField | Array,
    *,
    complete: bool = False,
    flip_z: bool = False,
    disparities: tuple[float, float] | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> DepthMap:
    """Estimate the disparity, and the depth in µm if the optics are known, of each pixel of the central view.

    Parameters
    ----------
    complete
        Fill the unknown pixels of the specimen with `complete_depth`, and mark them as inferred.
        An empty, dark background stays unknown.
    flip_z
        Reverse the sign of the depth in µm, which depends on the relay and the camera.
    disparities
        The lowest and highest disparity to try. By default they are measured.
    """
    if disparities and not -1000 <= disparities[0] < disparities[1] <= 1000:
        raise LapepiError(f"disparities={disparities} is not valid: give the lowest, then the highest, within ±1000.")
    field, where = as_light_field(field), choose_device(device)
    from .estimation import background, estimate
    from .survey import survey

    shape = field.leading + field.view_shape[:2]
    disparity, confidence, inferred = np.empty(shape, np.float32), np.empty(shape, np.float32), np.zeros(shape, bool)
    for number, index in enumerate(field.indices()):
        views = field.frame(index)
        found = survey(field, views, where)
        rays, follow = found.rays(field), part_of(progress or no_progress, number, int(np.prod(field.leading)))
        disparity[index], confidence[index] = estimate(field, views, rays, disparities or found.span, where, follow)
        known, picture = ~np.isnan(disparity[index]), views[field.central_view]
        if complete and known.any():
            inferred[index] = ~known & ~background(picture)
            disparity[index] = np.where(
                inferred[index], complete_depth(picture, disparity[index], device=device), disparity[index]
            )
    maps = [disparity, confidence, inferred]
    if rays.micrometres:
        maps.append(disparity * np.float32(rays.micrometres * (-1 if flip_z else 1)))
    axes = field.axes.replace("VU", "").removesuffix("S") + "Q"
    return DepthMap(np.stack(maps, -1), **_inherited(field, axes, "depth", complete=complete, flip_z=flip_z))


def complete_depth(
    image: ArrayLike,
    depth: ArrayLike,
    *,
    weights: PathLike | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> NDArray:
    """Fill the NaNs of a (Y, X) depth map, in any unit, guided by its grey or colour image.

    Known values come out unchanged. `weights` is a file from ``lapepi train completion``.
    """
    image, depth = np.asarray(image), np.asarray(depth)
    depth = depth if depth.dtype.kind == "f" else depth.astype(float)
    if depth.ndim != 2 or image.shape not in [depth.shape + colours for colours in ((), (1,), (3,), (4,))]:
        raise LapepiError(
            f"An image of shape {image.shape} does not go with a depth map of {depth.shape}: give both as (Y, X)."
        )
    if np.isinf(depth).any() or np.isnan(depth).all():
        raise LapepiError("The depth map has infinite values or no known ones: mark only its holes, with NaN.")
    where = choose_device(device)
    from .completion import complete, load_completer

    return complete(load_completer(weights, where), image, depth, progress or no_progress)


def with_holes(depth: NDArray) -> NDArray:
    """Depth cameras save integer maps with 0 where they saw nothing: make those NaN."""
    return depth if depth.dtype.kind == "f" else np.where(depth == 0, np.nan, depth)


def _inherited(field: LightField, axes: str, kind: str, **settings: Any) -> dict[str, Any]:
    shared = {name: getattr(field, name) for name in ("pixel_size", "frame_interval", "channel_names")}
    return shared | {
        "axes": axes,
        "name": f"{field.name} {kind}",
        "settings": settings | {"reconstruction": field.settings},
    }
