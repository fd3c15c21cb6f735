"""napari's writer, for NAME.lf.tif. A plainer suffix would take over every other layer's saving."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..calibration.survey import as_light_field
from ..core.errors import LapepiError
from ..core.result import Result
from ..io import write
from .layers import LayerData
from .links import KEY, Link, shown_part


def write_layer(path: str, data: Any, state: dict[str, Any]) -> list[str]:
    """Save what one layer shows."""
    return [str(write(_result_in(data, state), path))]


def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    """Save several layers on the same grid as the channels of one file."""
    results = [_result_in(data, state) for data, state, _ in layers]
    first = results[0]
    if all(result is first for result in results):  # one layer, or the maps of one result
        return [str(write(first, path))]
    if "Q" in first.axes or any(_form(result) != _form(first) for result in results):
        raise LapepiError("These layers are not channels of one result: save each by itself.")

    names = [
        result.channel_names[0] if result.channel_names else state["name"]
        for result, (_, state, _) in zip(results, layers, strict=True)
    ]
    at = int("T" in first.axes)
    whole = _whole_shown_by(layers)
    merged = replace(
        whole or first,
        data=np.stack([result.data for result in results], at),
        axes=f"{first.axes[:at]}C{first.axes[at:]}",
        channel_names=tuple(names),
    )
    return [str(write(merged, path))]


def _result_in(data: Any, state: dict[str, Any]) -> Result:
    """What one layer shows now, given its data and its name, rgb and metadata."""
    link = state["metadata"].get(KEY)
    if isinstance(link, Link) and link.result:
        return shown_part(link, data)
    if data.ndim != (5 if state["rgb"] else 4):
        raise LapepiError(f"The layer {state['name']} is not a grid of views: open it as a light field first.")
    return replace(as_light_field(data), name=state["name"])


def _whole_shown_by(layers: list[LayerData]) -> Result | None:
    """The result whose channels these layers are, all and in order. It knows each one's wavelength and black level."""
    links = [state["metadata"].get(KEY) for _, state, _ in layers]
    if not all(isinstance(link, Link) and link.result for link in links):
        return None
    whole = links[0].result
    in_order = all(link.result is whole and link.channel == index for index, link in enumerate(links))
    return whole if in_order and whole.length("C") == len(links) else None


def _form(result: Result) -> tuple[Any, ...]:
    """What the channels of one file have in common."""
    coordinates = [result.axis(letter).values.tolist() for letter in result.axes]
    return result.description()["kind"], result.axes, result.data.dtype, coordinates
