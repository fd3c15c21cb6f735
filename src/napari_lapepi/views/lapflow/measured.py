"""A frame's measured views, and their geometry, which is found once for each."""

import math
from collections import OrderedDict
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..settings import levels_for
from .geometry import LAYERS, Geometry
from .images import oversample
from .layout import Layout
from .network import LapFlow
from .reach import Reach, measure_reach

_REMEMBERED_PIXELS = 2**23
"""The geometry of measured views is kept for at least this many of their pixels, at 8 bytes each."""
_FINE_BATCHES = 4
"""Views that fill no more batches than this are oversampled once. That takes a tenth of the memory of the work."""


class MeasuredViews:
    """Analyses each of (K, colour, Y, X) views when it is first needed. `Scene` describes the parameters."""

    def __init__(
        self, network: LapFlow, views: Tensor, layout: Layout, levels: int | None, guide: Tensor | None, pixels: int
    ) -> None:
        self._network = network
        self._views = views
        self._layout = layout
        self._guide = guide
        self._pixels = pixels
        three_rows = 3 * math.ceil(len(views) ** 0.5)  # of a grid, which is what a row of new views can need
        remembered = max(_REMEMBERED_PIXELS // views[0, 0].numel(), three_rows)
        # Kept in one piece: many small ones would lie among the work's freed memory, and keep it from being returned.
        self._store = self._blank_geometry(min(remembered, len(views)))
        self._slots: OrderedDict[int, int] = OrderedDict()  # each analysed view's place in the store, the oldest first
        self.reach = self._measure_reach()
        self.levels = levels or levels_for(self.reach.spread)
        self._typical = self.reach.typical
        if levels is not None and abs(self._typical) > 2**levels:
            self._typical = 0.0

    def tensor(self, values: NDArray) -> Tensor:
        """Numbers or indices on the views' device."""
        dtype = torch.float32 if values.dtype.kind == "f" else torch.int64
        on_host = torch.as_tensor(np.ascontiguousarray(values), dtype=dtype)
        return on_host.to(self._views.device, non_blocking=self._views.is_cuda)  # without waiting for earlier work

    def grey(self, images: Tensor) -> Tensor:
        """Mix the colours, which are the first axis."""
        if len(images) == 1:
            return images[0]
        if self._guide is None:
            return images.mean(0)
        return torch.tensordot(self._guide, images, 1)

    def plain(self, views: NDArray) -> Tensor:
        """(colour, N, Y, X): the views with these indices."""
        return torch.stack([self._views[view] for view in views], 1)

    def fine(self, views: NDArray) -> Tensor:
        """(colour, N, 2 Y, 2 X): the same, oversampled."""
        if self._views.numel() <= _FINE_BATCHES * self._pixels:
            return self._all_fine.index_select(1, self.tensor(views))
        return self._oversampled(views)

    @cached_property
    def _all_fine(self) -> Tensor:
        return self._oversampled(np.arange(len(self._views)))

    def _oversampled(self, views: NDArray) -> Tensor:
        colours, height, width = self._views.shape[1:]
        fine = self._views.new_empty(colours, len(views), 2 * height, 2 * width)
        for slots in self._batches(np.arange(len(views))):
            fine[:, slots[0] : slots[-1] + 1] = oversample(self.plain(views[slots]))
        return fine

    def analyse(self, views: NDArray) -> None:
        """Have the geometry of different views at hand, and forget the oldest of the others.

        There is room for nine at least. Those for which there is none are left out.
        """
        views = views[: len(self._store.skew)]
        known = np.array([view in self._slots for view in views])
        for view in views[known]:
            self._slots.move_to_end(view)
        for some in self._batches(views[~known]):
            self._remember(some, self._find_geometry(some))

    def geometry(self, views: NDArray) -> Geometry:
        """The geometry of some of the views that were last analysed."""
        return self._store.take(self.tensor(np.array([self._slots[view] for view in views])))

    def _remember(self, views: NDArray, geometry: Geometry) -> None:
        for view in views:
            is_full = len(self._slots) == len(self._store.skew)
            self._slots[view] = self._slots.popitem(last=False)[1] if is_full else len(self._slots)
        slots = self.tensor(np.array([self._slots[view] for view in views]))
        for stored, part in zip(self._store, geometry, strict=True):
            stored[slots] = part

    def _blank_geometry(self, count: int) -> Geometry:
        """Room for the geometry of so many views."""
        blocks = self._views[0, 0, ::2, ::2].shape
        return Geometry(*(self._views.new_empty(count, *shape, *blocks) for shape in ((LAYERS, 1), (LAYERS,), (2, 2))))

    def _batches(self, views: NDArray) -> list[NDArray]:
        size = max(self._pixels // self._views[0, 0].numel(), 1)
        return [views[first : first + size] for first in range(0, len(views), size)]

    def _find_geometry(self, views: NDArray) -> Geometry:
        if self.levels == 1:
            return Geometry(*(part.zero_() for part in self._blank_geometry(len(views))))
        matched = self._layout.matched(views)
        involved = np.concatenate([views, np.setdiff1d(matched, views)])
        grey = self.grey(self.plain(involved))
        slots = self.tensor((matched[..., None] == involved).argmax(2))
        offsets = self.tensor(self._layout.positions[matched] - self._layout.positions[views, None])
        present = grey.new_ones(slots.shape)
        found = self._network.analyse(grey, slots, offsets, present, self.levels, self._typical, self._pixels)
        return found[-1].geometry

    def _measure_reach(self) -> Reach:
        """From the most central view and its nearest neighbour."""
        positions = self._layout.positions
        central = np.linalg.norm(positions - positions.mean(0), axis=1).argmin(keepdims=True)
        pair = np.append(central, self._layout.matched(central)[0, 0])
        return measure_reach(self.grey(self.plain(pair)), positions[pair[1]] - positions[pair[0]])
