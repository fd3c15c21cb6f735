"""LapFlow's last stage: a second look, pixel by pixel, at a tile of a drafted view.

The draft is aligned at half resolution, which is too coarse for thin things in front of each other, and it moves
aliased detail as if it were real. The refiner aligns each pixel anew, then mixes in what the views show there.
"""

from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .alignment import CANDIDATES
from .filters import (
    TINY,
    Pointwise,
    extremes,
    grey_of,
    inside,
    mix_in,
    mix_out,
    oversample,
    pixel_grid,
    prominence,
    smooth,
    warp,
)

NEIGHBOURS = 8
DIFFERENCES = 4 * 2 + 2 * 2 + NEIGHBOURS


class Tiles(NamedTuple):
    views: Tensor
    """(N, 4, colour, Y, wider X): the rows of each tile in the views that its draft was made from."""
    left: Tensor
    """(N,): the tile's first column in them."""
    draft: Tensor
    """(N, colour, Y, X)."""
    motion: Tensor
    """(N, 3, Y, X): the draft's two disparities and its drift."""
    offsets: Tensor
    """(N, 4): each view's distance from the new one, in steps."""
    present: Tensor
    """(N, 4): 1 where a view exists."""


class Refiner(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.condition = nn.Sequential(nn.Linear(3, width), nn.Tanh(), nn.Linear(width, 4 * width))
        self.matches = nn.Linear(7 * CANDIDATES + NEIGHBOURS + 4, width)
        self.aligning = Hourglass(width, before=0, within=2)
        self.choices = nn.Linear(width, 2 * CANDIDATES + 3)
        self.samples = nn.Linear(DIFFERENCES + 3 * 4 + 3, width)
        self.mixing = Hourglass(width, before=1, within=3)
        self.gains = nn.Linear(width, DIFFERENCES)
        for parameter in (*self.choices.parameters(), *self.gains.parameters()):
            nn.init.zeros_(parameter)
        with torch.no_grad():  # start from the draft's own two disparities
            self.choices.bias[[0, CANDIDATES + 1]] = 3

    def conditions(self, tiles: Tiles) -> tuple[Tensor, ...]:
        """A shift and a gain for the channels of either hourglass, from where the new view lies."""
        place = torch.stack([-8 * tiles.offsets[:, 1] - 2, *(2 * tiles.present[:, ::3].T - 1)], 1)
        return self.condition(place).chunk(4, 1)

    def change(self, tiles: Tiles, guide: Tensor | None = None, half: torch.dtype | None = None) -> Tensor:
        return self(tiles, guide, half)[0]

    def forward(
        self, tiles: Tiles, guide: Tensor | None = None, half: torch.dtype | None = None
    ) -> tuple[Tensor, Tensor]:
        """The (N, colour, Y, X) change to the draft and, for the training loss, that of the new alignment alone.

        The layers, which see only normalized differences, run in the precision `half` if one is given.
        """
        precision = torch.autocast(tiles.draft.device.type, half) if half else nullcontext()
        draft, position = tiles.draft, -tiles.offsets[:, 1]
        look = _Sampler(tiles, oversample(tiles.views))
        padded, (height, width) = F.pad(draft, (1, 1, 1, 1), mode="replicate"), draft.shape[2:]
        ring = [padded[..., y : y + height, x : x + width] for y in range(3) for x in range(3) if (y, x) != (1, 1)]
        neighbours = torch.stack(ring, 1).sub_(draft[:, None])
        candidates, drift = candidates_of(tiles.motion), tiles.motion[:, 2:]
        evidence, contrast = _matches(look.grey(guide), candidates, drift, grey_of(neighbours, guide))

        with precision:
            shift, gain, later_shift, later_gain = (part[..., None, None] for part in self.conditions(tiles))
            state = self.aligning(mix_in(evidence, *self.matches.parameters()).add_(shift).relu_() * (1 + gain))
            scores, nudges, slip = mix_out(state, *self.choices.parameters()).float().split([2 * CANDIDATES, 2, 1], 1)
        disparity = (scores.unflatten(1, (2, CANDIDATES)).softmax(2) * candidates[:, None]).sum(2) + nudges
        drift = drift + slip / 4

        x = look.columns(disparity)
        aligned, seen = look(x, drift)
        with torch.no_grad():
            beside, _ = look(x[:, 1:3, :1] + x.new_tensor([-0.5, 0.5])[:, None, None], drift, slice(1, 3))
        differences = torch.cat([2 * aligned.flatten(1, 2), beside.flatten(1, 2), neighbours], 1)
        with torch.no_grad():
            phase, seen = x[:, :, 0].frac().mul_(2 * torch.pi), seen[:, :, 0]
            features = [
                _squash(grey_of(differences, guide) / contrast),
                phase.cos() * seen,  # aliasing depends on where between two pixels each view was sampled
                phase.sin() * seen,
                seen - 1,
                F.softsign(disparity[:, :1] - disparity[:, 1:]),
                F.softsign(2 * drift),
                prominence(contrast),
            ]
        with precision:
            state = mix_in(torch.cat(features, 1), *self.samples.parameters()).add_(state).add_(later_shift) * (
                1 + later_gain
            )
            gains = mix_out(self.mixing(state), *self.gains.parameters()).float()
        change = (gains[:, :, None] * differences).sum(1) / 2
        return change, torch.lerp(aligned[:, 1, 0], aligned[:, 2, 0], position[:, None, None, None])


class _Sampler(NamedTuple):
    """Looks up, for each pixel of the tiles, how the views differ from the draft."""

    tiles: Tiles
    fine: Tensor

    def grey(self, guide: Tensor | None) -> "_Sampler":
        draft = grey_of(self.tiles.draft[:, None], guide)
        return _Sampler(self.tiles._replace(draft=draft), grey_of(self.fine, guide)[:, :, None])

    def columns(self, disparities: Tensor) -> Tensor:
        """(N, 4, K, Y, X): where (N, K, Y, X) disparities lead in each view."""
        columns = pixel_grid(disparities)[1] + self.tiles.left.view(-1, 1, 1, 1, 1)
        return torch.addcmul(columns, -self.tiles.offsets[..., None, None, None], disparities[:, None])

    def __call__(self, x: Tensor, drift: Tensor, which: slice = slice(4)) -> tuple[Tensor, Tensor]:
        """(N, view, K, colour, Y, X) differences, 0 where a view does not see the pixel; then where it does."""
        shape = self.tiles.views.shape[-2:]
        y = torch.addcmul(pixel_grid(x)[0], -self.tiles.offsets[:, which, None, None, None], drift[:, None])
        samples = warp(self.fine[:, which].flatten(0, 1), x.flatten(0, 1), y.flatten(0, 1), shape)
        samples = samples.unflatten(0, x.shape[:2]).transpose(2, 3)
        seen = inside(x.detach(), shape[1]).mul_(self.tiles.present[:, which, None, None, None])
        return (samples - self.tiles.draft[:, None, None]).mul_(seen[:, :, :, None]), seen


def candidates_of(motion: Tensor) -> Tensor:
    """The draft's two disparities, some to either side of the first, and its extremes nearby."""
    first = motion[:, :1]
    highest, lowest = extremes(first, (5, 9))
    return torch.cat([motion[:, :2], first - 0.8, first + 0.8, first - 2, first + 2, highest, lowest], 1)


def _matches(look: _Sampler, candidates: Tensor, drift: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """How well each candidate aligns the grey views, and the local contrast by which that was divided."""
    differences, seen = look(look.columns(candidates), drift)
    differences, first = differences[:, :, :, 0], candidates[:, :1]
    size = differences[:, 1:3, 0].abs().mean(1, keepdim=True).add_(neighbours.abs().mean(1, keepdim=True), alpha=0.5)
    contrast = smooth(smooth(size.add_(look.tiles.draft.abs(), alpha=1e-4))).add_(TINY)
    differences = differences.div_(contrast[:, None])
    mismatch = differences.diff(dim=1).abs_()
    mismatch = mismatch.div_(mismatch + 0.7).sub_(0.4).mul_(3).mul_(seen[:, 1:]).mul_(seen[:, :-1])
    features = [
        _squash(differences.flatten(1, 2)),
        mismatch.flatten(1, 2),
        _squash(neighbours / contrast),
        F.softsign((torch.cat([candidates[:, 1:2], candidates[:, -2:]], 1) - first) / 2),
        F.softsign(first / 2),
    ]
    return torch.cat(features, 1), contrast


def _squash(values: Tensor) -> Tensor:
    """Nearly linear up to 1, and never beyond 4."""
    return values.div_(values.abs().mul_(0.25).add_(1))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide, self.narrow = nn.Conv2d(width, width, 3, padding=1), Pointwise(width, width)
        self.narrow.weight.data /= 2

    def forward(self, state: Tensor) -> Tensor:
        return self.narrow(self.wide(state).relu_()).add_(state)


class Hourglass(nn.Module):
    """Residual blocks: `before` at full resolution, `within` at half of it and twice as wide, then one more."""

    def __init__(self, width: int, before: int, within: int) -> None:
        super().__init__()
        self.before = nn.Sequential(*(Block(width) for _ in range(before)))
        self.within = nn.Sequential(
            nn.Conv2d(width, 2 * width, 2, 2),
            *(Block(2 * width) for _ in range(within)),
            Pointwise(2 * width, width),
        )
        self.after = Block(width)

    def forward(self, state: Tensor) -> Tensor:
        state = self.before(state)
        height, width = state.shape[2:]
        even = F.pad(state, (0, width % 2, 0, height % 2)) if width % 2 or height % 2 else state
        return self.after(F.interpolate(self.within(even), scale_factor=2)[..., :height, :width] + state)
