"""A camera's warp: where each pixel of the rectified view lies in the raw one.

A warp is (6, 2) coefficients. They give the (y, x) displacement, in pixels, for the terms 1, y, x, y², yx and x² of a
pixel's place, counted from the view's middle in halves of its longer side.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


def terms(points: NDArray, shape: tuple[int, ...]) -> NDArray:
    """The (..., 6) terms of (..., 2) points in a view of this (Y, X) shape."""
    y, x = np.moveaxis(_from_middle(points, shape), -1, 0)
    return np.stack([np.ones_like(y), y, x, y * y, y * x, x * x], -1)


def _from_middle(points: NDArray, shape: tuple[int, ...]) -> NDArray:
    return (points - (np.array(shape[:2]) - 1) / 2) / (max(shape[:2]) / 2)


def raw_places(warp: NDArray, shape: tuple[int, ...]) -> NDArray:
    """(2, Y, X): the raw (y, x) of every rectified pixel."""
    rows = np.arange(shape[0], dtype=np.float32)[:, None]
    columns = np.arange(shape[1], dtype=np.float32)
    y = (rows - (shape[0] - 1) / 2) / (max(shape[:2]) / 2)
    x = (columns - (shape[1] - 1) / 2) / (max(shape[:2]) / 2)
    down, across = (c[0] + y * (c[1] + y * c[3]) + x * (c[2] + x * c[5]) + y * (x * c[4]) for c in warp.T.tolist())
    return np.array([rows + down, columns + across])


def warped(view: NDArray, warp: NDArray, order: int = 3) -> NDArray[np.float32]:
    """A (Y, X) view, grey or colour, rectified. Its edge is continued over what the camera did not see."""
    places = raw_places(warp, view.shape)
    colours = np.moveaxis(np.atleast_3d(view).astype(np.float32), 2, 0)
    planes = [ndimage.map_coordinates(colour, places, order=order, mode="nearest") for colour in colours]
    return np.stack(planes, 2).reshape(view.shape)


def warped_mask(mask: NDArray, warp: NDArray) -> NDArray[np.bool_]:
    """Which rectified pixels come from within a (Y, X) mask of the raw view."""
    return ndimage.map_coordinates(mask, raw_places(warp, mask.shape), order=0, mode="grid-constant")
