"""Taking a step on a layer's light field, and noting how a script would do the same."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..compute.progress import Progress
from ..core.errors import TooLarge
from ..core.lightfield import LightField
from ..core.result import Result
from ..core.step import Step
from ..pipeline import Crop
from ..pipeline.steps import STEPS
from .links import Origin


def take(
    step: Step,
    field: LightField,
    keywords: dict[str, Any],
    lazy: bool,
    progress: Progress | None,
    preview: Callable[[Result], None] | None = None,
) -> Result:
    """A step's result. One that is too large for memory becomes lazy by itself.

    A step that improves its result in passes gives each to `preview`.
    """
    if lazy:
        return step.function(field, **keywords, lazy=True, progress=progress)
    watching = {"preview": preview} if preview and "preview" in inspect.signature(step.function).parameters else {}
    try:
        return step.function(field, **keywords, **watching, lazy=False, progress=progress)
    except TooLarge:
        return step.function(field, **keywords, lazy=True, progress=progress)


def extended(origin: Origin, step: Step, settings: Any, crop: Crop | None = None) -> Origin:
    """The origin of what a step makes of a layer, or of a crop of it."""
    job = origin.job
    order = list(STEPS)
    # A job takes each step once, in a fixed order. What was clicked in another has no script.
    in_order = all(order.index(earlier) < order.index(step.name) for earlier in job.steps)
    job = job.updated(**{step.name: settings}, keep=(), crop=_within(job.crop, crop or Crop()))
    return replace(origin, source=origin.source if in_order else None, job=job)


def _within(outer: Crop, inner: Crop) -> Crop:
    """A crop of a crop, counted in the whole."""
    ranges = dict(outer)
    for name, ends in inner:
        if ends:
            offset = ranges[name][0] if ranges[name] else 0
            ranges[name] = (offset + ends[0], offset + ends[1])
    return Crop(**ranges)
