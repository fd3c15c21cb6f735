"""Functions of lanes. The transcendental ones are series, right to a few parts in a million."""

import math

from ..filters import OVERSAMPLING
from .kernels import Floats1, Floats5, helper
from .lanes import Lanes, floor, maximum, minimum, sqrt
from .memory import gather_pairs, load


@helper
def clamp(value: Lanes, lowest: float, highest: float) -> Lanes:
    return minimum(maximum(value, lowest), highest)


@helper
def lerp(start: Lanes, end: Lanes, share: Lanes) -> Lanes:
    return start + (end - start) * share


@helper
def softsign(value: Lanes) -> Lanes:
    return value / (1 + abs(value))


@helper
def inside(x: Lanes, width: int) -> Lanes:
    return clamp((width + 1) / 2 - abs(x - (width - 1) / 2), 0.0, 1.0)


@helper
def grey(images: Floats5, guide: Floats1, n: int, kind: int, y: int, x: int) -> Lanes:
    """From (N, colour, kind, Y, X)."""
    result = 0.0
    for colour in range(len(guide)):
        result += guide[colour] * load(images, (n, colour, kind, y, x))
    return result


@helper
def sample(views: Floats5, n: int, view: int, colour: int, y: Lanes, x: Lanes) -> Lanes:
    """Interpolate linearly, repeating the edges. The views are at least two pixels wide."""
    height, width = views.shape[3:]
    y, x = clamp(y, 0, height - 1), clamp(x, 0, width - 1)
    top, left = floor(y), minimum(floor(x), width - 2)
    above = gather_pairs(views, (n, view, colour, top, left))
    below = gather_pairs(views, (n, view, colour, top + 1, left))
    return lerp(lerp(above[0], above[1], x - left), lerp(below[0], below[1], x - left), y - top)


@helper
def sample_finely(fine: Floats5, n: int, view: int, colour: int, y: Lanes, x: Lanes) -> Lanes:
    """`sample` views that have been oversampled, at the coordinates of their own pixels."""
    return sample(fine, n, view, colour, y, OVERSAMPLING * x + (OVERSAMPLING - 1) / 2)


@helper
def exp(value: Lanes) -> Lanes:
    """Of values up to 0. Below -24 they count as that."""
    part, result = maximum(value, -24.0) / 16, 1.0
    for term in range(10, 0, -1):
        result = 1 + result * part * (1 / term)
    for _ in range(4):
        result *= result
    return result


@helper
def log(value: Lanes) -> Lanes:
    """Held between -3 and 4."""
    root = sqrt(sqrt(clamp(value, math.exp(-3), math.exp(4))))
    ratio, result = (root - 1) / (root + 1), 0.0
    for power in range(15, 0, -2):
        result = 1 / power + result * ratio * ratio
    return 8 * ratio * result


@helper
def cos_of_turns(turns: Lanes) -> Lanes:
    angle, result = (abs(turns - floor(turns) - 0.5) - 0.25) * (2 * math.pi), 1.0
    for power in range(11, 1, -2):
        result = 1 - result * (angle * angle) * (1 / (power * (power - 1)))
    return angle * result
