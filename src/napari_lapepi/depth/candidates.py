"""Guesses at the depth inside holes, and the evidence by which the completion network weighs them.

Images are (Y, X, 3) and depths (Y, X), both from about 0 to 1, with NaN in the holes.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

_DIRECTIONS = 8
CANDIDATES = 4 + 2 * _DIRECTIONS
"""Four smooth fills, then the nearest known value in each direction, as it is and continued along its slope."""
PICTURE_FEATURES = 7
"""The first features, which do not vanish where there is no hole."""
FEATURES = PICTURE_FEATURES + CANDIDATES + 3 * _DIRECTIONS

_JUMP = 0.04
"""Neighbours whose depths differ by more than this lie on different surfaces."""
_GENTLE = 0.03
"""A step up to this counts towards a surface's slope."""
_LONGEST_SLOPE = 16
"""Pixels over which a slope is continued into a hole."""


def guesses(image: NDArray, depth: NDArray) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """(CANDIDATES, Y, X) depths that all keep the known values, and (FEATURES, Y, X) evidence."""
    holes = np.isnan(depth)
    image = ndimage.gaussian_filter(image, (0.5, 0.5, 0))
    smooth = [
        smooth_fill(image, depth, edge=0.03),
        smooth_fill(image, depth, edge=0.01),
        smooth_fill(image, depth, edge=0.05, stiff=True),
        smooth_fill(image, depth, edge=np.inf, stiff=True),
    ]
    base = smooth[0]
    slopes = _slopes(depth)
    rays = np.stack([_look(image, depth, slopes, direction) for direction in range(_DIRECTIONS)], 1)
    value, slope, distance, unlikeness, barrier = rays
    value = np.where(np.isnan(value), base, value)
    candidates = np.concatenate([smooth, value, value + slope * np.minimum(distance, _LONGEST_SLOPE)]).clip(-0.1, 1.1)
    candidates = np.where(holes, candidates, depth)

    spread = ndimage.uniform_filter(np.abs(candidates - base).mean(0), 5) + 1e-3
    gradient = [np.gradient(base, axis=axis) if base.shape[axis] > 1 else 0 * base for axis in (0, 1)]
    # The factors bring each feature to about the same size. The shipped weights were trained with them.
    features = [
        3 * np.moveaxis(image - ndimage.uniform_filter(image, (15, 15, 0)), -1, 0),
        [holes, np.log(spread / 1e-3) / 3, *np.tanh(np.array(gradient) * 30)],
        np.tanh((candidates - base) / (2 * spread)) * 2,
        holes * 4 / (2 + distance),
        holes * np.exp(-unlikeness / 0.08) * 2,
        holes * np.exp(-barrier / 0.06) * 2,
    ]
    return candidates.astype(np.float32), np.concatenate(features, dtype=np.float32)


def smooth_fill(image: NDArray, depth: NDArray, edge: float, stiff: bool = False) -> NDArray:
    """A membrane or, if `stiff`, a thin plate over the holes, which tears where colours differ by more than `edge`."""
    holes = np.isnan(depth).ravel()
    if not holes.any():
        return depth
    # Each pixel is linked to the one below it and to the one on its right.
    index = np.arange(depth.size).reshape(depth.shape)
    first = np.concatenate([index[:-1].ravel(), index[:, :-1].ravel()])
    second = np.concatenate([index[1:].ravel(), index[:, 1:].ravel()])
    colours = image.reshape(-1, 3)
    values = np.nan_to_num(depth.ravel()).astype(float)
    unlikeness = np.square(colours[first] - colours[second]).mean(1) / edge**2
    strengths = 1 / (1 + unlikeness) ** 1.5 + 1e-4
    torn = ~holes[first] & ~holes[second] & (np.abs(values[first] - values[second]) > _JUMP)
    strengths = strengths * np.where(torn, 1e-3, 1)

    links = sparse.coo_array((strengths, (first, second)), (depth.size,) * 2).tocsr()
    links = links + links.T
    degrees = links.sum(1)
    energy = sparse.diags_array(degrees) - links
    if stiff:
        energy = energy @ sparse.diags_array(1 / degrees) @ energy + 0.003 * energy
    rows = energy.tocsr()[holes]
    system = splu(rows[:, holes].tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    values[holes] = system.solve(-(rows @ values))
    return values.reshape(depth.shape)


def _slopes(depth: NDArray) -> NDArray:
    """(2, Y, X): the known surface's slope down and across, without its jumps."""
    slopes = []
    for axis in (0, 1):
        steps = np.diff(depth, axis=axis, append=np.nan)
        gentle = np.abs(steps) < _GENTLE
        slopes.append(
            ndimage.gaussian_filter(np.where(gentle, steps, 0), 2) / (ndimage.gaussian_filter(gentle * 1.0, 2) + 0.01)
        )
    return np.array(slopes)


def _look(image: NDArray, depth: NDArray, slopes: NDArray, direction: int) -> NDArray:
    """(5, Y, X): the nearest known pixel one way: its depth, slope, distance, other colour and the edge in between."""
    turns, diagonal = divmod(direction, 2)
    dy, dx = [(1, diagonal), (diagonal, -1), (-1, -diagonal), (-diagonal, 1)][turns]
    # Turned so that the look always goes upwards, each row takes over what the row above has seen.
    image, along, depth = (np.rot90(array, turns) for array in (image, dy * slopes[0] + dx * slopes[1], depth))
    known = ~np.isnan(depth)
    own = np.concatenate([np.stack([depth, along, 0 * depth, 0 * depth], -1), image], -1)
    edges = np.abs(image - np.roll(image, (1, diagonal), (0, 1))).mean(2)
    # What a pixel carries: depth, slope, distance, strongest edge on the way, and three colours.
    nothing = np.array([np.nan, 0, 1e3, 1, 9, 9, 9])
    carried = np.empty_like(own)
    state = np.tile(nothing, (depth.shape[1], 1))
    for row in range(len(depth)):
        state = np.concatenate([nothing[None], state[:-1]]) if diagonal else state.copy()
        state[:, 2] += 1
        state[:, 3] = np.maximum(state[:, 3], edges[row])
        state = np.where(known[row, :, None], own[row], state)
        carried[row] = state
    value, slope, distance, barrier = np.moveaxis(carried[..., :4], -1, 0)
    unlikeness = np.abs(carried[..., 4:] - image).mean(2)
    return np.rot90(np.stack([value, slope, distance, unlikeness, barrier]), -turns, (1, 2))


def normalized_image(image: NDArray) -> NDArray[np.float32]:
    """(Y, X, 3) from about 0 to 1, whatever its type, gain and hot pixels."""
    image = np.nan_to_num(np.atleast_3d(image).astype(np.float32)[..., :3])
    low, high = np.percentile(image, [0.5, 99.5])
    scaled = ((image - low) / (high - low or 1)).clip(-0.2, 1.2)
    return np.broadcast_to(scaled, (*image.shape[:2], 3)).astype(np.float32)
