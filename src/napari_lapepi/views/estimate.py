"""How long a reconstruction will take on this computer, from timing a small part of it."""

import time

import numpy as np
import torch

from .frame import Frame
from .interpolators import interpolator_for
from .plan import Plan
from .workspace import Workspace


@torch.inference_mode()
def estimate_seconds(plan: Plan, device: torch.device) -> float:
    sparse = plan.sparse.at(T=0, C=0)
    new_views = int(np.prod(plan.grid)) - int(sparse.measured.sum())
    side = 192 if device.type == "cpu" else 1024
    corner = sparse.crop(slice(side), slice(side)).select(central=min(3, *(n for n in sparse.grid if n > 1)))
    small = Plan(corner, plan.settings.updated(scale=tuple(max(scale, 2) for scale in plan.settings.scale)))
    workspace = Workspace(device)
    frame = Frame(small, (), interpolator_for(small.settings, workspace), workspace)
    vs, us = (positions.tolist() for positions in small.positions)
    rows, seconds = ([0.0] if len(us) > 1 else vs), []
    for _ in range(2):  # the first round warms the device up
        frame.forget()
        start = time.perf_counter()
        frame.rows(rows, us)()
        seconds.append(time.perf_counter() - start)
    made = len(rows) * len(us) - corner.grid[len(us) > 1]
    share = made * np.prod(corner.view_shape) / (max(new_views, 1) * np.prod(plan.sparse.leading + sparse.view_shape))
    return float(min(seconds) / share)
