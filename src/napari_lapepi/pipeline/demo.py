"""The whole way through on a simulated recording, for `lapepi demo` and for the manual's pictures."""

from typing import NamedTuple

import numpy as np

from ..compute.progress import Progress, between, no_progress
from ..core.lightfield import LightField
from ..core.result import Result
from ..io import mosaics
from ..simulation.specimens import sample
from ..traces.extraction import extract_traces
from ..views import reconstruct
from ..volumes.deconvolution import deconvolve


class Demo(NamedTuple):
    """A recording of neurons, and what is made of it. All but `field` and `traces` are of its first time point."""

    raw_frame: Result
    field: LightField
    dense: LightField
    volume: Result
    traces: Result


def run_demo(progress: Progress = no_progress) -> Demo:
    """Simulate the recording, and take each step with its default settings."""
    field = sample("neurons")
    first = field.at(T=0)
    assert first.pixel_size
    frame = mosaics.join(np.asarray(first.data), "lenslet-mosaic")
    return Demo(
        Result(frame, "YX", name="raw frame", pixel_size=first.pixel_size / first.grid[1]),
        field,
        reconstruct(first, central=5, every=2, progress=between(progress, 0, 0.1)),
        deconvolve(first, progress=between(progress, 0.1, 0.3)),
        extract_traces(field, progress=between(progress, 0.3, 1)),
    )
