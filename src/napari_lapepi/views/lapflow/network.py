"""LapFlow's trained parts, and the steps in which they make a view."""

from typing import Any

import torch
from torch import Tensor, nn

from ...weights import Header, load_into
from .aligner import Aligner, Alignment
from .blender import Blend, Blender
from .evidence import Neighbours
from .geometry import Geometry, candidates_of
from .images import PHASES, ROUNDING, enlarge, from_blocks, shrink
from .layers import Hourglass
from .migration import from_format_3
from .sources import Sources


class LapFlow(nn.Module):
    """Analyses measured views, drafts new ones from their geometry, and refines a draft by a second look.

    Parameters
    ----------
    aligner_width, blender_width, refiner_width
        The channels of the networks that analyse, draft and refine.
    squashes
        Whether the last two see large differences squashed. Weights of format 3 were trained without that.
    filters
        How many spatial filters correct a draft. Weights of formats 3 and 4 have none.
    """

    def __init__(
        self,
        aligner_width: int = 48,
        blender_width: int = 48,
        refiner_width: int = 48,
        squashes: bool = True,
        filters: int = 16,
    ) -> None:
        super().__init__()
        self.config = {
            "aligner_width": aligner_width,
            "blender_width": blender_width,
            "refiner_width": refiner_width,
            "squashes": squashes,
            "filters": filters,
        }
        self.aligner = Aligner(aligner_width, phases=1)
        self.blender = Blender(blender_width, depth=1, redrafts=False, squashes=squashes, filters=filters)
        self.realigner = Aligner(aligner_width, phases=PHASES)
        self.refiner = Blender(refiner_width, depth=2, redrafts=True, squashes=squashes)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def load(cls, header: Header) -> "LapFlow":
        """The network in a weights file."""
        if_unstated: dict[str, Any] = {"squashes": False, "filters": 0}
        with torch.random.fork_rng([]):  # new layers draw their first weights from the caller's random numbers
            network = cls(**if_unstated | header.config)
        load_into(network, header.path, from_format_3 if header.version == 3 else dict)
        return network

    def halve_precision(self) -> None:
        """Run the convolutions on states in float16. They see only normalized differences, never a camera's counts."""
        for module in self.modules():
            if isinstance(module, Hourglass | nn.Conv2d):
                module.half()

    def analyse(
        self,
        views: Tensor,
        matched: Tensor,
        offsets: Tensor,
        present: Tensor,
        levels: int,
        typical: float = 0.0,
        pixels: int | None = None,
    ) -> list[Alignment]:
        """Find the geometry of measured views, coarse to fine. The last alignment is the finest.

        Parameters
        ----------
        views
            (K, Y, X) grey views. The first N are analysed.
        matched, offsets, present
            (N, M): the views with which each is compared, their (N, M, 2) offsets, and 0 for a place holder.
        levels
            At least 2. The search reaches 2 ** levels pixels of disparity.
        typical
            The disparity from which the search starts.
        pixels
            Bound the memory: work on tiles of about this size, and keep only the geometry of the finest level.
        """
        pyramid = [views]
        for _ in range(levels + 2):
            pyramid.append(shrink(pyramid[-1]))
        count = len(matched)
        found: list[Alignment] = []
        for level in reversed(range(levels)):
            # Views differ in their brightness, by vignetting, more than in their detail.
            detail = pyramid[level] - enlarge(pyramid[level + 3][:, None], pyramid[level].shape[1:], 8)[:, 0]
            own = detail[:count]
            expected = typical / 2**level
            start = self.aligner.inherit(found[-1], own) if found else self.aligner.first_guess(own, expected)
            if typical and level:  # coarse levels, in which a fine texture is lost, may have strayed from it
                start[0][:, 1] = expected
            floor = ROUNDING * pyramid[level + 1][:count, None].abs()
            neighbours = Neighbours(detail[matched], offsets, present)
            found.append(self.aligner(own, neighbours, start, floor, pixels, brief=bool(pixels) and level == 0))
        return found

    def draft(self, sources: Sources, geometry: Geometry, pixels: int | None = None) -> Blend:
        """Make new views from the geometry that `project` gave them."""
        return self.blender(sources, geometry, None, pixels)

    def realign(self, sources: Sources, geometry: Geometry, draft: Tensor, pixels: int | None = None) -> Alignment:
        """Find the geometry of (N, phase, h, w) grey drafts anew, pixel by pixel, as if they had been measured."""
        view = from_blocks(draft.detach(), sources.views.shape[2:])
        neighbours = Neighbours(sources.near_views(), sources.near_offsets(), sources.near_present())
        floor = ROUNDING * draft.detach()[:, :1].abs()
        start = (candidates_of(geometry.disparity, 5), geometry.skew, torch.zeros_like(floor))
        return self.realigner(view, neighbours, start, floor, pixels, brief=bool(pixels))

    def refine(self, sources: Sources, geometry: Geometry, draft: Tensor, pixels: int | None = None) -> Blend:
        """Make the views again, with a larger network, from their drafts and the geometry that `realign` found."""
        return self.refiner(sources, geometry, draft, pixels)
