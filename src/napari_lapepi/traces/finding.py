"""Finding the balls in a summary: propose some, fit them to the data, drop those it does not bear out, and repeat."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from ..compute.progress import Progress
from ..core.errors import LapepiError
from .demixing import Demixer
from .fitting import Fit, Problem
from .given import MOST_CELLS
from .search import Search

_ROUNDS = 8
_STEPS = 3
"""Of the fit, in each round, and of the refinement at the end."""
_SETTLED = 0.01
"""The search ends when a round adds no more than this share of the balls."""
_SILENT_SHARE = 0.25
"""A silent cell is modelled from this share of the active cells' usual brightness."""


def active_balls(problem: Problem, known: NDArray, device: torch.device, progress: Progress) -> NDArray:
    """The known balls, fitted to the data, followed by all others whose light changes."""
    fit = Fit.of(problem, known)
    for _ in range(_STEPS):
        fit = fit.stepped(0)
    return _grown(fit, 0, device, progress).balls


def with_silent_balls(problem: Problem, balls: NDArray, device: torch.device, progress: Progress) -> NDArray:
    """These balls, followed by those that show in the mean frame alone. Their light would pass for the others' F0."""
    if not len(balls):
        return balls
    summary = problem.summary
    fit = Fit.of(problem, balls)
    usual = max(float(np.median(fit.demixer.brightness(summary.mean)[:, 0] / fit.noise)), 1)
    frames = summary.span * summary.changes.shape[1]
    # The mean is searched like a single transient, dimmed until only the cells that matter reach the threshold.
    gain = min(problem.threshold / (_SILENT_SHARE * usual), math.sqrt(frames))
    at_rest = replace(summary, changes=summary.mean * np.float32(gain), mean=np.zeros_like(summary.mean))
    return _grown(replace(fit, problem=replace(problem, summary=at_rest)), len(balls), device, progress).balls


def refined_demixer(problem: Problem, balls: NDArray) -> Demixer:
    """For these balls, with footprints that are refined pixel by pixel where the data says that they differ."""
    fit = Fit.of(problem, balls)
    models = fit.footprints
    for _ in range(_STEPS):
        fit = fit.reshaped(models)
    return fit.demixer


def _grown(fit: Fit, fixed: int, device: torch.device, progress: Progress) -> Fit:
    """With the further balls that its residual calls for. Its own all stay, and the first `fixed` do not move."""
    known = len(fit.balls)
    for round_ in range(_ROUNDS):
        before = len(fit.balls)
        candidates = _candidates(fit, device)
        if not len(candidates):
            break
        fit = fit.joined_by(candidates).pruned(known)
        for step in range(_STEPS):
            progress(round_ * _STEPS + step, _ROUNDS * _STEPS)
            fit = fit.stepped(fixed).pruned(known)
        if len(fit.balls) - before <= _SETTLED * before:
            break
    return fit


def _candidates(fit: Fit, device: torch.device) -> NDArray:
    problem = fit.problem
    summary = problem.summary
    noise = fit.demixer.residual(summary.noise, fit.demixer.brightness(summary.noise))
    search = Search(problem.imaging, summary.weights, fit.usual_size, device)
    room = MOST_CELLS - len(fit.balls)
    candidates = search.candidates(fit.residual, noise, problem.threshold)
    if len(candidates) and room <= 0:
        raise LapepiError(f"There are over {MOST_CELLS:,} cells: crop the views, or raise the threshold.")
    return candidates[:room]
