"""`Aligner`, compiled."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..alignment import CANDIDATES, MAX_SWEEP, Aligner
from ..filters import TINY
from ..neighbours import SPANS, Neighbours
from .convolution import Convolution
from .functions import clamp, exp, inside, lerp, log, sample, softsign
from .kernels import Floats, Floats2, Floats3, Floats4, Floats5, array_of, empty, helper, kernel, planes_of, state_of
from .lanes import LANES, Lanes, maximum, minimum, ramp, registers, weave
from .memory import gather, load, store
from .resampling import enlarge, enlarge_state, shrink, smooth, surround
from .winograd import Winograd

_INHERITED = CANDIDATES - 2
_MOST_TRIALS = 2 * MAX_SWEEP + 1
_OTHER_FEATURES = CANDIDATES + 10


class CompiledAligner(Aligner):
    def pack(self) -> None:
        self._embed = {span: Convolution(self.embedding(slice(*span))) for span in SPANS}
        self._body = [Winograd(layer) for layer in self.body]
        self._recall, self._head = Convolution.of(self.recall), Convolution.of(self.head)

    def inherit(self, disparity: Tensor, drift: Tensor, state: Tensor, shape: Sequence[int]) -> tuple[Tensor, ...]:
        candidates = empty(len(disparity), _INHERITED, *disparity.shape[2:])
        _candidates(array_of(disparity), candidates)
        motion = (torch.from_numpy(enlarge(part, shape)) for part in (candidates, array_of(drift)))
        return *motion, planes_of(enlarge_state(self._recall(state_of(state)), shape))

    def forward(
        self,
        views: Tensor,
        candidates: Tensor,
        drift: Tensor,
        memory: Tensor,
        *,
        around: Neighbours,
        condition: Tensor,
        radius: int,
        max_drift: float,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        greys, inherited_drift = array_of(views), array_of(drift)
        count, length, *shape = greys.shape
        offsets, present = array_of(around.offsets), array_of(around.present)

        contrast, tried = empty(count, *shape), empty(count, CANDIDATES, *shape)
        _contrast(greys, around.near, contrast)
        contrast = smooth(contrast)
        tried[:, :_INHERITED] = candidates.numpy()
        _sweep(greys, around, min(radius, MAX_SWEEP), shrink(contrast), tried[:, _INHERITED:])

        evidence = empty(count, (length - 1) * CANDIDATES + _OTHER_FEATURES, *shape)
        others, pair, moments = evidence[:, -_OTHER_FEATURES:], empty(count, 2, *shape), empty(count, 5, *shape)
        wide = greys if shape[1] > 1 else greys.repeat(2, 3)  # as `sample` needs
        _mismatches(wide[:, :, None], offsets, present, around.near, tried, inherited_drift, contrast, evidence, pair)
        _slopes(pair, contrast, others[:, CANDIDATES:], moments)
        _steps(surround(moments), contrast, surround(contrast), others[:, CANDIDATES + 5 :])

        embed = self._embed[around.span.start, around.span.stop]
        state = embed(evidence, planar=True, shift=self.condition(condition).numpy(), add=state_of(memory), relu=True)
        for layer in self._body:
            state = layer(state, residual=True)
        found, weights = empty(count, 3, *shape), empty(*tried.shape)
        _decide(self._head(state), tried, others[:, CANDIDATES + 5 :], inherited_drift, max_drift, found, weights)
        disparity, drift, candidates, first = map(torch.from_numpy, (found[:, :2], found[:, 2:], tried, weights))
        return disparity, drift, planes_of(state), candidates, first


def _sweep(views: Floats, around: Neighbours, radius: int, contrast: Floats, result: Floats) -> None:
    count, length, *shape = views.shape
    costs = empty(count, length - 1, 2 * radius + 1, *shape)
    _shifted_differences(views, array_of(around.offsets), around.near, costs)
    _best_trials(shrink(costs), array_of(around.present), around.near, contrast, result)


@kernel
def _candidates(disparity: Floats4, result: Floats4) -> None:
    count, _, height, width = disparity.shape
    for n, y in np.ndindex(count, height):
        for x in range(0, width, LANES):
            best = highest = lowest = 2 * load(disparity, (n, 0, y, x))
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for column in range(x - 2, x + 3):
                    nearby = 2 * load(disparity, (n, 0, row, column))
                    highest, lowest = maximum(highest, nearby), minimum(lowest, nearby)
            for k, value in enumerate((best, 2 * load(disparity, (n, 1, y, x)), best - 1, best + 1, highest, lowest)):
                store(result, (n, k, y, x), value)


@kernel
def _contrast(views: Floats4, near: int, result: Floats3) -> None:
    for n, y in np.ndindex(result.shape[:2]):
        for x in range(0, result.shape[2], LANES):
            first, second = load(views, (n, near, y, x)), load(views, (n, near + 1, y, x))
            edges = abs(load(views, (n, near, y, x + 1)) - first) + abs(load(views, (n, near + 1, y, x + 1)) - second)
            store(result, (n, y, x), 0.5 * edges + 0.25 * abs(first - second) + 1e-4 * abs(first) + TINY)


@kernel
def _shifted_differences(views: Floats4, offsets: Floats2, near: int, result: Floats5) -> None:
    for n, view, trial, y in np.ndindex(result.shape[:4]):
        disparity = trial - result.shape[2] // 2
        first = round(0.01 - offsets[n, near] * disparity) - round(offsets[n, view] - offsets[n, near]) * disparity
        second = first - round(offsets[n, view + 1] - offsets[n, view]) * disparity
        for x in range(0, result.shape[4], LANES):
            change = load(views, (n, view + 1, y, x + second)) - load(views, (n, view, y, x + first))
            store(result, (n, view, trial, y, x), abs(change))


@kernel
def _best_trials(pairs: Floats5, present: Floats2, near: int, contrast: Floats3, result: Floats4) -> None:
    """From costs at half the result's resolution."""
    count, length, trials, height, width = pairs.shape
    costs = registers(_MOST_TRIALS)
    for n, kind, y in np.ndindex(count, 2, height):
        for x in range(0, width, LANES):
            least = np.inf
            for trial in range(trials):
                middle = load(pairs, (n, near, trial, y, x))
                before = lerp(middle, load(pairs, (n, 0, trial, y, x)), present[n, 0])
                after = lerp(middle, load(pairs, (n, length - 1, trial, y, x)), present[n, length])
                floor = load(contrast, (n, y, x)) * (0.1 + 0.01 * abs(trial - trials // 2))
                costs[trial] = minimum(before, after) + floor + (1 - kind) * middle
                least = minimum(least, costs[trial])
            moment = mass = 0.0
            for trial in range(trials):
                weight = maximum(least / costs[trial], 0.01)
                weight *= weight * weight
                weight *= weight
                moment, mass = moment + weight * weight * (trial - trials // 2), mass + weight * weight
            left, right = weave(moment / mass, moment / mass)
            for row in range(2 * y, min(2 * y + 2, result.shape[2])):
                store(result, (n, kind, row, 2 * x), left)
                store(result, (n, kind, row, 2 * x + LANES), right)


@kernel
def _mismatches(
    views: Floats5,
    offsets: Floats2,
    present: Floats2,
    near: int,
    candidates: Floats4,
    drift: Floats4,
    contrast: Floats3,
    evidence: Floats4,
    pair: Floats4,
) -> None:
    """The features of the candidates, and the sum and the relative difference of the pair that the first aligns."""
    (count, height, width), length = contrast.shape, views.shape[1]
    others = (length - 1) * CANDIDATES
    warped, seen = registers(4), registers(4)
    for n, y in np.ndindex(count, height):
        for x in range(0, width, LANES):
            scale, best = load(contrast, (n, y, x)), load(candidates, (n, 0, y, x))
            for k in range(CANDIDATES - 1, -1, -1):
                candidate = load(candidates, (n, k, y, x))
                for view in range(length):
                    column = ramp(x) - offsets[n, view] * candidate
                    warped[view] = sample(views, n, view, 0, y - offsets[n, view] * load(drift, (n, 0, y, x)), column)
                    seen[view] = inside(column, width) * present[n, view]
                for view in range(length - 1):
                    size = abs(warped[view + 1] - warped[view])
                    mismatch = 4 * (size / (size + scale) - 0.4) * seen[view] * seen[view + 1]
                    store(evidence, (n, view * CANDIDATES + k, y, x), mismatch)
                apart = softsign(0.5 * (candidate - best if k else best))
                store(evidence, (n, others + (k - 1) % CANDIDATES, y, x), apart)
            store(pair, (n, 0, y, x), warped[near] + warped[near + 1])
            store(pair, (n, 1, y, x), (warped[near + 1] - warped[near]) / scale * seen[near] * seen[near + 1])
            store(evidence, (n, others + CANDIDATES + 7, y, x), seen[near] - 1)
            store(evidence, (n, others + CANDIDATES + 8, y, x), seen[near + 1] - 1)


@kernel
def _slopes(pair: Floats4, contrast: Floats3, features: Floats4, moments: Floats4) -> None:
    count, height, width = contrast.shape
    for n, y in np.ndindex(count, height):
        for x in range(0, width, LANES):
            scale, residual = 0.25 / load(contrast, (n, y, x)), load(pair, (n, 1, y, x))
            along = scale * (load(pair, (n, 0, y, x + 1)) - load(pair, (n, 0, y, x - 1)))
            down = scale * (load(pair, (n, 0, min(y + 1, height - 1), x)) - load(pair, (n, 0, max(y - 1, 0), x)))
            for axis, slope in enumerate((along, down)):
                store(moments, (n, axis, y, x), slope * slope + 0.03)
                store(moments, (n, 3 + axis, y, x), slope * residual)
                store(features, (n, axis, y, x), 2 * softsign(slope))
                store(features, (n, 2 + axis, y, x), 6 * softsign(slope) * softsign(residual))
            store(moments, (n, 2, y, x), along * down)
            store(features, (n, 4, y, x), 2 * softsign(residual))


@kernel
def _steps(moments: Floats4, contrast: Floats3, surround: Floats3, features: Floats4) -> None:
    for n, y in np.ndindex(contrast.shape[:2]):
        for x in range(0, contrast.shape[2], LANES):
            xx, yy, xy = load(moments, (n, 0, y, x)), load(moments, (n, 1, y, x)), load(moments, (n, 2, y, x))
            xr, yr = load(moments, (n, 3, y, x)), load(moments, (n, 4, y, x))
            determinant = maximum(xx * yy - xy * xy, 1e-4)
            store(features, (n, 0, y, x), 2 * clamp((yy * xr - xy * yr) / determinant, -1.5, 1.5))
            store(features, (n, 1, y, x), 2 * clamp((xx * yr - xy * xr) / determinant, -1.5, 1.5))
            store(features, (n, 4, y, x), log(load(contrast, (n, y, x)) / load(surround, (n, y, x))))


@helper
def choose(scores: Floats4, first: int, candidates: Floats4, n: int, y: int, x: int, weights: Lanes) -> Lanes:
    """Average the candidates by the softmax of a state's channels from `first` on, which is left in `weights`."""
    highest, mass, result = -np.inf, 0.0, 0.0
    for k in range(CANDIDATES):
        weights[k] = gather(scores, (n, y, ramp(x), first + k))
        highest = maximum(highest, weights[k])
    for k in range(CANDIDATES):
        weights[k] = exp(weights[k] - highest)
        mass += weights[k]
    for k in range(CANDIDATES):
        weights[k] *= 1 / mass
        result += weights[k] * load(candidates, (n, k, y, x))
    return result


@kernel
def _decide(
    head: Floats4, candidates: Floats4, steps: Floats4, drift: Floats4, limit: float, found: Floats4, first: Floats4
) -> None:
    """Two disparities and the drift, and the first disparity's weights. The steps come doubled."""
    weights, trusted = registers(CANDIDATES), registers(2)
    for n, y in np.ndindex(head.shape[:2]):
        for x in range(0, head.shape[2], LANES):
            for axis in range(2):
                trust = gather(head, (n, y, ramp(x), 2 * CANDIDATES + axis))
                yes, no = exp(minimum(trust, 0.0)), exp(minimum(-trust, 0.0))
                trusted[axis] = load(steps, (n, axis, y, x)) * yes / (yes + no)
            for which in range(1, -1, -1):
                disparity = choose(head, which * CANDIDATES, candidates, n, y, x, weights)
                nudge = gather(head, (n, y, ramp(x), 2 * CANDIDATES + 2 + which))
                store(found, (n, which, y, x), disparity + weights[0] * trusted[0] + nudge)
            for k in range(CANDIDATES):
                store(first, (n, k, y, x), weights[k])
            slip = trusted[1] + 0.25 * gather(head, (n, y, ramp(x), 2 * CANDIDATES + 4))
            store(found, (n, 2, y, x), clamp(load(drift, (n, 0, y, x)) + slip, -limit, limit))
