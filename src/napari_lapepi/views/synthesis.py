"""The public functions of view synthesis. PyTorch is loaded only when the work starts."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..compute.devices import choose_device
from ..compute.memory import fits_in_memory
from ..compute.progress import Progress, no_progress
from ..core.arrays import Array
from ..core.errors import LapepiError, TooLarge
from ..core.files import PathLike
from ..core.lightfield import LightField
from ..core.step import Step
from .mesh import Mesh
from .plan import Plan
from .settings import ModelName, Refining, Settings

_DEFAULTS = Settings()


def reconstruct(
    field: LightField | Array,
    scale: int | tuple[int, int] | None = None,
    *,
    central: int | None = None,
    every: int | None = None,
    dead_views: Sequence[tuple[int, int]] | None = None,
    model: ModelName | None = None,
    weights: PathLike | None = None,
    levels: int | None = None,
    refine: Refining | None = None,
    gap: int | None = None,
    prefilters: Sequence[int] | None = None,
    device: str | None = None,
    uncertainty: bool | None = None,
    settings: Settings | None = None,
    lazy: bool | Literal["rows"] = False,
    progress: Progress | None = None,
) -> LightField:
    """Synthesize the views between a light field's views.

    A square or hexagonal grid becomes the same grid, `scale` times as dense. Views that lie on no grid, as on a ring,
    are followed by new ones that cut each triangle between them in the same way.

    Parameters
    ----------
    field
        A light field, or a (V, U, Y, X) array with or without a last axis for colour.
    scale
        N views become (N - 1) × scale + 1. One number serves both axes; a pair is (V, U). By default 3.
    central
        Use only this many views across, around the pupil's centre.
    every
        Then use only every so-many-th view.
    dead_views
        The (row, column) of views to discard and synthesize anew, counted from 0 in the whole input.
    model
        ``"lapflow"``, ``"lapepi"`` for the paper's network, or ``"linear"`` for a plain cross-fade.
        By default LapFlow, or the model that `weights` are for.
    weights
        A file from ``lapepi train``, in place of the shipped weights.
    levels
        Pyramid levels. LapFlow follows 2 ** levels pixels of disparity, and by default measures how many it needs.
    refine
        Whether LapFlow takes a second, slower look at fine detail: ``"never"``, ``"always"``, or ``"auto"`` for a
        single row of views only.
    gap, prefilters
        The pyramid of the paper's network. They must be those that its weights were trained for.
    device
        ``"auto"`` takes a GPU that works, and else the CPU. Or ``"cpu"``, ``"cuda"``, ``"cuda:N"`` or ``"mps"``.
    uncertainty
        Also estimate each synthesized pixel's error, as the result's `uncertainty` (LapFlow only).
    settings
        All of the above in one object. Keywords win over it, and those that are None leave it as it is.
    lazy
        Return at once, and compute each view when it is indexed. ``"rows"`` computes a row of views at
        a time, which is the fastest way to `write` a result that is larger than memory.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    LightField
        In the input's type and camera counts. The measured views are unchanged, and `measured` marks them.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> views = np.random.default_rng(0).integers(0, 4096, (3, 3, 32, 32), dtype=np.uint16)
    >>> dense = lapepi.reconstruct(views, scale=2)
    >>> dense.grid, int(dense.measured.sum())
    ((5, 5), 9)
    """
    chosen = (settings or _DEFAULTS).overridden(
        scale=scale,
        central=central,
        every=every,
        dead_views=dead_views,
        model=model,
        weights=weights,
        levels=levels,
        refine=refine,
        gap=gap,
        prefilters=prefilters,
        device=device,
        uncertainty=uncertainty,
    )
    plan = Plan.of(field, chosen)
    if not lazy and not fits_in_memory(plan.nbytes):
        raise TooLarge(
            f"The result ({plan}) is larger than the free memory: "
            "use lazy=True or 'lapepi reconstruct', which streams to disk, or lower the scale."
        )
    processor = choose_device(chosen.device)
    from . import engine

    if lazy:
        return engine.defer(plan, processor, by_rows=lazy == "rows")
    return engine.compute(plan, processor, progress or no_progress)


def synthesize_view(
    field: LightField | Array,
    v: float,
    u: float,
    *,
    central: int | None = _DEFAULTS.central,
    every: int = _DEFAULTS.every,
    dead_views: Sequence[tuple[int, int]] = _DEFAULTS.dead_views,
    model: ModelName | None = None,
    weights: PathLike | None = _DEFAULTS.weights,
    levels: int | None = _DEFAULTS.levels,
    refine: Refining = _DEFAULTS.refine,
    gap: int | None = _DEFAULTS.gap,
    prefilters: Sequence[int] | None = _DEFAULTS.prefilters,
    device: str = _DEFAULTS.device,
) -> NDArray:
    """Synthesize one view, anywhere between a light field's views.

    Parameters
    ----------
    field
        A light field, or a (V, U, Y, X) array with or without a last axis for colour.
    v, u
        On a grid, the fractional row and column, counted from 0 in the views that are used. For views that lie on
        no grid, as those of `LightField.from_views`, a position in the unit of ``field.positions``.
    central, every, dead_views, model, weights, levels, refine, gap, prefilters, device
        As for `reconstruct`.

    Returns
    -------
    numpy.ndarray
        (Y, X) in the input's type and camera counts, with time and channels in front and colour behind.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> views = np.stack([np.full((8, 8), level) for level in (0.0, 4.0, 8.0)])
    >>> field = lapepi.LightField.from_views(views, [(0, 0), (0, 10), (10, 0)])
    >>> float(lapepi.synthesize_view(field, 2.5, 5, model="linear")[0, 0])
    4.0
    """
    settings = Settings(
        scale=(1, 1),
        central=central,
        every=every,
        dead_views=dead_views,
        model=model,
        weights=weights,
        levels=levels,
        refine=refine,
        gap=gap,
        prefilters=prefilters,
        device=device,
    )
    plan = Plan.of(field, settings)
    point = _scattered_point(plan, v, u) if plan.layout.scattered else _grid_point(plan, v, u)
    processor = choose_device(settings.device)
    from . import engine

    views = engine.views_at(plan, point[None], processor).views
    return views.squeeze(len(plan.sparse.leading))


def _grid_point(plan: Plan, v: float, u: float) -> NDArray:
    rows, columns = plan.sparse.grid
    if not (0 <= v <= rows - 1 and 0 <= u <= columns - 1):
        raise LapepiError(
            f"({v}, {u}) lies outside the views: choose v from 0 to {rows - 1} and u from 0 to {columns - 1}."
        )
    point = np.array([v, u], float)
    if plan.layout.skewed and not plan.layout.lit_at(point[None])[0]:
        raise LapepiError(f"Row {v}, column {u} lies outside the lit views of {plan.sparse.name}: choose between them.")
    return point


def _scattered_point(plan: Plan, v: float, u: float) -> NDArray:
    layout = plan.layout
    point = np.subtract((v, u), plan.sparse.geometry.axis, dtype=float)
    if not Mesh(layout.offsets[layout.usable]).reaches(point):
        raise LapepiError(f"({v}, {u}) lies outside the views of {plan.sparse.name}: choose a position between theirs.")
    return point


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
