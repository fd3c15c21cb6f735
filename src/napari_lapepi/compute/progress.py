"""The callback through which long work is followed and cancelled."""

from collections.abc import Callable
from itertools import accumulate, pairwise

Progress = Callable[[int, int], None]
"""Called with (done, total) as work goes on. Raise `Cancelled` from it to stop the work."""

_TICKS = 1_000_000
"""Each part of a job counts up to this, so that parts with different totals add up."""


def no_progress(done: int, total: int) -> None:
    """The progress callback that shows nothing."""


def part_of(progress: Progress, index: int, parts: int) -> Progress:
    """The progress callback for one of several equal parts of a job."""
    return between(progress, index / parts, (index + 1) / parts)


def stages(progress: Progress, *costs: float) -> list[Progress]:
    """The progress callbacks for the stages of a job, which take time in these proportions."""
    ends = [end / sum(costs) for end in accumulate(costs, initial=0)]
    return [between(progress, start, stop) for start, stop in pairwise(ends)]


def between(progress: Progress, start: float, stop: float) -> Progress:
    """The progress callback for the part of a job from one share of it to another."""

    def follow(done: int, total: int) -> None:
        share = start + (stop - start) * done / max(total, 1)
        progress(round(_TICKS * share), _TICKS)

    return follow
