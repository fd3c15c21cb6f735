"""Rebuilding hidden views with each model, and scoring them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...compute.progress import Progress, no_progress, part_of
from ...core.arrays import Array, Mask
from ...core.errors import LapepiError
from ...core.files import PathLike
from ...core.lightfield import LightField
from ..cut import cut_views
from ..plan import without_dead_views
from ..settings import ModelName, Refining, Settings
from ..synthesis import reconstruct
from .protocols import PROTOCOLS, Protocol, left_out_in_turn
from .report import Evaluation, Score

_DEFAULTS = Settings()
_SSIM_WINDOW = 7
_LEAST_ERROR = 1e-12
"""A view without any error scores 120 dB, and not infinity."""


def evaluate(
    field: LightField | Array,
    protocol: Protocol | str | None = None,
    *,
    models: Sequence[str] = ("lapepi", "lapflow"),
    peak: float | None = None,
    dead_views: Sequence[tuple[int, int]] = _DEFAULTS.dead_views,
    model: ModelName | None = None,
    weights: PathLike | None = _DEFAULTS.weights,
    levels: int | None = _DEFAULTS.levels,
    refine: Refining = _DEFAULTS.refine,
    gap: int | None = _DEFAULTS.gap,
    prefilters: Sequence[int] | None = _DEFAULTS.prefilters,
    device: str = _DEFAULTS.device,
    uncertainty: bool = _DEFAULTS.uncertainty,
    progress: Progress | None = None,
) -> Evaluation:
    """Hide some views of the first time point, rebuild them with each model and by linear blending, and score them.

    Parameters
    ----------
    field
        A light field in any layout, or a (V, U, Y, X) array with or without a last axis for colour.
    protocol
        A `Protocol`, or one of the paper's: ``"3x3-7x7"``, ``"3x3-5x5"`` or ``"25-193"``. By default the grid
        decides. Where there is no even grid of three views across, views are left out one at a time.
    models
        Those to score beside linear blending.
    peak
        The white level for PSNR and SSIM. By default 255 for 8-bit data, else the 99.9th percentile.
    dead_views
        The (row, column) of views that are neither used nor scored.
    model, weights, levels, refine, gap, prefilters, uncertainty
        As for `reconstruct`. They apply to `model` alone, and the other models keep their defaults.
    device
        As for `reconstruct`.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.

    Returns
    -------
    Evaluation
        The scores and the rebuilt views of each model.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> result = lapepi.evaluate(lapepi.sample("beads"), "3x3-5x5", models=["lapepi"])
    >>> int(result.scored.sum()), result.scores["lapepi"].gain > 0
    (16, True)
    """
    chosen = Settings(
        dead_views=dead_views,
        model=model,
        weights=weights,
        levels=levels,
        refine=refine,
        gap=gap,
        prefilters=prefilters,
        device=device,
        uncertainty=uncertainty,
    )
    if peak is not None and not peak > 0:
        raise LapepiError(f"peak={peak} is not valid: give the white level, above 0.")
    field = without_dead_views(field, chosen.dead_views).at(T=0)
    if cut := cut_views(field):  # a part of a view is no truth for the whole
        field = replace(field, lit=field.lit & ~cut.views)
    if isinstance(protocol, str):
        if protocol not in PROTOCOLS:
            raise LapepiError(f"There is no protocol {protocol!r}: choose from {', '.join(PROTOCOLS)}.")
        protocol = PROTOCOLS[protocol]
    protocol = protocol or Protocol.for_field(field)
    truth = protocol.truth(field) if protocol else field
    if not truth.measured[truth.lit].all():
        raise LapepiError(f"{field.name} has synthesized views, which are no truth to test against: check its source.")
    truth = replace(truth, data=np.asarray(truth.data))

    names = list(dict.fromkeys(["linear", *models]))
    results = {}
    for number, name in enumerate(names):
        settings = chosen.updated(dead_views=()) if name == chosen.model else Settings(model=name, device=device)
        results[name] = _rebuilt(truth, protocol, settings, part_of(progress or no_progress, number, len(names)))
    scored = truth.lit & results["linear"].lit & ~results["linear"].measured
    if not scored.any():
        raise LapepiError(f"No hidden view of {field.name} lies between lit ones: choose a smaller test.")

    figures = {name: _compare(result, truth, scored, peak) for name, result in results.items()}
    linear_psnr, _ = figures["linear"]
    scores = {name: Score(psnr, ssim, psnr - linear_psnr) for name, (psnr, ssim) in figures.items()}
    return Evaluation(truth, results, scores, protocol, scored)


def _rebuilt(truth: LightField, protocol: Protocol | None, settings: Settings, progress: Progress) -> LightField:
    """The views of `truth`, with the hidden ones synthesized."""
    if protocol and truth.geometry.places is None:
        sparse = truth.select(every=protocol.scale)
        return reconstruct(sparse, settings=settings.updated(scale=protocol.scale), progress=progress)

    # A hidden view is filled as a dead one is, and so at its own true position.
    turns = [protocol.hidden(truth)] if protocol else left_out_in_turn(truth)
    result = None
    for number, hidden in enumerate(turns):
        sparse = replace(truth, missing=truth.missing | hidden)
        filled = reconstruct(sparse, settings=settings.updated(scale=1), progress=part_of(progress, number, len(turns)))
        result = filled if result is None else _merged(result, filled, hidden)
    assert result is not None
    return result


def _merged(result: LightField, other: LightField, taken: Mask) -> LightField:
    """With the views that a (V, U) mask marks taken from another result."""
    mask = taken.reshape(taken.shape + (1,) * len(result.view_shape))
    uncertainty = result.uncertainty and other.uncertainty and _merged(result.uncertainty, other.uncertainty, taken)
    data = np.where(mask, other.data, result.data)
    return replace(result, data=data, measured=result.measured & ~taken, uncertainty=uncertainty)


def _compare(result: LightField, truth: LightField, scored: Mask, peak: float | None) -> tuple[float, float]:
    """The mean PSNR and SSIM of the scored views of all channels."""
    psnrs = []
    ssims = []
    for index in truth.indices():
        true_views = truth.data[index][scored]
        white = np.float64(peak or _white_level(true_views))
        for view, true_view in zip(result.data[index][scored] / white, true_views / white, strict=True):
            psnrs.append(-10 * np.log10(max(np.square(view - true_view).mean(), _LEAST_ERROR)))
            ssims.append(_ssim(view, true_view))
    return float(np.mean(psnrs)), float(np.mean(ssims))


def _white_level(views: NDArray) -> float:
    if views.dtype == np.uint8:
        return 255
    return float(np.percentile(views, 99.9) or np.abs(views).max() or 1)


def _ssim(view: NDArray, true_view: NDArray) -> float:
    """For (Y, X) views from 0 to 1, with or without a colour axis. NaN if they are too small for any window."""
    from skimage.metrics import structural_similarity  # slow to import

    side = min(_SSIM_WINDOW, *view.shape[:2])
    window = side if side % 2 else side - 1
    if window < 3:
        return np.nan
    colour_axis = 2 if view.ndim == 3 else None
    return float(structural_similarity(view, true_view, win_size=window, data_range=1, channel_axis=colour_axis))
