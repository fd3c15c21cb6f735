"""Following the corners of one view into the others, from coarse to fine."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage

from ..pictures import binned

_PATCH = 7
"""Pixels from a patch's middle to its edge."""
_SEARCH = 4
"""A patch is looked for this many pixels around where the coarser level found it."""
_FIRST_SEARCH = 8
"""At the coarsest level, it is looked for this far around the shift of the whole view."""
_COARSEST = 44
"""A view is halved as long as its shorter side keeps this many pixels."""
_NEIGHBOURS = 7
"""A corner starts each level with the median motion of this many around it."""
_MATCH = 0.6
"""A patch is found where it correlates at least this well."""
_FAINT_CORNER = 0.02
"""Corners below this share of the strong ones' strength are left out."""


class Tracks(NamedTuple):
    """Where the corners of one view lie in each of K views."""

    points: NDArray
    """(N, 2): the corners' (y, x)."""
    motion: NDArray
    """(K, N, 2): from there to their places in each view, in pixels."""
    found: NDArray[np.bool_]
    """(K, N)"""
    shape: tuple[int, ...]
    """The views' (Y, X)."""
    reference: int
    """The view whose corners they are."""

    @property
    def share_found(self) -> NDArray:
        """(K,): for each view."""
        return self.found.sum(1) / max(len(self.points), 1)


def track(views: Sequence[NDArray], reference: int, count: int, masks: Sequence[NDArray] | None = None) -> Tracks:
    """Follow up to `count` corners of one grey (Y, X) view. Only the pixels within each view's mask count."""
    pyramids = (_pyramid(view, None if masks is None else masks[index]) for index, view in enumerate(views))
    own_mask = None if masks is None else masks[reference]
    own = _pyramid(views[reference], own_mask)
    points = _corners(views[reference], own_mask, count)
    motion = np.zeros((len(views), len(points), 2))
    found = np.zeros((len(views), len(points)), bool)
    if len(points):
        neighbours = np.linalg.norm(points[:, None] - points, axis=2).argsort(1)[:, :_NEIGHBOURS]
        for index, other in enumerate(pyramids):
            motion[index], found[index] = _follow(own, other, points, neighbours)
        motion[reference] = 0
        found[reference] = True
    return Tracks(points.astype(float), motion, found, views[reference].shape, reference)


def joined(parts: Sequence[Tracks]) -> Tracks:
    """The tracks of several frames of the same views, as one."""
    return parts[0]._replace(
        points=np.concatenate([part.points for part in parts]),
        motion=np.concatenate([part.motion for part in parts], axis=1),
        found=np.concatenate([part.found for part in parts], axis=1),
    )


def _pyramid(view: NDArray, mask: NDArray | None) -> list[NDArray]:
    """The view's detail at even contrast, at its own size and at each half of that."""
    levels = []
    while True:
        view = ndimage.gaussian_filter(view, 0.9, truncate=2.5)
        detail = view - ndimage.uniform_filter(view, 9)
        if mask is not None:
            detail *= ndimage.minimum_filter(mask, 9)
        size = np.abs(detail)
        # The mean over the view keeps the noise of its empty parts from being raised.
        levels.append(detail / (ndimage.uniform_filter(size, 11) + 0.5 * size.mean() + 1e-30))
        if min(view.shape) < 2 * _COARSEST:
            return levels
        view = binned(view, 2)
        mask = None if mask is None else binned(mask, 2) == 1


def _corners(view: NDArray, mask: NDArray | None, count: int) -> NDArray:
    """(N, 2): places all over the view at which it changes in every direction, the clearest first."""
    down, across = np.gradient(ndimage.gaussian_filter(view, 1.2))
    yy, yx, xx = (ndimage.uniform_filter(a * b, 7) for a, b in ((down, down), (down, across), (across, across)))
    strength = (yy + xx) / 2 - np.hypot((yy - xx) / 2, yx)  # the smaller eigenvalue
    inside = np.ones(view.shape, bool) if mask is None else mask
    strength *= ndimage.minimum_filter(inside, 2 * _PATCH + 3, mode="constant")
    apart = max(round(np.sqrt(view.size / count) / 2), 3)
    points = np.argwhere((strength == ndimage.maximum_filter(strength, apart)) & (strength > 1e-4 * (yy + xx).max()))
    if not len(points):
        return points
    strengths = strength[tuple(points.T)]
    order = np.argsort(-strengths)[:count]
    return points[order[strengths[order] > _FAINT_CORNER * np.percentile(strengths[order], 80)]]


def _follow(own: list[NDArray], other: list[NDArray], points: NDArray, neighbours: NDArray) -> tuple[NDArray, NDArray]:
    """The (N, 2) motion of the points from one pyramid to another, and which of them were found."""
    guess = np.tile(_whole_shift(own[-1], other[-1]), (len(points), 1))
    for level in reversed(range(len(own))):
        search = _FIRST_SEARCH if level == len(own) - 1 else _SEARCH
        motion, found = _match(own[level], other[level], points >> level, np.rint(guess).astype(int), search)
        trusted = np.where(found[:, None], motion, guess)
        guess = 2 * np.median(trusted[neighbours], axis=1)
    return motion, found


def _whole_shift(first: NDArray, second: NDArray) -> NDArray:
    """The (y, x) shift, of up to a third of their size, at which two pictures agree best."""
    reach = np.array(first.shape) // 3
    shape = [fft.next_fast_len(int(length), real=True) for length in first.shape + reach]
    agreement = fft.irfft2(fft.rfft2(second, shape) * fft.rfft2(first, shape).conj(), shape)
    agreement = np.roll(agreement, reach, (0, 1))[: 2 * reach[0] + 1, : 2 * reach[1] + 1]
    return np.array(np.unravel_index(agreement.argmax(), agreement.shape)) - reach


def _match(first: NDArray, second: NDArray, points: NDArray, guess: NDArray, search: int) -> tuple[NDArray, NDArray]:
    """Look for the patches around whole-numbered points, within `search` pixels of their guessed motion."""
    patches = _squares(first, points, _PATCH)
    patches -= patches.mean((1, 2), keepdims=True)
    areas = _squares(second, points + guess, _PATCH + search)
    width = 2 * search + 1
    shape = [fft.next_fast_len(areas.shape[1], real=True)] * 2
    products = fft.irfft2(fft.rfft2(areas, shape) * fft.rfft2(patches, shape).conj(), shape)[:, :width, :width]
    # Row i of `band` sums the pixels that a patch covers at shift i.
    offsets = np.arange(areas.shape[1]) - np.arange(width)[:, None]
    band = ((offsets >= 0) & (offsets <= 2 * _PATCH)).astype(np.float32)
    energies = band @ np.square(areas) @ band.T - np.square(band @ areas @ band.T) / patches[0].size
    own_energies = np.square(patches).sum((1, 2), keepdims=True)
    likeness = products / np.sqrt(np.maximum(energies * own_energies, 1e-6))

    # Of equal matches, as on a checkerboard, the nearest wins.
    steps = np.arange(width) - search
    nearest = likeness - 0.01 * np.hypot(steps[:, None], steps)
    best = np.column_stack(np.unravel_index(nearest.reshape(len(points), -1).argmax(1), (width, width)))
    inner = best.clip(1, width - 2)
    around = sliding_window_view(likeness, (3, 3), axis=(1, 2))[np.arange(len(points)), *(inner - 1).T]
    motion = guess + inner - search + _top(around)
    on_view = ((points + motion >= 0) & (points + motion <= np.array(second.shape) - 1)).all(1)
    return motion, (around[:, 1, 1] > _MATCH) & (best == inner).all(1) & on_view


def _squares(picture: NDArray, centres: NDArray, reach: int) -> NDArray:
    """(N, 2 reach + 1, 2 reach + 1): the pixels around each centre, with zeros beyond the picture."""
    margin = 2 * reach + 1
    squares = sliding_window_view(np.pad(picture, margin), (margin, margin))
    y, x = (centres + margin - reach).clip(0, np.array(squares.shape[:2]) - 1).T
    return squares[y, x]


def _top(values: NDArray) -> NDArray:
    """(N, 2): how far from the middle of (N, 3, 3) values the top of their paraboloid lies."""
    y = (values[:, 2, 1] - values[:, 0, 1]) / 2
    x = (values[:, 1, 2] - values[:, 1, 0]) / 2
    yy = 2 * values[:, 1, 1] - values[:, 2, 1] - values[:, 0, 1]
    xx = 2 * values[:, 1, 1] - values[:, 1, 2] - values[:, 1, 0]
    yx = (values[:, 0, 2] + values[:, 2, 0] - values[:, 0, 0] - values[:, 2, 2]) / 4
    determinant = np.maximum(yy * xx - yx**2, 1e-6)
    return (np.column_stack([xx * y - yx * x, yy * x - yx * y]) / determinant[:, None]).clip(-1, 1)
