"""Dense light fields from sparse views. PyTorch is loaded only when the work starts."""

from typing import Any, Literal

from numpy.typing import NDArray

from ..calibration.survey import as_light_field
from ..compute.devices import choose_device
from ..compute.memory import fits_in_memory
from ..compute.progress import Progress, no_progress
from ..core.arrays import Array
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..core.step import Step
from .plan import Plan
from .settings import Settings

__all__ = ["RECONSTRUCT", "Plan", "Settings", "reconstruct", "synthesize_view"]


def reconstruct(
    field: LightField | Array,
    scale: int | tuple[int, int] | None = None,
    *,
    settings: Settings | None = None,
    lazy: bool | Literal["rows"] = False,
    progress: Progress | None = None,
    **options: Any,
) -> LightField:
    """Synthesize the views between a light field's views.

    Parameters
    ----------
    field
        A light field, or a (V, U, Y, X) array with or without a last axis for colour.
    scale
        N views become (N - 1) × scale + 1, on both axes or as a (V, U) pair. The default is 3.
    settings, **options
        A `Settings` object, or its fields as keywords: ``model``, ``device``, ``central``, ``every``,
        ``levels`` and so on. Keywords win.
    lazy
        Return at once, and compute each view when it is indexed. ``"rows"`` computes a row of views at
        a time, which is the fastest way to `write` a result that is larger than memory.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    LightField
        In the input's type and camera counts, with the measured views unchanged.
    """
    options |= {} if scale is None else {"scale": scale}
    settings = settings.updated(**options) if settings else Settings(**options)
    plan = Plan.of(as_light_field(field), settings)
    if not lazy and not fits_in_memory(plan.nbytes):
        raise LapepiError(
            f"The result ({plan}) is larger than the free memory: "
            "use lazy=True or 'lapepi reconstruct', which streams to disk, or lower the scale."
        )
    device = choose_device(settings.device)
    from . import engine

    return engine.defer(plan, device, lazy == "rows") if lazy else engine.compute(plan, device, progress or no_progress)


def synthesize_view(field: LightField | Array, v: float, u: float, **options: Any) -> NDArray:
    """The (Y, X) view at any position, counted in the views that are used, for every time point and channel.

    The options are those of `reconstruct`.
    """
    plan = Plan.of(as_light_field(field), Settings(**options))
    rows, columns = plan.sparse.grid
    if not (0 <= v <= rows - 1 and 0 <= u <= columns - 1):
        raise LapepiError(
            f"({v}, {u}) lies outside the views: choose v from 0 to {rows - 1} and u from 0 to {columns - 1}."
        )
    device = choose_device(plan.settings.device)
    from . import engine

    return engine.single_view(plan, device, v, u)


RECONSTRUCT = Step(
    name="reconstruct",
    function=reconstruct,
    settings=Settings,
    title="Dense views",
    label="dense",
    gives="dense views",
    companions=("uncertainty",),
    streaming="rows",
)
