"""The resampling of `filters`, along the last two axes of arrays."""

from collections.abc import Sequence

import numpy as np

from ..filters import LANCZOS
from .kernels import Floats, Floats2, Floats3, Floats4, empty, helper, kernel
from .lanes import LANES, Lanes, unweave, weave
from .memory import load, store


def shrink(images: Floats, rows: bool = True, columns: bool = True) -> Floats:
    height, width = images.shape[-2:]
    result = empty(*images.shape[:-2], -(-height // (1 + rows)), -(-width // (1 + columns)))
    _shrink(_flat(images), rows, columns, empty(1, width), _flat(result))
    return result


def enlarge(images: Floats, shape: Sequence[int]) -> Floats:
    result = empty(*images.shape[:-2], *shape)
    _enlarge(_flat(images), empty(1, images.shape[-1]), _flat(result))
    return result


def enlarge_state(state: Floats, shape: Sequence[int]) -> Floats:
    """`enlarge` for (N, Y, X, channel)."""
    count, height, width, channels = state.shape
    if height != shape[0]:
        rows = enlarge(state.reshape(count, height, -1), (shape[0], width * channels))
        state = rows.reshape(count, -1, width, channels)
    return state if width == shape[1] else enlarge(state, (shape[1], channels))


def smooth(images: Floats) -> Floats:
    return enlarge(shrink(images), images.shape[-2:])


def surround(images: Floats) -> Floats:
    return enlarge(smooth(shrink(images)), images.shape[-2:])


def halve(images: Floats) -> Floats:
    result = empty(*images.shape[:-2], *(-(-length // 2) for length in images.shape[-2:]))
    _halve(_flat(images), _flat(result))
    return result


def halve_state(state: Floats) -> Floats:
    """`halve` for (N, Y, X, channel)."""
    count, height, width, channels = state.shape
    result = empty(count, -(-height // 2), -(-width // 2), channels)
    _halve_state(state, result)
    return result


def oversample(views: Floats) -> Floats:
    result = empty(*views.shape[:-1], len(LANCZOS) * views.shape[-1])
    _oversample(_flat(views), np.asarray(LANCZOS), _flat(result))
    return result


def _flat(images: Floats) -> Floats:
    return images.reshape(-1, *images.shape[-2:])


@helper
def _binomial(first: Lanes, second: Lanes, third: Lanes, fourth: Lanes) -> Lanes:
    return (first + fourth) * 0.125 + (second + third) * 0.375


@kernel
def _shrink(images: Floats3, rows: bool, columns: bool, line: Floats2, result: Floats3) -> None:
    count, height, width = images.shape
    for n in range(count):
        for y in range(result.shape[1]):
            a, b, c, d = max(2 * y - 1, 0), 2 * y, min(2 * y + 1, height - 1), min(2 * y + 2, height - 1)
            for x in range(0, width, LANES):
                if rows:
                    above, below = load(images, (n, a, x)), load(images, (n, d, x))
                    value = _binomial(above, load(images, (n, b, x)), load(images, (n, c, x)), below)
                else:
                    value = load(images, (n, y, x))
                store(line if columns else result[n, y : y + 1], (0, x), value)
            for x in range(0, width if columns else 0, 2 * LANES):
                first, second = unweave(load(line, (0, x - 1)), load(line, (0, x - 1 + LANES)))
                third, fourth = unweave(load(line, (0, x + 1)), load(line, (0, x + 1 + LANES)))
                store(result, (n, y, x // 2), _binomial(first, second, third, fourth))


@kernel
def _enlarge(images: Floats3, line: Floats2, result: Floats3) -> None:
    count, height, width = images.shape
    rows, columns = result.shape[1] > height, result.shape[2] > width
    for n in range(count):
        for y in range(result.shape[1]):
            near, far = (y // 2, min(max(y // 2 + 2 * (y % 2) - 1, 0), height - 1)) if rows else (y, y)
            for x in range(0, width, LANES):
                value = 0.75 * load(images, (n, near, x)) + 0.25 * load(images, (n, far, x))
                store(line if columns else result[n, y : y + 1], (0, x), value)
            for x in range(0, width if columns else 0, LANES):
                own = 0.75 * load(line, (0, x))
                left, right = weave(own + 0.25 * load(line, (0, x - 1)), own + 0.25 * load(line, (0, x + 1)))
                store(result, (n, y, 2 * x), left)
                store(result, (n, y, 2 * x + LANES), right)


@kernel
def _halve(images: Floats3, result: Floats3) -> None:
    for n, y in np.ndindex(result.shape[:2]):
        below = min(2 * y + 1, images.shape[1] - 1)
        for x in range(0, images.shape[2], 2 * LANES):
            left = load(images, (n, 2 * y, x)) + load(images, (n, below, x))
            even, odd = unweave(left, load(images, (n, 2 * y, x + LANES)) + load(images, (n, below, x + LANES)))
            store(result, (n, y, x // 2), 0.25 * (even + odd))


@kernel
def _halve_state(state: Floats4, result: Floats4) -> None:
    for n, y, x in np.ndindex(result.shape[:3]):
        below, right = min(2 * y + 1, state.shape[1] - 1), min(2 * x + 1, state.shape[2] - 1)
        for channel in range(0, state.shape[3], LANES):
            upper = load(state, (n, 2 * y, 2 * x, channel)) + load(state, (n, 2 * y, right, channel))
            lower = load(state, (n, below, 2 * x, channel)) + load(state, (n, below, right, channel))
            store(result, (n, y, x, channel), 0.25 * (upper + lower))


@kernel
def _oversample(views: Floats3, taps: Floats2, result: Floats3) -> None:
    for n in range(len(views)):
        for y in range(views.shape[1]):
            for x in range(0, views.shape[2], LANES):
                first = second = third = fourth = 0.0
                for tap in range(taps.shape[1]):
                    value = load(views, (n, y, x + tap - taps.shape[1] // 2))
                    first, second = first + taps[0, tap] * value, second + taps[1, tap] * value
                    third, fourth = third + taps[2, tap] * value, fourth + taps[3, tap] * value
                even, odd = weave(first, third), weave(second, fourth)
                for part, value in enumerate(weave(even[0], odd[0]) + weave(even[1], odd[1])):
                    store(result, (n, y, 4 * x + part * LANES), value)
