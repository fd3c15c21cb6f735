"""Deconvolving a whole recording: each channel is settled on its clearest frame, and the others follow in batches."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..calibration.survey import frames_with_signal
from ..compute.lazy import chunked_array
from ..compute.memory import fits_in_memory, shrinking, size_in_words
from ..compute.progress import Progress, part_of
from ..core.arrays import Array
from ..core.errors import TooLarge
from ..core.lightfield import LightField
from ..core.volume import Volume
from .channel import Channel
from .exposure import exposure_of
from .layout import Layout
from .settings import DeconvolveSettings
from .spread import Model
from .trust import notes_on

Preview = Callable[[Volume], None]

_MATRIX_MEGABYTES = 1000
"""For each size of voxel, so that a laptop can hold the operator. A small GPU gets less."""


class Recording:
    """A light field with an operator for each channel."""

    def __init__(self, field: LightField, layout: Layout, settings: DeconvolveSettings, device: torch.device) -> None:
        self._field = field
        self._layout = layout
        self._settings = settings
        self._device = device
        self._voxels = layout.models[0].voxels // layout.models[0].binning
        height, width, *colours = field.view_shape
        self._shape = (len(layout.depths), height * self._voxels, width * self._voxels, *colours)
        self._channels: list[Channel] = []
        self._settled: dict[tuple[int, int], NDArray] = {}

    def settle(self, progress: Progress, preview: Preview | None) -> None:
        """Make each channel's operator, and deconvolve its clearest frame."""
        for index, model in enumerate(self._layout.models):
            self._settle_channel(index, model, part_of(progress, index, len(self._layout.models)), preview)

    def _settle_channel(self, index: int, model: Model, progress: Progress, preview: Preview | None) -> None:
        field = self._field.at(C=index)
        time = frames_with_signal(field, 1)[0][0] if "T" in field.axes else 0
        frames = self._frames(index, range(time, time + 1))
        mean = np.mean(frames, 0)
        exposure = exposure_of(field, mean, model.groups, self._settings.black_level, self._settings.contrast)

        making = part_of(progress, 0, 2)  # the operator takes about as long as the first frame

        def with_budget(megabytes: int) -> Channel:
            return Channel(model, self._layout.guarded, exposure, self._device, megabytes * 1e6, making)

        channel = shrinking(with_budget, _MATRIX_MEGABYTES, self._device, smallest=_MATRIX_MEGABYTES // 8)
        self._channels.append(channel)

        def show(volumes: NDArray) -> None:
            if preview:
                preview(self._volume(self._with_colour(volumes)[0], field.at(T=time)))

        volumes = channel.settle(frames, self._settings.passes, part_of(progress, 1, 2), show if preview else None)
        self._settled[time, index] = self._with_colour(volumes)

    def result(self, lazy: bool, progress: Progress) -> Volume:
        """The volumes of all time points and channels, once they are settled."""
        data: Any = self._lazy_data() if lazy else self._data(progress)
        volume = replace(
            self._volume(data.reshape(self._field.leading + self._shape), self._field),
            residual=max(channel.residual for channel in self._channels),
            misfit=max(channel.misfit for channel in self._channels),
        )
        return replace(volume, notes=notes_on(volume, self._field, self._channels))

    def _volume(self, data: Array, field: LightField) -> Volume:
        axial, lateral = np.max([channel.resolution for channel in self._channels], axis=0).T
        # The first voxel's centre lies before the first pixel's.
        top, left = (at * self._voxels - (self._voxels - 1) / 2 for at in field.corner)
        changes: dict[str, Any] = {
            "pixel_size": field.pixel_size and field.pixel_size / self._voxels,
            "corner": (top, left),
        }
        settings = self._settings.model_dump(mode="json") | {"device": str(self._device)}
        if bead_file := self._settings.psf:
            settings["psf"] = bead_file.name  # exports do not name the user's folders
            changes["sources"] = (*field.sources, bead_file)
        return Volume(
            data,
            field.axes.replace("VU", "Z"),
            name=f"{field.name} volume",
            depths=tuple(self._layout.depths.tolist()),
            unit=self._layout.unit,
            lateral_resolution=tuple(lateral.tolist()),
            axial_resolution=tuple(axial.tolist()),
            absorbing=all(channel.exposure.absorbing for channel in self._channels),
            settings=settings,
            **(field.inherited() | changes),
        )

    def _batches(self) -> list[range]:
        times = range(self._field.length("T"))
        size = max(min(channel.batch for channel in self._channels) // self._field.length("S"), 1)
        return [times[first : first + size] for first in times[::size]]

    def _data(self, progress: Progress) -> NDArray[np.float32]:
        """(T, C, Z, Y, X), then colour."""
        size = math.prod(self._field.leading + self._shape) * np.dtype(np.float32).itemsize
        if not fits_in_memory(size):
            raise TooLarge(
                f"The volumes take {size_in_words(size)}, more than the free memory: "
                "use lazy=True, or the command, which streams to disk."
            )
        data = np.empty((self._field.length("T"), len(self._channels), *self._shape), np.float32)
        for times in self._batches():
            for channel in range(len(self._channels)):
                data[times.start : times.stop, channel] = self._volumes(channel, times)
            progress(times.stop, len(data))
        return data

    def _lazy_data(self) -> Array:
        """Like `_data`, with a Dask chunk for each batch of each channel."""
        batches = self._batches()

        def block(block_id: tuple[int, ...]) -> NDArray:
            return self._volumes(block_id[1], batches[block_id[0]])[:, None]

        chunks = (tuple(map(len, batches)), (1,) * len(self._channels), *((length,) for length in self._shape))
        return chunked_array(block, chunks, np.float32)

    def _volumes(self, channel: int, times: range) -> NDArray[np.float32]:
        """(T, Z, Y, X), then colour."""
        if len(times) == 1 and (times[0], channel) in self._settled:
            return self._settled[times[0], channel]
        return self._with_colour(self._channels[channel].volumes(self._frames(channel, times)))

    def _frames(self, channel: int, times: range) -> list[NDArray]:
        """(V, U, Y, X) frames, of which each colour of each time point is one."""
        field = self._field.at(C=channel).crop(frames=slice(times.start, times.stop))
        field = replace(field, data=np.asarray(field.data))  # all at once, which Dask shares among the cores
        frames = [field.frame(index) for index in field.indices()]
        if field.rgb:
            frames = [colour for frame in frames for colour in np.moveaxis(frame, -1, 0)]
        if field.missing.any():  # these may hold NaN
            frames = [np.where(field.missing[:, :, None, None], 0, frame) for frame in frames]
        return frames

    def _with_colour(self, volumes: NDArray) -> NDArray:
        """The reverse of how `_frames` lists the colours."""
        if not self._field.rgb:
            return volumes
        return np.moveaxis(volumes.reshape(-1, self._field.length("S"), *volumes.shape[1:]), 1, -1)
