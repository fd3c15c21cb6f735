"""Checking the models on a user's own specimen: drop measured views, rebuild them, and compare."""

import csv
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from ..calibration.survey import as_light_field
from ..compute.progress import Progress, no_progress, part_of
from ..core.arrays import Array
from ..core.errors import LapepiError
from ..core.files import PathLike, replacing
from ..core.lightfield import LightField
from ..core.validation import Validated
from ..io.display import contact_sheet, contrast_limits, field_limits, to_rgb8
from . import Settings, reconstruct
from .plan import without_dead_views


class Protocol(Validated):
    """Which views are kept, around the pupil's centre."""

    scale: int = Field(ge=2, le=64)
    """Every so-many-th view is kept."""
    keep: int | None = Field(None, ge=2)
    """How many are kept along each axis. By default as many as there are."""

    @classmethod
    def for_field(cls, field: LightField) -> "Protocol":
        """The paper's 3×3 → 7×7 if the lit views allow it, else the nearest thing that they do."""
        core = field.lit_core()
        if core < 3:
            raise LapepiError(f"{field.name} has too few lit views to hold any out: at least 3 across are needed.")
        if min(field.grid) == 1:
            return cls(scale=4 if core >= 9 else 2)
        return cls(scale=3 if core >= 7 else 2, keep=3 if core >= 5 else 2)

    def truth(self, field: LightField) -> LightField:
        keep = self.keep or max((field.lit_core() - 1) // self.scale + 1, 2)
        if (size := (keep - 1) * self.scale + 1) > min((n for n in field.grid if n > 1), default=1):
            raise LapepiError(
                f"This test needs {size} views across, but {field.name} has {field.grid[0]}×{field.grid[1]}: "
                "choose a smaller one."
            )
        return field.select(central=size)


PROTOCOLS = {
    "3x3-7x7": Protocol(scale=3, keep=3),
    "3x3-5x5": Protocol(scale=2, keep=3),
    "25-193": Protocol(scale=8, keep=25),
}
"""The paper's tests."""


@dataclass(frozen=True)
class Score:
    """Means over the rebuilt, lit views."""

    psnr: float
    ssim: float
    gain: float
    """PSNR above linear blending, in dB."""


@dataclass(frozen=True)
class Evaluation:
    truth: LightField
    results: dict[str, LightField]
    scores: dict[str, Score]
    protocol: Protocol
    scored: NDArray[np.bool_]
    """(V, U): the views that count."""

    def errors(self, model: str) -> LightField:
        """The absolute error of every pixel, in the camera's counts."""
        error = np.abs(np.asarray(self.results[model].data, np.float32) - self.truth.data)
        data = error.mean(-1) if self.truth.rgb else error
        return replace(
            self.results[model],
            data=data,
            axes=self.truth.axes.removesuffix("S"),
            name=f"{self.truth.name} error",
            uncertainty=None,
        )

    @property
    def hardest_view(self) -> tuple[int, int]:
        """The view that linear blending gets most wrong."""
        errors = np.asarray(self.errors("linear").data).reshape(
            -1, *self.scored.shape, np.prod(self.truth.view_shape[:2])
        )
        v, u = np.unravel_index(np.argmax(np.where(self.scored, errors.mean((0, 3)), -1)), self.scored.shape)
        return int(v), int(u)

    def verdict(self, model: str) -> str:
        """The result in plain words."""
        score, share = self.scores[model], 10 ** (-self.scores[model].gain / 20)
        opening = f"Of {self.scored.sum()} measured views that were hidden and rebuilt, {model}'s"
        figures = f"({score.gain:+.1f} dB; PSNR {score.psnr:.1f} dB, SSIM {score.ssim:.3f})"
        if score.gain > 0.3:
            return f"{opening} have {1 - share:.0%} less error than a plain blend of their neighbours {figures}."
        if score.gain > -0.3:
            return f"{opening} are as good as a plain blend {figures}: there is little parallax, or much noise."
        return f"{opening} have {share - 1:.0%} more error than a plain blend {figures}: use the linear model here."

    def picture(self) -> Image.Image:
        """The hardest view: the truth, then each model's version above its error."""
        first = (0,) * len(self.truth.leading)
        errors = {model: self.errors(model).data[first] for model in self.results}
        view = self.hardest_view
        limits, top = field_limits(self.truth), contrast_limits(errors["linear"][view])[1]
        shown = {f"measured view ({view[0]}, {view[1]})": self.truth} | self.results
        views = [(name, to_rgb8(field.data[first + view], limits)) for name, field in shown.items()]
        maps = [
            (f"{model} error, {self.scores[model].psnr:.1f} dB", to_rgb8(errors[model][view], (0, top)))
            for model in self.results
        ]
        return contact_sheet([views, [(f"errors: white is {top:.3g}", 0 * maps[0][1]), *maps]])

    def save(self, path: PathLike) -> None:
        """Write the scores as .csv or .json, or the picture of the errors as .png."""
        suffix = report_format(Path(path))
        rows = [{"model": model, **asdict(score)} for model, score in self.scores.items()]
        with replacing(path) as draft:
            if suffix == ".png":
                self.picture().save(draft)
            elif suffix == ".json":
                report = {
                    "name": self.truth.name,
                    "grid": self.truth.grid,
                    "scale": self.protocol.scale,
                    "scores": rows,
                }
                draft.write_text(json.dumps(report, indent=2) + "\n")
            else:
                with draft.open("w", newline="") as file:
                    writer = csv.DictWriter(file, list(rows[0]))
                    writer.writeheader()
                    writer.writerows(rows)


def report_format(path: Path) -> str:
    if path.suffix.lower() not in (".csv", ".json", ".png"):
        raise LapepiError(f"Cannot save a report as {path.name}: end the name in .csv, .json or .png.")
    return path.suffix.lower()


def evaluate(
    field: LightField | Array,
    protocol: Protocol | str | None = None,
    *,
    models: Sequence[str] = ("lapepi", "lapflow"),
    peak: float | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Hide some views of the first time point, rebuild them with each model and by linear blending, and score them.

    Parameters
    ----------
    protocol
        A `Protocol`, or one of the paper's: "3x3-7x7", "3x3-5x5" or "25-193". By default the grid decides.
    peak
        The white level for PSNR and SSIM. By default 255 for 8-bit data, else the 99.9th percentile.
    **options
        Settings of `reconstruct`. Weights, pyramid settings and uncertainty go to the model that they name.
        Dead views are neither used nor scored.
    """
    field = as_light_field(field).at(T=0)
    if isinstance(protocol, str) and protocol not in PROTOCOLS:
        raise LapepiError(f"There is no protocol {protocol!r}: choose from {', '.join(PROTOCOLS)}.")
    protocol = PROTOCOLS[protocol] if isinstance(protocol, str) else protocol or Protocol.for_field(field)
    given = Settings(**options)
    truth = protocol.truth(without_dead_views(field, given))
    truth = replace(truth, data=np.asarray(truth.data))
    if not truth.measured[truth.lit].all():
        raise LapepiError(f"{field.name} has synthesized views, which are no truth to test against: check its source.")
    if peak is not None and not peak > 0:
        raise LapepiError(f"peak={peak} is not valid: give the white level, above 0.")

    given, sparse = given.updated(scale=protocol.scale, dead_views=()), truth.select(every=protocol.scale)
    names = list(dict.fromkeys(["linear", *models]))
    results = {
        name: reconstruct(
            sparse,
            settings=given if name == given.model else Settings(model=name, scale=protocol.scale, device=given.device),
            progress=part_of(progress or no_progress, number, len(names)),
        )
        for number, name in enumerate(names)
    }
    scored = truth.lit & results["linear"].lit & ~results["linear"].measured
    if not scored.any():
        raise LapepiError(f"No hidden view of {field.name} lies between lit ones: choose a smaller test.")
    figures = {name: _compare(result, truth, scored, peak) for name, result in results.items()}
    scores = {name: Score(psnr, ssim, psnr - figures["linear"][0]) for name, (psnr, ssim) in figures.items()}
    return Evaluation(truth, results, scores, protocol, scored)


def _compare(result: LightField, truth: LightField, scored: NDArray, peak: float | None) -> tuple[float, float]:
    from skimage.metrics import structural_similarity

    window = min(7, (min(truth.view_shape[:2]) - 1) | 1)
    figures = []
    for index in truth.indices():
        wanted = truth.data[index][scored]
        white = peak or (
            255 if wanted.dtype == np.uint8 else float(np.percentile(wanted, 99.9) or np.abs(wanted).max() or 1)
        )
        for a, b in zip(result.data[index][scored], wanted, strict=True):
            a, b = a / np.float64(white), b / np.float64(white)
            ssim = (
                structural_similarity(a, b, win_size=window, data_range=1, channel_axis=2 if truth.rgb else None)
                if window > 1
                else np.nan
            )
            figures.append((-10 * np.log10(max(np.square(a - b).mean(), 1e-12)), ssim))
    psnr, ssim = np.mean(figures, 0)
    return float(psnr), float(ssim)
