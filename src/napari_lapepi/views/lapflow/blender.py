"""Making a new view: a cross-fade of aligned views, and a correction from how all views differ from it.

The network gives each difference a gain at each pixel, and adds a term of its own. Some differences are unaligned, so
it can also decline to move anything. It sees them over the local contrast, so neither gain nor black level matters.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .differences import Comparison, compare
from .filters import FilterBank
from .geometry import Geometry
from .images import PHASES, ROUNDING, TINY, blur, prominence, weighted_sum
from .layers import Hourglass, mix_in, mix_out
from .mixer import Mixer, Mixes
from .sources import Sources
from .windows import Corner, Window, in_tiles

_LARGEST = 4
"""No difference looks larger to the network than so many times the local contrast."""
_HALO = 12
"""What lies more blocks away than this has next to no effect on a pixel."""


class Blend(NamedTuple):
    """N new views, each part (N, phase, h, w)."""

    view: Tensor
    cross_fade: Tensor
    """The view before its correction."""
    uncertainty: Tensor
    """The expected absolute error, in the views' units."""


class Blender(nn.Module):
    """Makes views from their geometry. One that `redrafts` also looks at a draft of each. `LapFlow` has the rest."""

    def __init__(self, width: int, depth: int, redrafts: bool, squashes: bool, filters: int = 0) -> None:
        super().__init__()
        self._embed = _embed_squashed if squashes else _embed_linearly
        self.mixer = Mixer(width, redrafts)
        self.body = Hourglass(width, depth)
        self.filters = FilterBank(width, filters) if filters else None
        self.doubt = nn.Parameter(torch.zeros(PHASES, width + 1))

    def forward(
        self, sources: Sources, geometry: Geometry, draft: Tensor | None = None, pixels: int | None = None
    ) -> Blend:
        """Make the B × T new views that have this geometry. Tiles of about `pixels` bound the memory."""
        mixes = self.mixer(sources)
        near = sources.near_views()

        def blend(corner: Corner, disparity: Tensor, support: Tensor, skew: Tensor, *drafts: Tensor) -> Blend:
            window = Window(sources.views.shape[2:], support, corner)
            return self._correct(compare(sources, near, window, Geometry(disparity, support, skew), *drafts), mixes)

        maps = [*geometry] if draft is None else [*geometry, draft]
        return Blend(*in_tiles(blend, maps, pixels, _HALO))

    def _correct(self, comparison: Comparison, mixes: Mixes) -> Blend:
        cross_fade, differences, mismatches, features = comparison
        state, contrast = self._embed(comparison, mixes.of_differences)
        mismatches = (mismatches / (mismatches + contrast / 2)).mul_(4).sub_(1.5)
        told = [features, prominence(contrast), torch.ones_like(contrast), mismatches]
        state = mix_in(torch.cat(told, 1), mixes.of_features).add_(state)
        state = self.body(state, mixes.roles.context)

        view = cross_fade if self.filters is None else cross_fade + self.filters(differences, state, mixes.roles)
        outputs = mix_out(state, mixes.outputs).unflatten(1, (-1, PHASES))
        gains, direct = outputs.split([differences.shape[1], 1], 1)
        view = (view + weighted_sum(differences, gains)).addcmul_(direct[:, 0], contrast)
        doubt = (mix_out(state.detach(), self.doubt) - 1).clamp_(max=5).exp_()
        return Blend(view, cross_fade, contrast * doubt)


def _embed_squashed(comparison: Comparison, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The differences as a state, and the (N, 1, h, w) contrast by which they were divided."""
    planes = comparison.differences.detach().flatten(1, 2)
    sizes = planes.abs()
    contrast = _contrast(sizes.mean(1, keepdim=True) / 3 + comparison.mismatches.mean(1, keepdim=True), comparison)
    squashed = torch.div(planes, sizes.add_(_LARGEST * contrast), out=sizes)
    return mix_in(squashed, _LARGEST * weights), contrast


def _embed_linearly(comparison: Comparison, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The same for weights of format 3."""
    state = mix_in(comparison.differences.flatten(1, 2), weights)
    contrast = _contrast(state.detach().square().mean(1, keepdim=True).sqrt(), comparison)
    return state / contrast, contrast


def _contrast(size: Tensor, comparison: Comparison) -> Tensor:
    return blur(size + ROUNDING * comparison.cross_fade[:, :1].detach().abs(), 1) + TINY
