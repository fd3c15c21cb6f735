"""The scores of a test, in numbers, words and pictures."""

import csv
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ...core.arrays import Mask
from ...core.errors import LapepiError
from ...core.files import PathLike, replacing
from ...core.lightfield import LightField
from ...io.display import contact_sheet, contrast_limits, field_limits, to_rgb8
from ..plan import ErrorMaps
from .protocols import Protocol

_NOTICEABLE = 0.3
"""Decibels by which a model has to differ from linear blending to count as better or worse."""


@dataclass(frozen=True)
class Score:
    """Means over the rebuilt, lit views."""

    psnr: float
    ssim: float
    gain: float
    """PSNR above linear blending, in dB."""


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found."""

    truth: LightField
    """The measured views that took part."""
    results: dict[str, LightField]
    """For each model, the same views with the hidden ones rebuilt."""
    scores: dict[str, Score]
    protocol: Protocol | None
    """None where the views were left out one at a time."""
    scored: Mask
    """(V, U): the views that count."""

    def errors(self, model: str) -> LightField:
        """The absolute error of every pixel, in the camera's counts."""
        result = self.results[model]
        errors = np.abs(np.asarray(result.data, np.float32) - self.truth.data)
        if self.truth.rgb:
            errors = errors.mean(-1)
        return ErrorMaps.of(result, errors, f"{self.truth.name} error")

    @property
    def hardest_view(self) -> tuple[int, int]:
        """The (row, column) of the view that linear blending gets most wrong."""
        errors = np.asarray(self.errors("linear").data).mean((-2, -1))
        errors = errors.reshape(-1, *self.scored.shape).mean(0)
        v, u = np.unravel_index(np.argmax(np.where(self.scored, errors, -1)), self.scored.shape)
        return int(v), int(u)

    def verdict(self, model: str) -> str:
        """The result in plain words."""
        score = self.scores[model]
        share = 10 ** (-score.gain / 20)
        opening = f"Of {self.scored.sum()} measured views that were hidden and rebuilt, {model}'s"
        figures = f"({score.gain:+.1f} dB; PSNR {score.psnr:.1f} dB, SSIM {score.ssim:.3f})"
        if score.gain > _NOTICEABLE:
            return f"{opening} have {1 - share:.0%} less error than a plain blend of their neighbours {figures}."
        if score.gain > -_NOTICEABLE:
            return f"{opening} are as good as a plain blend {figures}: there is little parallax, or much noise."
        return f"{opening} have {share - 1:.0%} more error than a plain blend {figures}: use the linear model here."

    def picture(self) -> Image.Image:
        """The hardest view: the truth, then each model's version above its error."""
        v, u = self.hardest_view
        index = (0,) * len(self.truth.leading) + (v, u)
        limits = field_limits(self.truth)
        shown = {f"measured view ({v}, {u})": self.truth} | self.results
        views = [(name, to_rgb8(field.data[index], limits)) for name, field in shown.items()]

        errors = {model: self.errors(model).data[index] for model in self.results}
        _, white = contrast_limits(errors["linear"])
        maps = [(f"errors: white is {white:.3g}", np.zeros_like(views[0][1]))]
        for model, score in self.scores.items():
            maps.append((f"{model} error, {score.psnr:.1f} dB", to_rgb8(errors[model], (0, white))))
        return contact_sheet([views, maps])

    def save(self, path: PathLike) -> None:
        """Write the scores as .csv or .json, or the picture of the errors as .png."""
        suffix = report_format(Path(path))
        rows = [{"model": model, **asdict(score)} for model, score in self.scores.items()]
        with replacing(path) as draft:
            if suffix == ".png":
                self.picture().save(draft)
            elif suffix == ".json":
                scale = self.protocol.scale if self.protocol else None
                report = {"name": self.truth.name, "grid": self.truth.grid, "scale": scale, "scores": rows}
                draft.write_text(json.dumps(report, indent=2) + "\n")
            else:
                with draft.open("w", newline="") as file:
                    writer = csv.DictWriter(file, list(rows[0]))
                    writer.writeheader()
                    writer.writerows(rows)


def report_format(path: Path) -> str:
    """The suffix of a report's name, if it is one that `Evaluation.save` knows."""
    if path.suffix.lower() not in (".csv", ".json", ".png"):
        raise LapepiError(f"Cannot save a report as {path.name}: end the name in .csv, .json or .png.")
    return path.suffix.lower()
