"""napari's writer, for NAME.lf.tif. A plainer suffix would take over every other layer's saving."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.depth_map import DepthMap
from ..core.errors import LapepiError
from ..io import write
from .layers import LayerData, item_of


def write_layer(path: str, data: Any, state: dict[str, Any]) -> list[str]:
    return [str(write(item_of(data, state), path))]


def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    """Several layers on the same grid become the channels of one file."""
    first, *others = items = [item_of(data, state) for data, state, _ in layers]
    if all(item is first for item in others):  # one layer, or the maps of one depth estimate
        return [str(write(first, path))]

    def form(item: Any) -> Any:
        return item.description() | {"name": "", "channel_names": ""}, item.data.shape, item.data.dtype

    if isinstance(first, DepthMap) or any(
        type(item) is not type(first) or form(item) != form(first) for item in others
    ):
        raise LapepiError("These layers are not channels of one light field: save each by itself.")
    at = int(first.axes.startswith("T"))
    names = tuple(
        item.channel_names[0] if item.channel_names else state["name"]
        for item, (_, state, _) in zip(items, layers, strict=True)
    )
    data = np.stack([item.data for item in items], at)
    return [
        str(write(replace(first, data=data, axes=f"{first.axes[:at]}C{first.axes[at:]}", channel_names=names), path))
    ]
