"""A second look, pixel by pixel, at tiles of a drafted view.

The draft is aligned at half resolution, which is too coarse for thin things in front of each other, and it moves
aliased detail as if it were real. The refiner aligns each pixel anew, then mixes in what the views show there.
The numbers in the features are those that the stored weights were trained with.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .alignment import CANDIDATES
from .filters import TINY, each_pixel, extremes, grey_of, inside, oversample, pixel_grid, prominence, smooth, warp
from .neighbours import PAIR, Neighbours

_RING = 8
"""The pixels around one."""
_DIFFERENCES = 4 * 2 + 2 * 2 + _RING


class Tiles(NamedTuple):
    views: Tensor
    """(N, 4, colour, Y, wider X): the rows of each tile in the views that its draft was made from."""
    left: Tensor
    """(N,): the tile's first column in them."""
    draft: Tensor
    """(N, colour, Y, X)."""
    motion: Tensor
    """(N, 3, Y, X): the draft's two disparities and its drift."""
    around: Neighbours
    """The same for all."""


class Refiner(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.condition = nn.Sequential(nn.Linear(3, width), nn.Tanh(), nn.Linear(width, 4 * width))
        self.matches = nn.Linear(7 * CANDIDATES + _RING + 4, width)
        self.aligning = _Hourglass(width, before=0, within=2)
        self.choices = nn.Linear(width, 2 * CANDIDATES + 3)
        self.samples = nn.Linear(_DIFFERENCES + 3 * 4 + 3, width)
        self.mixing = _Hourglass(width, before=1, within=3)
        self.gains = nn.Linear(width, _DIFFERENCES)

    def forward(self, tiles: Tiles, guide: Tensor) -> Tensor:
        """The (N, colour, Y, X) change to the draft."""
        shift, gain, later_shift, later_gain = self.condition(tiles.around.summary())[..., None, None].chunk(4, 1)
        sampler = _Sampler(tiles, oversample(tiles.views))
        ring = _ring(tiles.draft)

        # Align each pixel anew.
        candidates = _candidates(tiles.motion)
        drift = tiles.motion[:, 2:]
        evidence, contrast = _matches(sampler.grey(guide), candidates, drift, grey_of(ring, guide))
        state = self.aligning((each_pixel(self.matches, evidence) + shift).relu_() * (1 + gain))
        scores, nudges, slip = each_pixel(self.choices, state).contiguous().split([2 * CANDIDATES, 2, 1], 1)
        disparity = (scores.unflatten(1, (2, CANDIDATES)).softmax(2) * candidates[:, None]).sum(2) + nudges
        drift = drift + slip / 4

        # Mix in what the views show there, and half a pixel to either side.
        x = sampler.columns(disparity)
        aligned, seen = sampler.differences(x, drift)
        beside, _ = sampler.differences(x[:, PAIR, :1] + x.new_tensor([-0.5, 0.5])[:, None, None], drift, PAIR)
        differences = torch.cat([2 * aligned.flatten(1, 2), beside.flatten(1, 2), ring], 1)
        phase = 2 * torch.pi * x[:, :, 0].frac()
        seen = seen[:, :, 0]
        features = [
            _squash(grey_of(differences, guide) / contrast),
            phase.cos() * seen,  # aliasing depends on where between two pixels each view was sampled
            phase.sin() * seen,
            seen - 1,
            F.softsign(disparity[:, :1] - disparity[:, 1:]),
            F.softsign(2 * drift),
            prominence(contrast),
        ]
        state = (each_pixel(self.samples, torch.cat(features, 1)) + state + later_shift) * (1 + later_gain)
        gains = each_pixel(self.gains, self.mixing(state))
        return (gains[:, :, None] * differences).sum(1) / 2


class _Sampler(NamedTuple):
    """Looks up, for each pixel of the tiles, how the views differ from the draft."""

    tiles: Tiles
    fine: Tensor
    """The tiles' views, oversampled."""

    def grey(self, guide: Tensor) -> "_Sampler":
        draft = grey_of(self.tiles.draft[:, None], guide)
        return _Sampler(self.tiles._replace(draft=draft), grey_of(self.fine, guide)[:, :, None])

    def columns(self, disparities: Tensor) -> Tensor:
        """(N, 4, K, Y, X): where (N, K, Y, X) disparities lead in each view."""
        columns = pixel_grid(disparities)[1] + self.tiles.left.view(-1, 1, 1, 1, 1)
        return columns - self.tiles.around.offsets[..., None, None, None] * disparities[:, None]

    def differences(self, x: Tensor, drift: Tensor, which: slice = slice(4)) -> tuple[Tensor, Tensor]:
        """(N, view, K, colour, Y, X) differences, 0 where a view does not see the pixel; then where it does."""
        shape = self.tiles.views.shape[-2:]
        offsets, present = (part[:, which, None, None, None] for part in self.tiles.around)
        y = pixel_grid(x)[0] - offsets * drift[:, None]
        samples = warp(self.fine[:, which].flatten(0, 1), x.flatten(0, 1), y.flatten(0, 1), shape)
        samples = samples.unflatten(0, x.shape[:2]).transpose(2, 3)
        seen = inside(x, shape[1]) * present
        return (samples - self.tiles.draft[:, None, None]) * seen[:, :, :, None], seen


def _ring(draft: Tensor) -> Tensor:
    """(N, 8, colour, Y, X): how the pixels around each one differ from it."""
    height, width = draft.shape[2:]
    padded = F.pad(draft, (1, 1, 1, 1), mode="replicate")
    ring = [padded[..., y : y + height, x : x + width] for y in range(3) for x in range(3) if (y, x) != (1, 1)]
    return torch.stack(ring, 1) - draft[:, None]


def _candidates(motion: Tensor) -> Tensor:
    """The draft's two disparities, some to either side of the first, and its extremes nearby."""
    first = motion[:, :1]
    highest, lowest = extremes(first, (5, 9))
    return torch.cat([motion[:, :2], first - 0.8, first + 0.8, first - 2, first + 2, highest, lowest], 1)


def _matches(sampler: _Sampler, candidates: Tensor, drift: Tensor, ring: Tensor) -> tuple[Tensor, Tensor]:
    """How well each candidate aligns the grey views, and the local contrast by which that was divided."""
    differences, seen = sampler.differences(sampler.columns(candidates), drift)
    differences = differences[:, :, :, 0]
    size = differences[:, PAIR, 0].abs().mean(1, keepdim=True) + 0.5 * ring.abs().mean(1, keepdim=True)
    contrast = smooth(smooth(size + 1e-4 * sampler.tiles.draft.abs())) + TINY
    differences = differences / contrast[:, None]
    mismatch = differences.diff(dim=1).abs()
    mismatch = 3 * (mismatch / (mismatch + 0.7) - 0.4) * seen[:, 1:] * seen[:, :-1]
    first = candidates[:, :1]
    features = [
        _squash(differences.flatten(1, 2)),
        mismatch.flatten(1, 2),
        _squash(ring / contrast),
        F.softsign((candidates[:, [1, -2, -1]] - first) / 2),
        F.softsign(first / 2),
    ]
    return torch.cat(features, 1), contrast


def _squash(values: Tensor) -> Tensor:
    """Nearly linear up to 1, and never beyond 4."""
    return values / (values.abs() / 4 + 1)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide = nn.Conv2d(width, width, 3, padding=1)
        self.narrow = nn.Conv2d(width, width, 1)

    def forward(self, state: Tensor) -> Tensor:
        return self.narrow(self.wide(state).relu_()).add_(state)


class _Hourglass(nn.Module):
    """Residual blocks: `before` at full resolution, `within` at half of it and twice as wide, then one more."""

    def __init__(self, width: int, before: int, within: int) -> None:
        super().__init__()
        self.before = nn.Sequential(*(_Block(width) for _ in range(before)))
        self.within = nn.Sequential(
            nn.Conv2d(width, 2 * width, 2, 2),
            *(_Block(2 * width) for _ in range(within)),
            nn.Conv2d(2 * width, width, 1),
        )
        self.after = _Block(width)

    def forward(self, state: Tensor) -> Tensor:
        state = self.before(state)
        height, width = state.shape[2:]
        coarse = self.within(F.pad(state, (0, width % 2, 0, height % 2)))
        return self.after(F.interpolate(coarse, scale_factor=2)[..., :height, :width] + state)
