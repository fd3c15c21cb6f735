"""Small operations on single pictures, which the Fourier and the camera calibrations share."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


def as_grey(picture: NDArray) -> NDArray[np.float32]:
    """A (Y, X) picture, or the mean colour of a (Y, X, S) one."""
    if picture.ndim == 2:
        return np.asarray(picture, np.float32)
    return picture[..., :3] @ np.full(3, 1 / 3, np.float32)


def binned(pictures: NDArray, factor: int) -> NDArray[np.float32]:
    """The means of `factor` × `factor` pixels along the last two axes. What is left over is cut off."""
    height = pictures.shape[-2] // factor * factor
    width = pictures.shape[-1] // factor * factor
    rows = np.stack([pictures[..., start:height:factor, :] for start in range(factor)]).mean(0, dtype=np.float32)
    return np.stack([rows[..., start:width:factor] for start in range(factor)]).mean(0)


def unbinned(points: NDArray, factor: int) -> NDArray:
    """Where points of a binned picture lie in the whole one."""
    return (points + 0.5) * factor - 0.5


def peaks(values: NDArray, least: float, apart: float) -> tuple[NDArray, NDArray]:
    """The (N, 2) places, to a part of a pixel, and the heights of the maxima above `least`, the highest first.

    A maximum is left out if a higher one lies nearer than `apart`.
    """
    is_peak = (values == ndimage.maximum_filter(values, 3)) & (values > least)
    places = np.argwhere(is_peak)[np.argsort(-values[is_peak], kind="stable")]
    kept = []
    while len(places):
        kept.append(places[0])
        places = places[np.linalg.norm(places - places[0], axis=1) >= apart]
    y, x = np.array(kept, int).reshape(-1, 2).T + 1
    padded = np.pad(values, 1, mode="edge")
    down = vertex(padded[y - 1, x], padded[y, x], padded[y + 1, x])
    across = vertex(padded[y, x - 1], padded[y, x], padded[y, x + 1])
    return np.column_stack([y - 1 + down, x - 1 + across]), padded[y, x]


def vertex(before: NDArray, peak: NDArray, after: NDArray) -> NDArray:
    """How far from the middle one of three values the top of their parabola lies."""
    curvature = np.maximum(2 * peak - before - after, 1e-12)
    return np.clip((after - before) / (2 * curvature), -0.5, 0.5)


def window(picture: NDArray, centre: NDArray, reach: int) -> NDArray:
    """The square of 2 × `reach` + 1 pixels around a whole-numbered (y, x), with zeros beyond the picture."""
    square = np.zeros((2 * reach + 1, 2 * reach + 1, *picture.shape[2:]), picture.dtype)
    corner = np.asarray(centre, int) - reach
    start = np.clip(corner, 0, picture.shape[:2])
    stop = np.clip(corner + len(square), 0, picture.shape[:2])
    if (stop > start).all():
        square[tuple(map(slice, start - corner, stop - corner))] = picture[tuple(map(slice, start, stop))]
    return square


def radii(reach: int) -> NDArray:
    """Each pixel's distance from the middle of such a square."""
    steps = np.arange(-reach, reach + 1, dtype=np.float32)
    return np.hypot(steps[:, None], steps)
