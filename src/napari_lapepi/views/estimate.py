"""How long a reconstruction will take on this computer, from timing a small part of it."""

import math
import time

import numpy as np
import torch

from .engine import compute
from .plan import Plan

_SIDE = {"cpu": 96, "mps": 256, "cuda": 512}
"""The pixels across the part that is timed."""
_MOST_ACROSS = 3
"""The most views across it, and its largest scale."""


def estimate_seconds(plan: Plan, device: torch.device) -> float:
    """A rough figure. The time goes with the number of pixels that are synthesized."""
    side = slice(_SIDE[device.type])
    part = plan.sparse.at(T=0, C=0).crop(side, side)
    if not plan.layout.scattered:
        middle = part.select(central=min(_MOST_ACROSS, *(count for count in part.grid if count > 1)))
        part = middle if middle.lit.sum() > 1 else part
    scale = np.clip(plan.settings.scale, 2, _MOST_ACROSS).tolist()
    trial = Plan.of(part, plan.settings.updated(scale=scale, central=None, every=1, dead_views=()))

    seconds = []
    for _ in range(2):  # the first round warms the device up
        start = time.perf_counter()
        compute(trial, device)
        seconds.append(time.perf_counter() - start)
    return min(seconds) * _new_values(plan) / _new_values(trial)


def _new_values(plan: Plan) -> int:
    views = int(plan.layout.lit_at(plan.points).sum() - plan.sparse.lit.sum())
    return max(views, 1) * math.prod(plan.sparse.leading + plan.sparse.view_shape)
