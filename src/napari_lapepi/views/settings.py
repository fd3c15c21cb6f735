"""What to reconstruct, and how: the one settings object of the API, the command line and the widget."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from ..compute.devices import DeviceName
from ..core.errors import LapepiError
from ..core.validation import Validated
from ..weights import Header, read_header

MAX_SCALE = 64
MAX_LEVELS = 8

Scale = Annotated[int, Field(ge=1, le=MAX_SCALE)]
ModelName = Literal["lapflow", "lapepi", "linear"]
Refining = Literal["auto", "never", "always"]

_BASIC: dict[str, Any] = {"basic": True}
FEWEST_LEVELS = 4
"""These reach 16 pixels, whatever is measured: a small or dim object does not show in the whole views' agreement."""
HEADROOM = 1.3
"""A measurement overlooks the very largest disparities, so LapFlow searches this many times as far."""


class Settings(Validated):
    """The keyword arguments of `reconstruct`."""

    scale: tuple[Scale, Scale] = Field((3, 3), title="Scale", json_schema_extra=_BASIC)
    """N views become (N - 1) × scale + 1. One number serves both axes; a pair is (V, U)."""
    central: int | None = Field(None, ge=1, title="Central views", json_schema_extra=_BASIC)
    """Use only this many views across, around the pupil's centre."""
    every: int = Field(1, ge=1, title="Use every", json_schema_extra=_BASIC)
    """Then use only every so-many-th view."""
    dead_views: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = Field((), title="Dead views")
    """The row,column of views to discard and synthesize anew, counted from 0 in the whole input."""
    model: ModelName = Field("lapflow", title="Model", json_schema_extra=_BASIC)
    """LapFlow is the best; lapepi is the paper's network; linear is a plain cross-fade."""
    weights: Path | None = Field(None, title="Weights")
    """A file from 'lapepi train', in place of the shipped weights."""
    levels: int | None = Field(None, ge=1, le=MAX_LEVELS, title="Pyramid levels")
    """Pyramid levels. LapFlow follows 2 ** levels pixels of disparity, and measures how many it needs."""
    refine: Refining = Field("auto", title="Refine")
    """Whether LapFlow takes a second, slower look at fine detail. By default it does for a single row of views."""
    gap: int | None = Field(None, ge=2, le=4, title="Pyramid gap")
    """Size ratio of neighbouring pyramid levels."""
    prefilters: tuple[Annotated[int, Field(ge=1, le=63)], ...] | None = Field(None, title="Pre-filters")
    """LapEPI-net's pre-filter widths in pixels, coarse to fine, one for each level but the coarsest."""
    device: DeviceName = "auto"
    uncertainty: bool = Field(False, title="Uncertainty")
    """Also estimate each synthesized pixel's error (LapFlow only)."""

    @field_validator("scale", mode="before")
    @classmethod
    def _both_axes(cls, scale: Any) -> Any:
        return scale if isinstance(scale, tuple | list) else (scale, scale)

    @field_validator("dead_views", mode="before")
    @classmethod
    def _typed_views(cls, views: Any) -> Any:
        if not isinstance(views, str):
            return views
        if not re.fullmatch(r"[\s;(]*(\d+\s*,\s*\d+([\s;,()]+|$))*", views):
            raise ValueError(f"The dead views {views!r} are not valid: write each as row,column, as in '1,2 3,0'.")
        return re.findall(r"(\d+)\s*,\s*(\d+)", views)

    @model_validator(mode="before")
    @classmethod
    def _none_is_the_default(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = {name: value for name, value in values.items() if value is not None}
        if "model" not in values and "weights" in values:
            values["model"] = read_header(None, values["weights"]).model
        return values

    @model_validator(mode="after")
    def _fits_the_model(self) -> Self:
        if self.uncertainty and self.model != "lapflow":
            raise ValueError(f"model={self.model!r} gives no uncertainty map: use the default model.")
        if self.refine != "auto" and self.model != "lapflow":
            raise ValueError(f"model={self.model!r} has no refiner: leave refine out.")
        if self.model == "lapflow" and (self.gap not in (None, 2) or self.prefilters is not None):
            raise ValueError(
                "LapFlow has a gap of 2 and learns its pre-filters: set only levels, or use model='lapepi'."
            )
        if self.model == "linear" and (self.levels or self.gap or self.prefilters or self.weights):
            raise ValueError("model='linear' has no pyramid and no weights: leave those settings out.")
        return self

    def overridden(self, **keywords: Any) -> Self:
        """A copy with those of a function's keywords that were given, and so are not None."""
        changes = {name: value for name, value in keywords.items() if value is not None}
        return type(self)(**(self.model_dump(exclude_unset=True) | changes))

    def header(self) -> Header:
        """The weights to use, checked against the pyramid settings."""
        header = read_header(self.model, self.weights)
        if self.refine == "always" and is_row_network(header) and not header.config.get("refiner_width"):
            raise LapepiError(f"{header.path.name} has no refiner: leave refine out, or use the shipped weights.")
        if self.model == "lapepi":
            served = pyramid_of(header)
            if any(getattr(self, name) not in (None, value) for name, value in served.items()):
                pyramid = ", ".join(f"{name}={value}" for name, value in served.items())
                raise LapepiError(
                    f"{header.path.name} serves only {pyramid}: "
                    "make weights for another pyramid with 'lapepi train lapepi', or use the default model."
                )
        return header


def pyramid_of(header: Header) -> dict[str, Any]:
    """The pyramid settings that a LapEPI-net was trained for."""
    prefilters = tuple(header.config["prefilters"])
    return {"levels": len(prefilters) + 1, "gap": header.config["gap"], "prefilters": prefilters}


def is_row_network(header: Header) -> bool:
    """Whether these are weights for LapFlow's row network, which `lapflow_rows` runs."""
    return header.model == "lapflow" and header.version <= 2


def levels_for(disparity: float) -> int:
    """LapFlow's pyramid levels for a measured disparity in pixels."""
    needed = math.ceil(math.log2(max(HEADROOM * disparity, 1)))
    return min(max(needed, FEWEST_LEVELS), MAX_LEVELS)
