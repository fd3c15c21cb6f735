"""The row network on a row of views: a draft, refined where that pays, with the light of sparse beads kept."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..disparity import parallax_of
from ..interface import Frame, Rendered
from ..lapflow.conservation import background_level, conserve
from ..settings import Settings
from ..shear import Shear
from .blending import Draft
from .neighbours import Neighbours
from .network import LapFlow
from .triage import CORE, brightness_range, refine, worth

_MOST_LEVELS = 6
"""The deepest pyramid that it was trained on."""
_FEWEST_LEVELS = 3
_HEADROOM = 1.15
_STRIP = 400_000
"""The most pixels that it drafts at once, which take about 0.5 GB."""


class LapFlowRows:
    """A `RowModel`, which makes each view of its two neighbours and the next one on either side."""

    reach: int | None = 2

    def __init__(self, network: LapFlow, settings: Settings, frame: Frame, pixels: int) -> None:
        self._network = network
        self._settings = settings
        self._frame = frame
        self._pixels = min(pixels, _STRIP)
        views = frame.views.movedim(1, -1).cpu().numpy()
        self._disparity = parallax_of(views, frame.layout).largest
        self._range = brightness_range(views[frame.layout.central])
        self._background = background_level(views[frame.layout.central])

    def __call__(self, views: Tensor, places: Sequence[float], step: tuple[float, float]) -> Rendered:
        (at,) = places
        shear = Shear(step, views)
        views, around = Neighbours.of(shear.level(views), at)
        levels, search = self._pyramid(step)
        draft = self._network(views, around, levels, search, self._frame.guide, self._pixels)
        view = self._refined(draft, views, around, levels)
        if self._background is not None:
            if self._frame.non_negative:
                view = view.clamp(min=0)
            view = conserve(view, _parabola(views, around), self._background, levels)
        doubt = shear.restore(draft.uncertainty).clamp(min=0) if self._settings.uncertainty else None
        return Rendered(shear.restore(view), doubt)

    def _pyramid(self, step: tuple[float, float]) -> tuple[int, float]:
        """The levels for views that lie this far apart, and the largest disparity to search for outright."""
        if self._settings.levels:
            return self._settings.levels, 2**self._settings.levels
        steps = max(round(math.hypot(*step) / self._frame.layout.spacing), 1)
        disparity = self._disparity * steps
        needed = math.ceil(math.log2(max(_HEADROOM * disparity, 1)))
        levels = min(max(needed, _FEWEST_LEVELS), _MOST_LEVELS)
        with_margin = 1.25 * disparity + 1  # for what block matching overlooks
        return levels, max(with_margin, 2**levels / 2)

    def _refined(self, draft: Draft, views: Tensor, around: Neighbours, levels: int) -> Tensor:
        refiner = self._network.refiner
        forecaster = self._network.forecaster
        if refiner is None or forecaster is None or self._settings.refine == "never" or levels == 1:
            return draft.view
        if self._settings.refine == "always":
            tiles = [math.ceil(length / CORE) for length in views.shape[-2:]]
            shares = torch.ones(tiles, device=views.device)
        else:
            shares = worth(forecaster(draft, around), self._range)
        return refine(refiner, views, around, draft, shares, 2**levels, self._frame.guide, self._pixels)


def _parabola(views: Tensor, around: Neighbours) -> Tensor:
    """The new view if (1, 4, colour, Y, X) views followed a parabola at each pixel, as they do by vignetting."""
    first, near, far, last = views.unbind(1)
    before, _, _, after = around.present[0]
    position = around.position[0]
    curvature = before * (first - 2 * near + far) + after * (near - 2 * far + last)
    curvature /= (before + after).clamp(min=1)
    return torch.lerp(near, far, position) - position * (1 - position) / 2 * curvature
