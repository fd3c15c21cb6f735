"""The one volume that is made of a recording: it settles the depths, and shows where the cells lie."""

from dataclasses import replace

import numpy as np

from ..compute.devices import choose_device
from ..compute.progress import Progress
from ..core.planes import Planes
from ..core.traces import Projections
from ..depth.rays import rays_of
from ..depth.span import specimen_span
from ..volumes.deconvolution import deconvolve
from ..volumes.spread import BeadFrames
from .motion import Follower, views_moved_back
from .settings import TraceSettings

_WHITE = 99.9
"""The percentile of a projection that is shown as white."""


def overview_volume(follower: Follower, settings: TraceSettings, psf: BeadFrames | None, progress: Progress) -> Planes:
    """Deconvolve the mean of a few frames from all over the recording, without their drift."""
    pooling = follower.pooling
    field = pooling.field
    total = np.zeros((field.length("C"), *field.grid, *field.view_shape[:2]), np.float32)
    count = 0
    for t in pooling.sample_times:
        (views,) = pooling.views(range(t, t + 1))
        shift = follower.tracker.shift_of(pooling.pooled(views)) if follower.tracker else np.zeros(3)
        if shift is not None:
            total += [views_moved_back(field, channel, shift) for channel in views]
            count += 1
    mean = replace(field, data=total / count, axes="CVUYX", uncertainty=None)
    start = settings.start
    stop = settings.stop
    if start is None and not settings.depths and psf is None:
        # Only where there is detail. The outline of scattered cells, which a volume spans, reaches far beyond them.
        span = specimen_span(mean, choose_device(settings.device), whole=False)
        start, stop = (settings.sign * (rays_of(field).micrometres or 1.0) * end for end in span)
    return deconvolve(
        mean,
        settings.depths,
        start=start,
        stop=stop,
        planes=settings.planes,
        flip_z=settings.flip_z,
        psf=psf,
        contrast="fluorescence",
        device=settings.device,
        progress=progress,
    )


def projections_of(volume: Planes) -> Projections:
    """Of a (C, Z, Y, X) volume. Each channel is scaled by itself, so that all of them show."""
    channels = np.asarray(volume.data)
    pictures = []
    for projections in channels.max(axis=1), channels.max(axis=2):
        white = np.percentile(projections, _WHITE, axis=(1, 2), keepdims=True)
        shares = np.divide(projections, white, out=np.zeros_like(projections), where=white > 0)
        pictures.append(np.rint(255 * shares.max(axis=0).clip(0, 1)).astype(np.uint8))
    top, side = pictures
    return Projections(top, side, *(volume.axis(letter).values for letter in "ZYX"))
