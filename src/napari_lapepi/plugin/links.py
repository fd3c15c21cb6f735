"""The way back from a layer to the result that it shows, and to the job that would make it again."""

from dataclasses import dataclass, field, replace
from typing import Any

from napari.layers import Image, Layer

from ..core.arrays import Array
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..core.result import Result
from ..pipeline import Job

KEY = "napari-lapepi"
"""Under this name a layer's metadata holds its `Link`."""

LAYOUT = "TVUZYX"
"""The axes that all our layers share, less the leading ones that they do not need."""


@dataclass(frozen=True)
class Origin:
    """Where a layer's content came from."""

    source: str | None = None
    """The file, folder or sample that `job` starts from. None if no script could make the layer again."""
    job: Job = field(default_factory=Job)
    specimen: object = field(default_factory=object)
    """A token that is shared by all layers of one recording, which are rescaled together."""


@dataclass(frozen=True)
class Link:
    """What a layer shows."""

    origin: Origin
    result: Result | None = None
    """None for pictures that are not a light field, and for aids such as the crop's rectangle."""
    data: Array | None = None
    """The array that the layer was given, to tell whether it has been replaced since."""
    channel: int = 0
    superseded: bool = False
    """Whether the layer's pictures have been opened as a light field, in another layer."""

    def __deepcopy__(self, memo: dict) -> "Link":
        """A duplicated layer shares the link, rather than copy gigabytes."""
        return self


def link_of(layer: Layer | None) -> Link | None:
    """The link of one of our layers."""
    link = None if layer is None else layer.metadata.get(KEY)
    return link if isinstance(link, Link) else None


def linked_result(layer: Layer | None) -> Result | None:
    """The result that a layer was made from, if it was."""
    link = link_of(layer)
    return link.result if link else None


def origin_of(layer: Layer | None) -> Origin:
    """Where a layer came from. Once its pixels have been replaced, that is no longer its file."""
    link = link_of(layer)
    if layer is None or link is None:
        return Origin()
    if link.data is not None and layer.data is not link.data:
        return replace(link.origin, source=None)
    return link.origin


def holds_views(layer: Layer | None) -> bool:
    """Whether a layer shows a light field, and not a map of its errors."""
    result = linked_result(layer)
    return isinstance(result, LightField) and result.quantities[0].role == "light"


def holds_measured_views(layer: Layer | None) -> bool:
    """Whether a layer shows a light field in which no view was synthesized."""
    result = linked_result(layer)
    return holds_views(layer) and isinstance(result, LightField) and bool(result.measured[result.lit].all())


def holds_plain_pictures(layer: Layer | None) -> bool:
    """Whether a layer is an image that could be opened as a light field."""
    return isinstance(layer, Image) and linked_result(layer) is None


def layout_of(result: Result) -> str:
    """The axes of a result's layers, without colour."""
    first = min(LAYOUT.index(axis) for axis in result.axes if axis in LAYOUT)
    return LAYOUT[first:]


def varies_along(result: Result, letter: str) -> bool:
    """Whether a slider chooses among a result's pictures. One plane, such as one that is all in focus, fits any Z."""
    return result.length("Z") > 1 if letter == "Z" else letter in result.axes


def result_of(layer: Layer) -> Result:
    """The result that a layer is part of, with all its channels. If its data was replaced, what it shows now."""
    link = link_of(layer)
    if link is None or link.result is None:
        raise LapepiError(f"The layer {layer.name} is not a light field yet: open it as one, under Open.")
    if link.data is None or layer.data is link.data:
        return link.result
    return shown_part(link, layer.data)


def shown_part(link: Link, data: Array) -> Result:
    """One layer's channel of its result, with the pixels that the layer has now."""
    result = link.result
    assert result is not None and link.data is not None
    if "Q" in result.axes:  # its maps mean nothing apart
        return result
    layout = layout_of(result)
    sliders = len(layout) - 2
    if data.ndim != link.data.ndim or data.shape[:sliders] != link.data.shape[:sliders]:
        raise LapepiError(f"The axes of the layer {result.name} were changed after it was opened: open it again.")
    own = data[tuple(slice(None) if axis in result.axes else 0 for axis in layout)]
    without_companions: dict[str, Any] = dict.fromkeys(result.companions)
    return replace(result.at(C=link.channel), data=own, **without_companions)
