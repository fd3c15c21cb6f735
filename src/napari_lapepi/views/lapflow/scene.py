"""One frame's measured views, from which any other view is rendered."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..settings import levels_for
from .blender import Blend
from .conservation import background_level, conserve
from .geometry import Geometry, project
from .images import from_blocks
from .layout import Choice, Layout, is_column
from .measured import MeasuredViews
from .network import LapFlow
from .sources import Sources

_CPU_PIXELS = 2**17
"""A CPU works on no more pixels at a time, since it is fastest while they fit its cache."""
_TARGETS_AT_ONCE = 1024
"""Views are chosen for this many new ones at a time, which bounds the memory of that."""


class Rendering(NamedTuple):
    """New views, in the units of the measured ones."""

    views: Tensor
    """(N, colour, Y, X)."""
    uncertainty: Tensor | None
    """(N, 1, Y, X): the expected absolute error."""


class _Batch(NamedTuple):
    indices: NDArray
    views: Tensor
    """(N, colour, Y, X), and so is the uncertainty."""
    uncertainty: Tensor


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
        places = np.asarray(positions, float)
        self._turned = is_column(places)  # the networks know level rows best
        self._layout = Layout(places if self._turned else places[:, ::-1])
        self._network = network
        self._views = views
        self._refines = refine == "always" or (refine == "auto" and self._layout.is_row)
        self._pixels = min(pixels, _CPU_PIXELS) if views.is_cpu else pixels
        self._measured = MeasuredViews(network, self._turn(views), self._layout, levels, guide, self._pixels)
        self._background = background_level(views[len(views) // 2].cpu().numpy())
        self._non_negative = self._background is not None and bool(views.min() >= 0)

    @property
    def disparity(self) -> float:
        """The largest that the whole views show, in pixels a step. A small one may be given as 0."""
        return self._measured.reach.largest

    def render(self, targets: NDArray, uncertainty: bool = False) -> Rendering:
        """The views at (N, 2) positions. None depends on which others are asked for."""
        places = np.asarray(targets, float) / self._layout.step
        if not self._turned:
            places = places[:, ::-1]
        colours, height, width = self._views.shape[1:]
        views = self._views.new_empty(len(places), colours, height, width)
        doubts = self._views.new_empty(len(places), 1, height, width) if uncertainty else None

        for first in range(0, len(places), _TARGETS_AT_ONCE):
            for some, made, doubt in self._pictures(places[first : first + _TARGETS_AT_ONCE]):
                indices = self._measured.tensor(first + some)
                views[indices] = self._turn(made)
                if doubts is not None:
                    doubts[indices] = self._turn(doubt).mean(1, keepdim=True)
                del made, doubt  # which makes room for the next
        return Rendering(views, doubts)

    def _turn(self, images: Tensor) -> Tensor:
        return images.mT if self._turned else images

    def _pictures(self, places: NDArray) -> Iterator[_Batch]:
        """The views at these places, a batch at a time. A batch is made from the same views."""
        choice = self._layout.choose(places)
        self._measured.analyse(np.unique(np.take_along_axis(choice.blended, choice.near, 1)))  # in few, large batches
        for blended in np.unique(choice.blended, axis=0):
            yield from self._pictures_from(blended, places, choice)

    def _pictures_from(self, blended: NDArray, places: NDArray, choice: Choice) -> Iterator[_Batch]:
        members = np.flatnonzero((choice.blended == blended).all(1))
        self._measured.analyse(np.unique(blended[choice.near[members]]))
        plain = self._measured.plain(blended)
        fine = self._measured.fine(blended)
        size = max(self._pixels // self._views[0].numel(), 1)
        for some in np.array_split(members, math.ceil(len(members) / size)):
            offsets = self._layout.positions[blended] - places[some, None]
            parts = (np.ones(len(blended)), offsets, choice.near[some], choice.shares[some], choice.bends[some])
            for_colours = (self._measured.tensor(part).expand(len(plain), *part.shape) for part in parts)
            yield self._batch(some, Sources(plain, fine, *for_colours), blended[choice.near[some]])

    def _batch(self, indices: NDArray, sources: Sources, near: NDArray) -> _Batch:
        colours, _, *shape = sources.views.shape
        blend = self._blend(sources, near)
        views, doubts = (
            from_blocks(blocks, shape).unflatten(0, (colours, -1)).transpose(0, 1)
            for blocks in (blend.view, blend.uncertainty)
        )
        return _Batch(indices, self._with_their_light(views, sources), doubts)

    def _with_their_light(self, views: Tensor, sources: Sources) -> Tensor:
        """Where the frame is mostly empty, as with sparse beads, give each region the total that the sources imply."""
        if self._background is None:
            return views
        if self._non_negative:  # the result will be cut off at zero, which would add light
            views = views.clamp(min=0)
        weights = sources.all_shares()[: len(views)] + sources.bends[0]
        unaligned = torch.einsum("tk,ckyx->tcyx", weights, sources.views)
        return conserve(views, unaligned, self._background, levels_for(self.disparity))

    def _blend(self, sources: Sources, near: NDArray) -> Blend:
        """Draft views and perhaps refine them. The sources' scenes are the colours, and one geometry serves all."""
        colours = len(sources.views)
        one = Sources(*(part[:1] for part in sources))

        def for_colours(geometry: Geometry) -> Geometry:
            return Geometry(*(part.expand(colours, *part.shape).flatten(0, 1) for part in geometry))

        geometry = project(self._measured.geometry(near.ravel()), one.near_offsets(), one.shares[0])
        draft = self._network.draft(sources, for_colours(geometry), self._pixels)
        if not self._refines:
            return draft
        if self._measured.levels > 1:
            grey = one._replace(views=self._measured.grey(sources.views)[None])
            grey_draft = self._measured.grey(draft.view.unflatten(0, (colours, -1)))
            geometry = self._network.realign(grey, geometry, grey_draft, self._pixels).geometry
        return self._network.refine(sources, for_colours(geometry), draft.view, self._pixels)
