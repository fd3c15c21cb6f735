"""Explaining tracks by one geometry.

Once each view is warped onto a common plane, a point at disparity d moves by -d × the view's position: a matrix of
rank one (Vaish et al. 2004). Warps, positions and disparities are fitted in turn, and false matches lose their weight.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .tracking import Tracks
from .warps import terms

_ROUNDS = 20
_FINEST_SCALE = 0.15
"""Errors below this many pixels all have full weight."""
_USUAL_WARP = np.array([1, 0.1, 0.1, 0.01, 0.01, 0.01])
"""How large each term of a warp may be expected to be, in halves of a view. It decides where there are no corners."""
_KEYSTONES = np.array([[1, 0, 0, 1, 0, 0], [0, 0, 1, 0, 0, 1]]) / np.sqrt(2)
"""The two patterns of a warp's (3, 2) quadratic coefficients that tilting a camera makes."""


class Fit(NamedTuple):
    """A geometry for K views and N points, relative to the reference view."""

    warps: NDArray
    """(K, 6, 2)"""
    positions: NDArray
    """(K, 2) as (v, u), in no particular unit."""
    disparities: NDArray
    """(N,)"""
    errors: NDArray
    """(K, N): the motion that it does not explain, in pixels. NaN for the reference, and where a point is lost."""

    @property
    def residual(self) -> float:
        """The median error."""
        errors = self.errors[np.isfinite(self.errors)]
        return float(np.median(errors)) if errors.size else np.inf

    @property
    def view_residuals(self) -> NDArray:
        """(K,): each view's median error; 0 where there is none."""
        return np.ma.median(np.ma.masked_invalid(self.errors), axis=1).filled(0)

    @property
    def parallax(self) -> float:
        """How far a usual point moves between views that lie a usual distance apart, in pixels."""
        return float(np.percentile(np.abs(self.disparities), 75) * _spread(self.positions))


def fit_geometry(tracks: Tracks, *, warp: bool, positions: NDArray | None = None) -> Fit:
    """Fit the disparities, the warps if `warp` is set, and the positions unless they are given.

    Positions of zero fit a flat specimen.
    """
    motion = tracks.motion
    weights = tracks.found.astype(float)
    warps = np.zeros((len(motion), 6, 2))
    basis = np.broadcast_to(terms(tracks.points, tracks.shape), (*weights.shape, 6))
    ridge = (0.5 / (_USUAL_WARP * max(tracks.shape) / 2)) ** 2
    if warp:
        warps = _regress(basis, motion, weights, ridge)
    free = positions is None
    if positions is None:
        positions = _main_pattern(motion - basis @ warps, tracks.found)
    positions = positions - positions[tracks.reference]

    for _ in range(_ROUNDS):
        disparities, offsets = _place_points(motion - basis @ warps, positions, weights)
        if warp:
            warps, disparities = _least_warped(warps, positions, disparities, basis[tracks.reference])
        parallax = -disparities[:, None] * positions[:, None]
        errors = np.linalg.norm(motion - basis @ warps - parallax - offsets, axis=2)
        scale = max(2 * np.median(errors[tracks.found]), _FINEST_SCALE)
        weights = tracks.found / (1 + np.square(errors / scale)) ** 2

        along = np.broadcast_to(-disparities[:, None], (*weights.shape, 1))
        if warp:
            basis = terms(tracks.points + parallax, tracks.shape)
        if warp and free:
            both = _regress(np.concatenate([basis, along], 2), motion - offsets, weights, np.append(ridge, 1e-9))
            warps = both[:, :6]
            positions = both[:, 6]
        elif warp:
            warps = _regress(basis, motion - offsets - parallax, weights, ridge)
        elif free:
            positions = _regress(along, motion - offsets, weights, np.array([1e-9]))[:, 0]
        warps = warps - warps[tracks.reference]
        positions = positions - positions[tracks.reference]

    rest = motion - basis @ warps
    disparities, _ = _place_points(rest, positions, weights)
    errors = np.linalg.norm(rest + disparities[:, None] * positions[:, None], axis=2)
    errors[~tracks.found] = np.nan
    errors[tracks.reference] = np.nan
    return Fit(warps, positions, disparities, errors)


def _regress(design: NDArray, values: NDArray, weights: NDArray, ridge: NDArray) -> NDArray:
    """For each view, the (K, M, 2) coefficients with which a (K, N, M) design best gives (K, N, 2) values."""
    weighted = (design * weights[..., None]).swapaxes(1, 2)
    return np.linalg.solve(weighted @ design + np.diag(ridge), weighted @ values)


def _main_pattern(motion: NDArray, found: NDArray) -> NDArray:
    """(K, 2): the direction in which points most often move in each view, as a first guess at the positions."""
    motion = motion * found[..., None]
    rows = motion.swapaxes(0, 1).reshape(motion.shape[1], -1)
    sizes = np.linalg.norm(rows, axis=1, keepdims=True)
    rows /= np.maximum(sizes, np.median(sizes) + 1e-9)  # so that a few false matches do not decide
    return np.linalg.eigh(rows.T @ rows)[1][:, -1].reshape(-1, 2)


def _place_points(motion: NDArray, positions: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Each point's disparity, and the (N, 2) error of its place in the reference view, which all its motions share."""
    shares = weights / weights.sum(0)
    mean_motion = np.einsum("kn,knc->nc", shares, motion)
    mean_position = shares.T @ positions
    centred = positions[:, None] - mean_position
    spread = np.einsum("kn,knc,knc->n", shares, centred, centred)
    disparities = -np.einsum("kn,knc,knc->n", shares, centred, motion) / (spread + 1e-6 * spread.max() + 1e-30)
    return disparities, mean_motion + disparities[:, None] * mean_position


def _least_warped(warps: NDArray, positions: NDArray, disparities: NDArray, basis: NDArray) -> tuple[NDArray, NDArray]:
    """The same motion, with the smallest warps.

    A smooth surface of disparities can be moved into the warps or out of them at will. It is left with the specimen,
    which so keeps its depth, its tilt and its curvature. Only the keystone of a tilted camera is always the camera's.
    """
    centred = positions - positions.mean(0)
    if not centred.any():
        return warps, disparities
    surface = -np.einsum("ktc,kc->t", warps, centred) / np.square(centred).sum()
    no_keystone = np.eye(6) - _KEYSTONES.T @ _KEYSTONES
    patterns = np.einsum("st,kc->kstc", np.eye(3), centred).reshape(-1, 3, 6) @ no_keystone
    curvatures = (warps - warps.mean(0))[:, 3:].reshape(-1, 6) @ no_keystone
    surface[3:] = np.linalg.lstsq(patterns.swapaxes(1, 2).reshape(-1, 3), -curvatures.ravel())[0]
    return warps + surface[:, None] * positions[:, None], disparities + basis @ surface


def _spread(positions: NDArray) -> float:
    return float(np.sqrt(np.square(positions - positions.mean(0)).sum(1).mean()))
