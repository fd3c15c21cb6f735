"""Making a new view: a cross-fade of aligned views, and a correction from how all views differ from it.

The differences are taken aligned by either layer, and unaligned, so the correction can also decline to move anything.
The network sees them over the local contrast, which is why neither gain nor black level matters.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .geometry import Geometry, shifts
from .images import PHASES, ROUNDING, TINY, Window, blur, in_strips, prominence, to_blocks
from .layers import Hourglass, mix_in, mix_out, squash
from .mixer import Mixer, Mixes
from .sources import Sources


class Blend(NamedTuple):
    """N new views, each part (N, phase, h, w)."""

    view: Tensor
    cross_fade: Tensor
    """The view before its correction."""
    uncertainty: Tensor
    """The expected absolute error, in the views' units."""


class Differences(NamedTuple):
    """What could improve the cross-fade, less that cross-fade. Each is (N, view, phase, h, w)."""

    first: Tensor
    """All views, aligned by the first layer."""
    second: Tensor
    """The near views, aligned by the second."""
    unaligned: Tensor
    """The near views as they are."""
    own: Tensor
    """The cross-fade blurred and, if there is one, the draft."""


class Blender(nn.Module):
    """Makes views from their geometry. One that `redrafts` also looks at a draft of each."""

    def __init__(self, width: int, depth: int, redrafts: bool) -> None:
        super().__init__()
        self.mixer = Mixer(width, redrafts)
        self.body = Hourglass(width, depth)
        self.doubt = nn.Parameter(torch.zeros(PHASES, width + 1))

    def forward(
        self, sources: Sources, geometry: Geometry, draft: Tensor | None = None, pixels: int | None = None
    ) -> Blend:
        """Make the B × T new views that have this geometry. Strips of about `pixels` bound the memory."""
        mixes = self.mixer(sources)
        near_views = sources.near_views()
        near_offsets = sources.near_offsets()
        shares = sources.all_shares()[..., None, None, None]

        def blend(
            top: int, disparity: Tensor, support: Tensor, skew: Tensor, unaligned: Tensor, *draft: Tensor
        ) -> Blend:
            window = Window(sources.views.shape[2:], support, top)
            first, seen = _align_all(window, sources, disparity[:, :1], skew)
            moves = shifts(disparity[:, 1:], skew, near_offsets).flatten(1, 2)
            second = window.sample(near_views.flatten(0, 1), moves).view_as(unaligned)

            fading = (seen + 1e-3).mul_(shares)  # where no view sees a place, their edges stand in
            cross_fade = _weighted_sum(first, fading.div_(fading.sum(1, keepdim=True)))
            blurred = blur(cross_fade.mean(1, keepdim=True), 1).expand_as(cross_fade)
            differences = Differences(
                first.sub_(cross_fade[:, None]).mul_(seen),
                second.sub_(cross_fade[:, None]),
                unaligned - cross_fade[:, None],
                torch.stack([blurred, *draft], 1).sub_(cross_fade[:, None]),
            )
            with torch.no_grad():
                features = [seen[:, :, 0] - 1]
                if draft:
                    features.append(_aliasing(shifts(disparity[:, :1, :1], skew, near_offsets)))
                front, back = disparity[:, :, 0].chunk(2, 1)
                features += [2 * squash(torch.cat([front, back - front], 1) / 2), support / 3]
            return self._correct(cross_fade, differences, features, mixes)

        maps = [*geometry, to_blocks(near_views)]
        if draft is not None:
            maps.append(draft)
        return Blend(*in_strips(blend, maps, pixels))

    def _correct(self, cross_fade: Tensor, differences: Differences, features: list[Tensor], mixes: Mixes) -> Blend:
        """The network gives each difference a gain at each place, and adds a term of its own."""
        state = mix_in([part.flatten(1, 2) for part in differences], mixes.of_differences)
        size = torch.linalg.vector_norm(state, dim=1, keepdim=True) / state.shape[1] ** 0.5
        contrast = blur(size + ROUNDING * cross_fade[:, :1].detach().abs(), 1) + TINY
        told = torch.cat([*features, prominence(contrast.detach()), torch.ones_like(contrast)], 1)
        state = self.body(mix_in([told], [mixes.of_features]).addcdiv_(state, contrast), mixes.context)

        correction = mix_out(state, mixes.direct) * contrast
        for part, weight in zip(differences, mixes.gains, strict=True):
            correction += _weighted_sum(part, mix_out(state, weight).unflatten(1, (part.shape[1], -1)))
        doubt = (mix_out(state.detach(), self.doubt) - 1).clamp_(max=5).exp_()
        return Blend(cross_fade + correction, cross_fade, contrast.detach() * doubt)


def _align_all(window: Window, sources: Sources, disparity: Tensor, skew: Tensor) -> tuple[Tensor, Tensor]:
    """All views as one layer moves them, (B × T, K, phase, h, w), and where each sees a block."""
    scenes, targets = sources.near.shape[:2]
    moves = shifts(disparity, skew, sources.offsets.flatten(0, 1))[:, :, :, 0]  # (2, B × T, K, P, h, w)
    seen = window.sees(moves).mul_(sources.all_present()[..., None, None, None])
    # Each view is looked up for all its targets at once, so that it need not be copied.
    by_view = moves.unflatten(1, (scenes, targets)).transpose(2, 3).flatten(1, 2)
    aligned = window.sample(sources.fine.flatten(0, 1), by_view).unflatten(0, (scenes, -1))
    return aligned.transpose(1, 2).flatten(0, 1).contiguous(), seen


def _aliasing(moves: Tensor) -> Tensor:
    """(N, M × 4, h, w): where between two pixels M views were sampled, on which their aliasing depends.

    These are two triangle waves for each axis, a quarter of a pixel apart.
    """
    between = torch.cat([moves, moves + 0.25]).movedim(0, 2).flatten(1, 4)
    return between.remainder(1).sub_(0.5).abs_().mul_(4).sub_(1)


def _weighted_sum(views: Tensor, weights: Tensor) -> Tensor:
    """The sum over the K of (N, K, phase, h, w) views times their (N, K, 1 or phase, h, w) weights."""
    if not views.is_cpu:
        return (views * weights).sum(1)
    total = torch.zeros_like(views[:, 0])
    for view, weight in zip(views.unbind(1), weights.unbind(1), strict=True):  # no large array, to stay in the cache
        total.addcmul_(view, weight)
    return total
