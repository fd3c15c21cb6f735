"""Measuring how far, and which way, things move between neighbouring views."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

_REACH = 96
_BLOCK = 12
_MOST_ROWS = 16 * _BLOCK
_MOST_PAIRS = 3


@dataclass(frozen=True)
class Parallax:
    """The range of disparities, in pixels a view step, along each angular axis; None where nothing could be matched.

    At +d a point moves d pixels to the left with each step of U, and d pixels up with each step of V.
    """

    along_v: tuple[float, float] | None
    along_u: tuple[float, float] | None
    crossed: bool = False
    """Whether U moves points up and V moves them left instead, as when views are stored column by column."""

    @property
    def largest(self) -> float:
        return max((abs(d) for span in (self.along_v, self.along_u) if span for d in span), default=0.0)


def measure_parallax(views: NDArray, lit: NDArray[np.bool_]) -> Parallax:
    """Match blocks between a few central pairs of (V, U, Y, X) views, with or without a colour axis."""
    pairs = [central_pairs(views, lit, down) for down in (True, False)]
    found = [[match_blocks(a, b) for a, b in axis] for axis in pairs]
    across = [match_blocks(a.T, b.T)[1] for axis in pairs for a, b in axis[:1]]
    crossed = sum(across) > 0.04 + 1.4 * sum(gain for axis in found for _, gain in axis[:1])
    if crossed:
        found = [[match_blocks(a.T, b.T) for a, b in axis] for axis in pairs]

    def span(matches: list[tuple[NDArray, float]]) -> tuple[float, float] | None:
        disparities = np.concatenate([[], *(blocks[np.isfinite(blocks)] for blocks, _ in matches)])
        return (
            (float(np.percentile(disparities, 1.5)), float(np.percentile(disparities, 98.5)))
            if len(disparities)
            else None
        )

    return Parallax(span(found[0]), span(found[1]), crossed)


def colour_guide(view: NDArray) -> NDArray[np.float32]:
    """Weights that mix a view's colours to grey: equal ones, unless they would cancel its edges."""
    if view.ndim == 2:
        return np.ones(1, np.float32)
    edges = np.diff(view[:: 1 + len(view) // 128].astype(np.float32), axis=1, prepend=view[:: 1 + len(view) // 128, :1])
    strengths = np.sqrt(np.abs(edges)).mean((0, 1))  # the root keeps a hot pixel from deciding
    if np.sqrt(np.abs(edges.mean(2))).mean() < 0.5 * strengths.max():
        return np.eye(len(strengths), dtype=np.float32)[strengths.argmax()]
    return np.full(len(strengths), 1 / len(strengths), np.float32)


def central_pairs(views: NDArray, lit: NDArray[np.bool_], down: bool) -> list[tuple[NDArray, NDArray]]:
    """Grey pairs of lit neighbours along U or, turned so that they also move sideways, along V."""
    step = np.array([down, not down], int)
    starts = np.argwhere(lit[:-1] & lit[1:] if down else lit[:, :-1] & lit[:, 1:])
    if not len(starts):
        return []
    starts = starts[np.argsort(np.abs(starts + step / 2 - np.argwhere(lit).mean(0)).sum(1), kind="stable")]
    guide = colour_guide(np.asarray(views[tuple(starts[0])]))

    def grey(v: int, u: int) -> NDArray:
        view = np.asarray(views[v, u], np.float32)
        view = view @ guide if view.ndim == 3 else view
        return view.T if down else view

    return [(grey(*start), grey(*(start + step))) for start in starts[:_MOST_PAIRS]]


def match_blocks(first: NDArray, second: NDArray) -> tuple[NDArray[np.float64], float]:
    """Match two (Y, X) views sideways.

    Returns each block's disparity, NaN where the match is weak or stands alone, and by how much
    the sideways search improves the mean correlation.
    """
    binning = 1 if first.shape[1] < 128 else 2
    a, b = (_detail(view, binning) for view in (first, second))
    size = min(_BLOCK, *a.shape)
    rows, columns = a.shape[0] // size, a.shape[1] // size
    reach = max(min(_REACH // binning, a.shape[1] // 3), 1)
    padded = np.pad(b[: rows * size], ((0, 0), (reach, reach)))
    # (block row, block column, Y, X) for the first view; the same, widened by the search, for the second.
    blocks = a[: rows * size, : columns * size].reshape(rows, size, columns, size).swapaxes(1, 2)
    areas = sliding_window_view(padded.reshape(rows, size, -1), size + 2 * reach, axis=2)
    areas = areas[:, :, ::size][:, :, :columns].swapaxes(1, 2)
    products = blocks.swapaxes(2, 3) @ areas
    match = sum(products[:, :, x, x : x + 2 * reach + 1] for x in range(size))
    energy = sliding_window_view(np.square(areas).sum(2), size, axis=2).sum(-1)
    match = match / np.sqrt((energy + 1) * (np.square(blocks).sum((2, 3))[..., None] + 1))

    trials = reach - np.arange(2 * reach + 1)
    best = (match - 0.06 * np.log1p(np.abs(trials))).argmax(2).clip(1, 2 * reach - 1)  # repeats take the nearest
    left, peak, right = (np.take_along_axis(match, best[..., None] + k, 2)[..., 0] for k in (-1, 0, 1))
    disparity = trials[best] - np.clip((right - left) / (2 * np.maximum(2 * peak - left - right, 1e-6)), -1, 1)
    contrast = np.square(blocks).sum((2, 3))
    gain = float(np.average(peak - match[..., reach], weights=contrast + 1e-6))
    disparity[peak < np.clip(np.median(peak), 0.35, 0.7)] = np.nan
    around = np.pad(disparity, 1, constant_values=np.nan)
    neighbours = np.stack([around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]])
    agreeing = (np.abs(neighbours - disparity) < 1.5).sum(0)
    return np.where((agreeing >= 1 + (np.abs(disparity) > 4)) | (disparity.size < 3), disparity * binning, np.nan), gain


def _detail(view: NDArray, binning: int) -> NDArray[np.float32]:
    """Detail at even contrast, so that neither a hot pixel nor the gain matters. Tall views give a sample."""
    band = _BLOCK * binning * 2
    if (bands := len(view) // band) > _MOST_ROWS // (2 * _BLOCK):
        chosen = np.linspace(0, bands - 1, _MOST_ROWS // (2 * _BLOCK)).astype(int)
        view = view[(chosen[:, None] * band + np.arange(band)).ravel()]
    if binning > 1:
        view = ndimage.gaussian_filter1d(ndimage.gaussian_filter1d(view, 0.8, axis=0)[::2], 0.8)[:, ::2]
    edges = view - ndimage.uniform_filter(view, 5)
    return np.tanh(edges / (2 * ndimage.uniform_filter(np.abs(edges), 15) + 1e-4 * np.abs(view) + 1e-30))
