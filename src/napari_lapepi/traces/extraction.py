"""The step that takes a recording to its cells' activity."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..compute.devices import choose_device
from ..compute.progress import Progress, no_progress, stages
from ..core.errors import LapepiError
from ..core.files import PathLike
from ..core.lightfield import LightField
from ..core.step import Step
from ..core.traces import USUAL_INTERVAL, Motion, Traces
from ..volumes.spread import BeadFrames
from .given import given_cells, read_cells
from .motion import Follower, as_recording
from .pooling import Pooling
from .settings import TraceSettings
from .tracking import Tracker

_PIXELS_ACROSS = 5
"""Finer pixels than this across a cell are pooled, for they add work and no knowledge."""
_FEWEST_FRAMES = 10
"""In fewer, neither the noise nor a baseline can be measured."""

_DEFAULTS = TraceSettings()
_OVERVIEW_COST = 300
_SEARCH_COST = 600
"""For the progress: these stages take about as long as reading so many frames."""


def extract_traces(
    field: LightField,
    depths: ArrayLike | None = _DEFAULTS.depths,
    *,
    start: float | None = _DEFAULTS.start,
    stop: float | None = _DEFAULTS.stop,
    planes: int | None = _DEFAULTS.planes,
    flip_z: bool = _DEFAULTS.flip_z,
    diameter: float = _DEFAULTS.diameter,
    threshold: float = _DEFAULTS.threshold,
    cells: PathLike | ArrayLike | None = _DEFAULTS.cells,
    motion: bool = _DEFAULTS.motion,
    frame_rate: float | None = _DEFAULTS.frame_rate,
    baseline_window: float = _DEFAULTS.baseline_window,
    psf: BeadFrames | None = _DEFAULTS.psf,
    device: str = _DEFAULTS.device,
    lazy: bool = False,
    progress: Progress | None = None,
) -> Traces:
    """Find the active cells in a recording, and measure each one's fluorescence and dF/F.

    Parameters
    ----------
    field
        A recording, with its optics. Only its measured views are used.
    depths, start, stop, planes, flip_z
        The depths in µm among which cells are looked for, as for `deconvolve`. By default they span the specimen.
    diameter
        About how wide a cell is, in µm. Each cell's own size is fitted.
    threshold
        How far a cell's activity must stand above the noise, in standard deviations.
    cells
        Your own cells: (cells, 3) points as z, y and x in µm, or (Z, Y, X) labels that span the volume which
        `deconvolve` gives at these depths; or a CSV or TIFF file of either. The result has these and no others,
        in this order. Other cells are still found, so that their light is kept out.
    motion
        Measure the specimen's rigid drift, and remove it first. Positions are then those of the first frame.
    frame_rate
        Frames a second. By default it is what the file says.
    baseline_window
        Seconds over which the baseline can change its course.
    psf
        Raw frames of one bead at each of the depths, as for `deconvolve`.
    device
        Where the optics are computed and the cells are searched for.
    lazy
        Find the cells now, and demix frames only when they are asked for.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    Traces
        `positions` is (cells, 3) in µm; `dff` and `fluorescence` are (cells, T), with any channels in front.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> traces = lapepi.extract_traces(lapepi.sample("neurons"), start=-60, stop=60)
    >>> traces.positions.shape, traces.dff.shape
    ((40, 3), (40, 200))
    """
    own_cells = None if cells is None else read_cells(cells)
    settings = TraceSettings(
        depths=depths,
        start=start,
        stop=stop,
        planes=planes,
        flip_z=flip_z,
        diameter=diameter,
        threshold=threshold,
        cells=cells if isinstance(cells, str | Path) else None,
        motion=motion,
        frame_rate=frame_rate,
        baseline_window=baseline_window,
        psf=psf if isinstance(psf, str | Path) else None,
        device=device,
    )
    if own_cells is not None and own_cells.ndim == 3 and not settings.depths and settings.start is None:
        raise LapepiError("Labels do not say at which depths they lie: give those of the volume they were drawn on.")
    processor = choose_device(settings.device)
    from .overview import overview_volume, projections_of  # these load PyTorch and SciPy
    from .population import find_population, problem_of
    from .summary import summarize

    progress = progress or no_progress
    field = as_recording(field)
    if settings.frame_rate:
        field = replace(field, frame_interval=1 / settings.frame_rate)
    pooling = _pooling_for(field, settings.diameter)
    follower = Follower(pooling, Tracker.learn(pooling) if settings.motion else None)
    frames = field.length("T")
    costs = (_OVERVIEW_COST, frames, _SEARCH_COST, 0 if lazy else frames)
    surveying, summarizing, searching, measuring = stages(progress, *costs)
    volume = overview_volume(follower, settings, psf, surveying)
    planes_at = np.array(volume.depths)
    given = None if own_cells is None else given_cells(own_cells, field, planes_at, settings.diameter)

    window = settings.baseline_window / (field.frame_interval or USUAL_INTERVAL)
    summaries = summarize(follower, window, summarizing)
    problems = [problem_of(summaries.pop(0), c, pooling, planes_at, settings, psf) for c in range(field.length("C"))]
    population = find_population(problems, pooling, given, settings, searching)
    del problems  # their pictures are most of the memory
    data = population.fluorescence(follower, lazy, measuring)

    drift = follower.motion()
    has_channels = "C" in field.axes
    return Traces(
        data if has_channels else data[:, 0],
        "TCN" if has_channels else "TN",
        name=f"{field.name} traces",
        positions=population.positions,
        separability=population.separability if has_channels else population.separability[0],
        baseline_window=settings.baseline_window,
        motion=_signed(drift, settings.sign) if follower.tracker else None,
        projections=projections_of(volume),
        settings=_record(settings, own_cells, str(processor)),
        notes=(drift.notes if settings.motion else ()) + _notes(field, len(population.positions), given is None),
        **field.inherited(),
    )


def _pooling_for(field: LightField, diameter: float) -> Pooling:
    if field.optics is None or field.pixel_size is None:
        raise LapepiError(f"{field.name} has no optics, which tell where a cell's light falls: give optics on opening.")
    if field.length("T") < _FEWEST_FRAMES:
        raise LapepiError(f"{field.name} has {field.length('T')} frames: traces need at least {_FEWEST_FRAMES}.")
    width = min(field.view_shape[:2]) * field.pixel_size
    if diameter > width / 2:
        raise LapepiError(f"The views of {field.name} are {width:.3g} µm wide: give a diameter below half of that.")
    return Pooling(field, max(int(diameter / _PIXELS_ACROSS / field.pixel_size), 1))


def _signed(motion: Motion, sign: int) -> Motion:
    """With z as the user counts it."""
    return replace(motion, data=np.asarray(motion.data) * (sign, 1, 1, 1))


def _record(settings: TraceSettings, own_cells: NDArray | None, device: str) -> dict[str, Any]:
    """The settings as the result keeps them."""
    if own_cells is not None and own_cells.ndim == 2:
        settings = settings.updated(cells=own_cells.tolist())
    return settings.model_dump(mode="json") | {"device": device}


def _notes(field: LightField, count: int, searched: bool) -> tuple[str, ...]:
    notes = []
    if searched and count:
        notes.append(f"Active cells found: {count}.")
    elif searched:
        notes.append("No active cell was found. If there are some, check the optics, the depths and the diameter.")
    if not field.frame_interval:
        notes.append(f"The baseline takes frames to be {USUAL_INTERVAL} s apart: give frame_rate for true seconds.")
    return tuple(notes)


TRACES = Step(
    name="traces",
    function=extract_traces,
    settings=TraceSettings,
    title="Cell activity",
    label="traces",
    takes="measured views",
    gives="a table",
)
