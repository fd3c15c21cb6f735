"""What LapFlow learns from: some measured views, and hidden ones among them, simulated or real."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from ..simulation.instruments import Instrument
from ..simulation.noise import edge_spread, grain, noise_spread, shared_noise
from ..simulation.textures import Shape, log_uniform, normal
from ..views.lapflow.layout import BLENDED_IN_A_ROW, MATCHED, NEAR, Layout
from .patches import crop

TARGETS = 4
"""Hidden views in an example."""
_TRIES = 30
"""At thinning a recording, before one view is simply left out."""
_WIDEST_GAP = 16
_MOST_EXTRAPOLATION = 0.2
"""A real view is hidden only if the cross-fade of its neighbours lies within this many steps of it."""
_LEAST_SHARE = 0.88
"""The analysed views make up at least this much of each hidden view's cross-fade."""


class Camera(NamedTuple):
    """The noise of a kind of instrument."""

    worst: float
    """Its largest spread, at white."""
    shared: float
    """The share of such instruments in which neighbouring views have some of it in common."""
    flawless: bool = False
    """Whether its pixels are all alike, and nothing is added along edges."""


class Example(NamedTuple):
    """K measured views, filled up with place holders, and T hidden ones. Offsets are (x, y), as in the model.

    The hidden views lie among the first A measured ones, so only those need to be analysed.
    """

    views: Tensor
    """(K + T, Y, X): the measured views with their noise, then the hidden ones."""
    motion: Tensor
    """(A + T, 2, 2, Y, X): the true disparity plus skew of the analysed and the hidden views, or NaN."""
    noise: Tensor
    """(T,): the variance of what a recording of each hidden view would add, and no measured one foretells."""
    present: Tensor
    """(K,): 0 for a place holder."""
    positions: Tensor
    """(K + T, 2), in steps."""
    matched: Tensor
    """(A, MATCHED): the views with which each is compared. It names itself in place of those that it lacks."""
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
    """Those that are analysed come first."""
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
    camera: Camera,
    pictures: Sequence[Tensor],
    slots: int,
) -> Example:
    """Render the views of a layout and places among them."""
    plan = _plan(rng, *layout, slots)
    positions = torch.from_numpy(plan.positions).float()
    views, truth = instrument(rng, positions, shape, disparity, pictures)
    if not camera.flawless and rng.random() < 0.1:  # pixels of unlike gain, and dust, which are the same in all views
        views = views * (1 + normal(rng, shape) * log_uniform(rng, 0.003, 0.05))
    spread = noise_spread(rng, views, camera.worst)
    if not camera.flawless and rng.random() < 0.25:
        spread = torch.hypot(spread, edge_spread(rng, views) / 2)

    # A hidden view gets only that part of its noise which it shares with the measured ones.
    likeness = shared_noise(rng, positions) if rng.random() < camera.shared else torch.eye(len(views))
    mixing = torch.linalg.cholesky(likeness)[:, :-TARGETS]
    views = views + spread * torch.tensordot(mixing, grain(rng, views[:-TARGETS].shape), 1)
    unforeseen = spread.square().mean((1, 2)) * (1 - mixing.square().sum(1))
    return _example(plan, views, truth, unforeseen[-TARGETS:], slots)


def superposed(rng: Generator, recording: Recording, shape: Shape) -> Recording:
    """A new specimen of this shape from a microscope's: light adds up, so it is a sum of copies that were moved."""
    views = recording.views
    positions = recording.positions
    if rng.random() < 0.5:
        views = views.mT
        positions = positions[:, ::-1]
    total = torch.zeros(len(views), *shape)
    for _ in range(rng.integers(1, 4)):
        rows = (torch.arange(shape[0]) + int(rng.integers(views.shape[1]))) % views.shape[1]
        columns = (torch.arange(shape[1]) + int(rng.integers(views.shape[2]))) % views.shape[2]
        total += views[:, rows[:, None], columns] * log_uniform(rng, 0.2, 1)
    return Recording(total / total.max().clamp(min=1e-3), positions)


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
    plan = _plan(rng, recording.positions[kept], recording.positions[hidden], slots)
    views = crop(rng, recording.views[np.append(np.flatnonzero(kept)[plan.views], hidden[plan.targets])], shape)
    return _example(plan, views, torch.full((len(views), 2, 2, *shape), torch.nan), torch.zeros(TARGETS), slots)


def mirrored(rng: Generator, batch: Example) -> Example:
    """Stacked examples, mirrored at random."""
    flipped = rng.random(2) < 0.5
    axes = [axis for axis, flip in zip((-1, -2), flipped, strict=True) if flip]
    signs = batch.positions.new_tensor(1 - 2 * flipped)
    facing = rng.choice([-1, 1])  # nothing tells the model whether what is nearer has more disparity, or less
    views = batch.views.flip(axes)
    motion = batch.motion.flip(axes) * (facing * signs.outer(signs))[..., None, None]
    positions = batch.positions * facing * signs
    if views.shape[-2] == views.shape[-1] and rng.random() < 0.5:  # along the diagonal too
        views = views.mT.contiguous()
        motion = motion.mT.flip(2, 3)
        positions = positions.flip(2)
    return batch._replace(views=views, motion=motion, positions=positions)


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


def _analysed(slots: int) -> int:
    """How many views lie around a new one: in a row, only two."""
    return 2 if slots == BLENDED_IN_A_ROW else NEAR


def _plan(rng: Generator, positions: NDArray, places: NDArray, slots: int) -> _Plan:
    """Choose places that the model would make from the same views, and that lie among the same few of them."""
    layout = Layout(positions)
    choice = layout.choose(places / layout.step)
    first = rng.integers(len(places))
    around = choice.near[first, : _analysed(slots)]
    covered = (choice.shares * np.isin(choice.near, around)).sum(1)
    alike = (choice.blended == choice.blended[first]).all(1) & (covered >= min(_LEAST_SHARE, covered[first]))
    targets = rng.choice(np.flatnonzero(alike), TARGETS, replace=alike.sum() < TARGETS)

    order = np.append(around, np.setdiff1d(np.arange(choice.blended.shape[1]), around))
    views = choice.blended[first, order]
    middle = (positions[views].min(0) + positions[views].max(0)) / 2
    steps = (np.concatenate([positions[views], places[targets]]) - middle) / layout.step
    near = np.argsort(order)[choice.near[targets]]
    return _Plan(views, targets, steps, near, choice.shares[targets], choice.bends[targets][:, order])


def _example(plan: _Plan, views: Tensor, motion: Tensor, noise: Tensor, slots: int) -> Example:
    """Fill the views up to `slots` with place holders, and turn (v, u) into (x, y)."""
    count = len(plan.views)
    measured = np.arange(slots).clip(max=count - 1)
    analysed = measured[: _analysed(slots)]
    hidden = count + np.arange(TARGETS)
    matched = np.repeat(analysed[:, None], MATCHED, 1)
    matched[:, : count - 1] = Layout(plan.positions[:count]).matched(analysed)
    lacking = ((0, 0), (0, NEAR - plan.near.shape[1]))
    return Example(
        views[np.append(measured, hidden)],
        motion[np.append(analysed, hidden)].flip(1, 2).half(),
        noise,
        (torch.arange(slots) < count).float(),
        torch.from_numpy(plan.positions[np.append(measured, hidden)][:, [1, 0]]).float(),
        torch.from_numpy(matched),
        torch.from_numpy(np.pad(plan.near, lacking, constant_values=slots - 1)),
        torch.from_numpy(np.pad(plan.shares, lacking)).float(),
        torch.from_numpy(np.pad(plan.bends, ((0, 0), (0, slots - count)))).float(),
    )
