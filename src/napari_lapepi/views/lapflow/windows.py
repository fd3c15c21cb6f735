"""Working on a part of a view at a time, and looking up other views for that part."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ...compute.tiles import Tile, tiles
from .images import PHASES, block_places, padded, to_blocks

Corner = tuple[int, int]
"""The row and the column of a window's first block."""

_SMALLEST_TILE = 60
"""In blocks across. Smaller ones would be mostly halo."""
_ALIGNMENT = 4
"""Tiles start at multiples of this many blocks, so that all their coarser levels are those of the whole view."""


class Window:
    """A rectangle of blocks in a view, for which other views are looked up.

    Parameters
    ----------
    shape
        The (Y, X) pixels of a whole view.
    like
        A map with as many blocks as the window.
    corner
        Where it lies.
    """

    def __init__(self, shape: Sequence[int], like: Tensor, corner: Corner) -> None:
        self._half = torch.stack([like.new_full((1, 1, 1, 1, 1), length / 2) for length in reversed(shape)])
        blocks = 2 * block_places(like, corner)[:, None, None, None]
        self._centres = blocks + (1 - self._half)  # (2, 1, 1, 1, h, w), in pixels from the view's centre
        top, left = corner
        self._rows = slice(2 * top, 2 * (top + like.shape[-2]))
        self._columns = slice(2 * left, 2 * (left + like.shape[-1]))

    def cut(self, images: Tensor) -> Tensor:
        """The window's (..., phase, h, w) blocks of (..., Y, X) views."""
        return to_blocks(images[..., self._rows, self._columns])

    def sample(self, images: Tensor, shifts: Tensor) -> Tensor:
        """Look up (N, ...) images, at any resolution, M times each: (N, M, phase, h, w). Their edges repeat.

        `shifts` is (2, N, M, 1 or phase, h, w), in the pixels of a view.
        """
        corners = block_places(shifts.new_empty(2, 2)).view(2, 1, 1, PHASES, 1, 1) - 0.5
        grid = (shifts.contiguous() + self._centres).div_(self._half) + corners / self._half
        return _look_up(images[:, None], grid).view(grid.shape[1:])

    def sample_blocks(self, blocks: Tensor, shifts: Tensor) -> Tensor:
        """A faster `sample` for shifts that move whole blocks, in `all_blocks` of views: (N, phase, M, h, w)."""
        sizes = self._half + 0.5
        grid = (shifts + self._centres).div_(sizes)
        return _look_up(blocks, grid).unflatten(2, (shifts.shape[2], -1))

    def sees(self, shifts: Tensor) -> Tensor:
        """(N, M, 1, h, w): 1 where these shifts keep a block within the view, falling to 0 outside it."""
        distances = torch.add(self._centres, shifts.detach()[:, :, :, :1]).abs_()
        across, down = distances.sub_(self._half + 0.5).div_(-1.5).clamp_(0, 1)
        return across * down


def all_blocks(images: Tensor) -> Tensor:
    """(N, phase, Y + 1, X + 1): the blocks of (N, Y, X) images that start at every pixel, and just before the edges."""
    wide = padded(images, (1, 1, 1, 1))
    return torch.stack([wide[:, :-1, :-1], wide[:, :-1, 1:], wide[:, 1:, :-1], wide[:, 1:, 1:]], 1)


def _look_up(images: Tensor, grid: Tensor) -> Tensor:
    """Interpolate (N, C, Y, X) images at (2, N, M, P, h, w) places from -1 to 1, to (N, C, M × P × h, w)."""
    if images.is_mps:  # which has lacked border padding; keeping within the outer pixels' centres is the same
        edges = [1 - 1 / length for length in reversed(images.shape[-2:])]
        grid = torch.stack([axis.clamp(-edge, edge) for axis, edge in zip(grid, edges, strict=True)])
    padding = "zeros" if images.is_mps else "border"
    return F.grid_sample(images, grid.flatten(2, 4).movedim(0, -1), "bilinear", padding, align_corners=False)


def in_tiles(
    stage: Callable[..., Sequence[Tensor]], maps: Sequence[Tensor], pixels: int | None, halo: int
) -> Sequence[Tensor]:
    """Call ``stage(corner, *maps)`` on tiles of about `pixels` of (N, ..., h, w) maps, and join what it returns.

    Each tile also reads a `halo` of blocks around itself, which must be a multiple of four.
    """
    height, width = maps[0].shape[-2:]
    if pixels is None or len(parts := _tiles(height, width, pixels // (PHASES * len(maps[0])), halo)) == 1:
        return stage((0, 0), *maps)
    joined: list[Tensor] = []
    for tile in parts:
        rows, columns = tile.window
        results = stage((rows.start, columns.start), *(whole[..., rows, columns] for whole in maps))
        joined = joined or [result.new_empty(*result.shape[:-2], height, width) for result in results]
        for whole, result in zip(joined, results, strict=True):
            whole[..., tile.place[0], tile.place[1]] = result[..., tile.inner[0], tile.inner[1]]
    return joined


def _tiles(height: int, width: int, blocks: int, halo: int) -> list[Tile]:
    """Tiles of about so many blocks. They are square, which wastes least on their halos, unless the view is narrow."""
    side = max(math.isqrt(blocks), _SMALLEST_TILE)
    if max(height, width) <= side + 2 * halo:  # no larger than a tile with its halo
        side += 2 * halo
    sizes = (max(side, blocks // width), max(side, blocks // height))
    return tiles((height, width), sizes, halo, _ALIGNMENT)
