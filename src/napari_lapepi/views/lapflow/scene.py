"""One frame's measured views, from which any other view is rendered."""

from collections import OrderedDict
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .blender import Blend, Sources
from .geometry import LAYERS, Geometry, project
from .images import from_blocks, oversample
from .layout import Layout
from .network import LapFlow
from .reach import measure_levels

_CPU_PIXELS = 2**17
"""A CPU works on no more pixels at a time, since it is fastest while they fit its cache."""
_REMEMBERED_PIXELS = 2**25
"""The geometry of measured views is kept for this many of their pixels, at 8 bytes each."""
_TARGETS_AT_ONCE = 1024


class Rendering(NamedTuple):
    """New views, in the units of the measured ones."""

    views: Tensor
    """(N, colour, Y, X)."""
    uncertainty: Tensor | None
    """(N, 1, Y, X): the expected absolute error."""


class Scene:
    """Renders views at any position from those of one frame. Each measured view is analysed when it is first needed.

    Parameters
    ----------
    network
        The trained model.
    views
        (K, colour, Y, X) float32, on the network's device. There are at least two.
    positions
        (K, 2) as (v, u), in any unit: a point at disparity d moves by -d × position.
    levels
        The search reaches 2 ** levels pixels of disparity, and with 1 nothing moves. Measured by default.
    guide
        (colour,): the weights that make the grey picture which is matched. Equal by default.
    refine
        Whether each view gets a second, slower look. With "auto" those of a row do, which has no second direction to
        tell what lies behind an edge or between two pixels.
    pixels
        About how many to work on at a time, which bounds the memory.
    """

    def __init__(
        self,
        network: LapFlow,
        views: Tensor,
        positions: NDArray,
        levels: int | None = None,
        guide: Tensor | None = None,
        refine: Literal["auto", "never", "always"] = "auto",
        pixels: int = 2**22,
    ) -> None:
        self._network = network
        self._views = views
        self._layout = Layout(np.asarray(positions, float)[:, ::-1])
        self._guide = guide
        self._refines = refine == "always" or (refine == "auto" and self._layout.is_row)
        self._pixels = min(pixels, _CPU_PIXELS) if views.is_cpu else pixels
        self._analysed: OrderedDict[int, Geometry] = OrderedDict()
        self._oversampled: dict[int, Tensor] = {}
        self.levels = levels or self._measure_levels()

    def render(self, targets: NDArray, uncertainty: bool = False) -> Rendering:
        """The views at (N, 2) positions. None depends on which others are asked for."""
        targets = np.asarray(targets, float)[:, ::-1] / self._layout.step
        colours, *shape = self._views.shape[1:]
        views = self._views.new_empty(len(targets), colours, *shape)
        doubts = self._views.new_empty(len(targets), 1, *shape) if uncertainty else None
        batch = max(self._pixels // self._views[0].numel(), 1)
        for first in range(0, len(targets), _TARGETS_AT_ONCE):
            choice = self._layout.choose(targets[first : first + _TARGETS_AT_ONCE])
            groups, group_of = np.unique(choice.blended, axis=0, return_inverse=True)
            for group, blended in enumerate(groups):
                members = np.flatnonzero(group_of.ravel() == group)
                measured, fine, geometry = self._prepare(blended, choice.near[members])
                for some in np.array_split(members, -(-len(members) // batch)):
                    offsets = self._layout.positions[blended] - targets[first + some, None]
                    sources = Sources(
                        measured,
                        fine,
                        measured.new_ones(measured.shape[:2]),
                        self._tensor(offsets).expand(colours, -1, -1, -1),
                        self._tensor(choice.near[some]).expand(colours, -1, -1),
                        self._tensor(choice.shares[some]).expand(colours, -1, -1),
                        self._tensor(choice.bends[some]).expand(colours, -1, -1),
                    )
                    blend = self._blend(sources, geometry)
                    places = self._tensor(first + some)
                    views[places] = from_blocks(blend.view, shape).unflatten(0, (colours, -1)).transpose(0, 1)
                    if doubts is not None:
                        doubts[places, 0] = from_blocks(blend.uncertainty, shape).unflatten(0, (colours, -1)).mean(0)
        return Rendering(views, doubts)

    def _blend(self, sources: Sources, measured: Geometry) -> Blend:
        """Make views whose colours are the scenes of `sources`. One geometry serves all colours."""
        colours = len(sources.views)
        grey = Sources(*(part[:1] for part in sources))

        def for_colours(geometry: Geometry) -> Geometry:
            return Geometry(*(part.expand(colours, *part.shape).flatten(0, 1) for part in geometry))

        geometry = project(measured.take(grey.near_indices()), grey.near_offsets(), grey.shares[0])
        draft = self._network.draft(sources, for_colours(geometry), self._pixels)
        if not self._refines:
            return draft
        if self.levels > 1:
            grey = grey._replace(views=self._grey(sources.views)[None])
            grey_draft = self._grey(draft.view.unflatten(0, (colours, -1)))
            geometry = self._network.realign(grey, geometry, grey_draft, self._pixels).geometry
        return self._network.refine(sources, for_colours(geometry), draft.view, self._pixels)

    def _prepare(self, blended: NDArray, near: NDArray) -> tuple[Tensor, Tensor, Geometry]:
        """These views as (colour, K, Y, X), the same oversampled, and the geometry of the `near` ones among them."""
        self._oversampled = {view: fine for view, fine in self._oversampled.items() if view in blended}
        for view in set(blended.tolist()) - set(self._oversampled):
            self._oversampled[view] = oversample(self._views[view])
        fine = torch.stack([self._oversampled[view] for view in blended], 1)
        self._oversampled = dict(zip(blended.tolist(), fine.unbind(1), strict=True))  # one copy is enough

        needed = np.unique(blended[near])
        found = dict(zip(needed.tolist(), self._geometry(needed), strict=True))
        stand_in = found[needed[0]]
        parts = zip(*(found.get(view, stand_in) for view in blended), strict=True)
        measured = self._views[self._tensor(blended)].transpose(0, 1).contiguous()
        return measured, fine, Geometry(*(torch.cat(part) for part in parts))

    def _geometry(self, views: NDArray) -> list[Geometry]:
        """The geometry of each of these measured views, remembered or found now."""
        area = self._views[0, 0].numel()
        missing = np.array([view for view in views if view not in self._analysed], np.intp)
        batch = max(self._pixels // area, 1)
        for first in range(0, len(missing), batch):
            some = missing[first : first + batch]
            geometry = self._analyse(some)
            for index, view in enumerate(some):
                self._analysed[view] = Geometry(*(part[index : index + 1] for part in geometry))
        for view in views:
            self._analysed.move_to_end(view)
        while len(self._analysed) > max(_REMEMBERED_PIXELS // area, len(views)):
            self._analysed.popitem(last=False)
        return [self._analysed[view] for view in views]

    def _analyse(self, views: NDArray) -> Geometry:
        if self.levels == 1:
            blocks = self._views[0, 0, ::2, ::2].shape
            zeros = self._views.new_zeros(len(views), LAYERS, *blocks)
            return Geometry(zeros[:, :, None], zeros, self._views.new_zeros(len(views), 2, 2, *blocks))
        matched = self._layout.matched(views)
        involved = np.concatenate([views, np.setdiff1d(matched, views)])
        grey = self._grey(self._views[self._tensor(involved)].transpose(0, 1))
        slots = self._tensor((matched[..., None] == involved).argmax(2))
        offsets = self._tensor(self._layout.positions[matched] - self._layout.positions[views, None])
        found = self._network.analyse(grey, slots, offsets, grey.new_ones(slots.shape), self.levels, self._pixels)
        return found[-1].geometry

    def _measure_levels(self) -> int:
        positions = self._layout.positions
        central = np.linalg.norm(positions - positions.mean(0), axis=1).argmin(keepdims=True)
        pair = np.append(central, self._layout.matched(central)[0, 0])
        grey = self._grey(self._views[self._tensor(pair)].transpose(0, 1))
        return measure_levels(grey, positions[pair[1]] - positions[pair[0]])

    def _grey(self, images: Tensor) -> Tensor:
        """Mix the colours along the first axis."""
        if len(images) == 1:
            return images[0]
        if self._guide is None:
            return images.mean(0)
        return torch.tensordot(self._guide, images, 1)

    def _tensor(self, values: NDArray) -> Tensor:
        dtype = torch.float32 if values.dtype.kind == "f" else torch.int64
        return torch.as_tensor(np.ascontiguousarray(values), dtype=dtype, device=self._views.device)
