"""What LapFlow learns from: some measured views, and hidden ones among them, simulated or real."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from ..simulation.instruments import Instrument
from ..simulation.noise import edge_spread, grain, noise_spread
from ..simulation.textures import Shape, log_uniform, normal
from ..views.lapflow.layout import MATCHED, NEAR, Layout
from .patches import crop

TARGETS = 6
"""Hidden views in an example."""
_TRIES = 30
"""At thinning a recording, before one view is simply left out."""
_WIDEST_GAP = 16
_MOST_EXTRAPOLATION = 0.2
"""A real view is hidden only if the cross-fade of its neighbours lies within this many steps of it."""


class Example(NamedTuple):
    """K measured views, filled up with place holders, and T hidden ones. Offsets are (x, y), as in the model."""

    views: Tensor
    """(K + T, Y, X): the measured views with their noise, then the hidden ones."""
    disparity: Tensor
    """(K + T, Y, X): the truth, NaN where there is none."""
    noise: Tensor
    """(T,): the variance that a recording of each hidden view would have."""
    present: Tensor
    """(K,): 0 for a place holder."""
    positions: Tensor
    """(K + T, 2), in steps."""
    matched: Tensor
    """(K, MATCHED): the views with which each is compared. It names itself in place of those that it lacks."""
    near: Tensor
    """(T, NEAR)."""
    shares: Tensor
    """(T, NEAR)."""
    bends: Tensor
    """(T, K)."""


class Recording(NamedTuple):
    """Real views."""

    views: Tensor
    """(K, Y, X), at most 1."""
    positions: NDArray
    """(K, 2) as (v, u), in steps."""

    @classmethod
    def of(cls, views: NDArray, positions: NDArray) -> "Recording":
        """From views and positions in any units."""
        planes = torch.from_numpy(views.astype(np.float32))
        return cls(planes / planes.abs().max().clamp(min=1e-30), Layout(positions).positions)


class _Plan(NamedTuple):
    """Which views and places make an example."""

    views: NDArray
    targets: NDArray
    positions: NDArray
    """Of those views and then those places, as (v, u) in steps from their middle."""
    near: NDArray
    shares: NDArray
    bends: NDArray


def simulated_example(
    rng: Generator,
    instrument: Instrument,
    layout: tuple[NDArray, NDArray],
    shape: Shape,
    disparity: float,
    noise: float,
    pictures: Sequence[Tensor],
    slots: int,
) -> Example:
    """Render the views of a layout and places among them. `noise` is the worst camera's at white."""
    plan = _plan(rng, *layout)
    views, truth = instrument(rng, torch.from_numpy(plan.positions).float(), shape, disparity, pictures)
    if rng.random() < 0.1:  # lenslets or pixels of unlike gain, and dust, which stay where they are in all views
        views = views * (1 + normal(rng, shape) * log_uniform(rng, 0.003, 0.05))
    spread = noise_spread(rng, views, noise)
    if rng.random() < 0.25:
        spread = torch.hypot(spread, edge_spread(rng, views) / 2)
    views[:-TARGETS] += spread[:-TARGETS] * grain(rng, views[:-TARGETS].shape)
    return _example(rng, plan, views, truth, spread[-TARGETS:].square().mean((1, 2)), slots)


def measured_example(rng: Generator, recording: Recording, shape: Shape, widest: float, slots: int) -> Example:
    """Keep some real views, 2 to `widest` steps apart, and hide others among them."""
    for _ in range(_TRIES):
        kept = _thinned(rng, recording.positions, widest)
        hidden = _surrounded(recording.positions, kept)
        if len(hidden):
            break
    else:  # there are few views, or they lie on a ring
        hidden = rng.integers(len(kept), size=1)
        kept = np.isin(np.arange(len(kept)), hidden, invert=True)
    plan = _plan(rng, recording.positions[kept], recording.positions[hidden])
    views = crop(rng, recording.views[np.append(np.flatnonzero(kept)[plan.views], hidden[plan.targets])], shape)
    return _example(rng, plan, views, torch.full_like(views, torch.nan), torch.zeros(TARGETS), slots)


def _thinned(rng: Generator, positions: NDArray, widest: float) -> NDArray:
    """Which views to keep: a coarser grid or, now and then, any."""
    extent = np.ptp(positions, axis=0).max()
    largest = int(min(widest, extent // 2, _WIDEST_GAP))
    gap = int(rng.integers(2, max(largest, 2) + 1))
    if rng.random() < 0.25:
        axes = np.count_nonzero(np.ptp(positions, axis=0) > 0.5)
        return rng.random(len(positions)) < 1.2 / gap**axes
    return ~(np.rint(positions - rng.choice(positions)) % gap).any(1)


def _surrounded(positions: NDArray, kept: NDArray) -> NDArray:
    """The indices of the other views that lie among the kept ones."""
    if kept.sum() < 2 or kept.all():
        return np.array([], int)
    layout = Layout(positions[kept])
    places = positions[~kept] / layout.step
    choice = layout.choose(places)
    near = layout.positions[np.take_along_axis(choice.blended, choice.near, 1)]
    faded = (choice.shares[..., None] * near).sum(1)
    return np.flatnonzero(~kept)[np.linalg.norm(faded - places, axis=1) < _MOST_EXTRAPOLATION]


def _plan(rng: Generator, positions: NDArray, places: NDArray) -> _Plan:
    """Choose places that the model would make from the same views."""
    layout = Layout(positions)
    choice = layout.choose(places / layout.step)
    views = rng.choice(choice.blended)
    alike = np.flatnonzero((choice.blended == views).all(1))
    targets = rng.choice(alike, TARGETS, replace=len(alike) < TARGETS)
    middle = (positions[views].min(0) + positions[views].max(0)) / 2
    steps = (np.concatenate([positions[views], places[targets]]) - middle) / layout.step
    return _Plan(views, targets, steps, choice.near[targets], choice.shares[targets], choice.bends[targets])


def _example(rng: Generator, plan: _Plan, views: Tensor, disparity: Tensor, noise: Tensor, slots: int) -> Example:
    """Mirror the views at random, and fill them up to `slots` with place holders."""
    positions = plan.positions.copy()
    for axis in range(2):
        if rng.random() < 0.5:
            views = views.flip(axis + 1)
            disparity = disparity.flip(axis + 1)
            positions[:, axis] *= -1
    if rng.random() < 0.5:  # nothing tells the model whether what is nearer has more disparity, or less
        positions = -positions
        disparity = -disparity

    count = len(plan.views)
    order = np.concatenate([np.arange(slots).clip(max=count - 1), len(plan.views) + np.arange(TARGETS)])
    matched = np.repeat(np.arange(slots)[:, None], MATCHED, 1)
    matched[:count, : count - 1] = Layout(positions[:count]).matched(np.arange(count))
    matched[count:] = matched[count - 1]
    lacking = ((0, 0), (0, NEAR - plan.near.shape[1]))
    return Example(
        views[order],
        disparity[order].half(),
        noise,
        (torch.arange(slots) < count).float(),
        torch.from_numpy(positions[order][:, [1, 0]]).float(),
        torch.from_numpy(matched),
        torch.from_numpy(np.pad(plan.near, lacking, constant_values=slots - 1)),
        torch.from_numpy(np.pad(plan.shares, lacking)).float(),
        torch.from_numpy(np.pad(plan.bends, ((0, 0), (0, slots - count)))).float(),
    )
