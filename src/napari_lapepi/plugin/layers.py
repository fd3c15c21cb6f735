"""Between our data and napari's layers.

napari aligns axes from the right, so all our layers share one layout, (T, Z, V, U, Y, X), less the leading axes
that they do not need. An axis that a layer lacks has length 1 and so large a scale that the layer shows
wherever its slider stands. V and U count the views that were first read, so a dense layer lines up with its source.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.layers import Image

from ..calibration.survey import as_light_field
from ..core.arrays import Array
from ..core.depth_map import DepthMap
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from ..core.planes import FocalStack
from ..core.result import Result
from ..io import Hints
from ..io.display import contrast_limits, field_limits
from ..io.stack import Stack

KEY = "napari-lapepi"
LAYOUT = "TZVUYX"
LayerData = tuple[Array, dict[str, Any], str]

_EVERYWHERE = 1e5
_TINTS = ("green", "magenta", "cyan", "yellow", "red", "blue")


@dataclass(frozen=True)
class Origin:
    """How to read a layer's light field again, for scripts."""

    source: str
    hints: Hints


@dataclass(frozen=True)
class Link:
    """What a layer shows. Kept in its metadata."""

    item: Result | None
    data: Array
    channel: int = 0
    origin: Origin | None = None

    def __deepcopy__(self, memo: dict) -> "Link":  # a duplicated layer shares it, rather than copy gigabytes
        return self


def layers_for(item: Result, origin: Origin | None = None, visible: bool = True) -> list[LayerData]:
    """One layer for each channel, and for each quantity of a depth map."""
    layers = []
    channels = item.data.shape
    for channel in range(count := channels[item.axes.index("C")] if "C" in item.axes else 1):
        suffix = f" {item.channel_names[channel] if item.channel_names else f'channel {channel}'}" * (count > 1)
        tint = (
            {"colormap": _TINTS[channel % len(_TINTS)], "blending": "additive"}
            if count > 1 and "S" not in item.axes
            else {}
        )
        pick = tuple(channel if axis == "C" else slice(None) for axis in item.axes.removesuffix("Q"))
        if isinstance(item, DepthMap):
            shown = [(data[pick], looks | {"name": looks["name"] + suffix}) for data, looks in _depth_maps(item)]
        else:
            looks = {"name": item.name + suffix, "contrast_limits": _limits(item, channel)}
            shown = [(item.data[pick], looks | tint)]
        for data, looks in shown:
            data, placement = _laid_out(item, data)
            link = {"metadata": {KEY: Link(item, data, channel, origin)}}
            layers.append((data, {"visible": visible} | placement | looks | link, "image"))
    return layers


def _limits(item: Result, channel: int) -> tuple[float, float]:
    if isinstance(item, LightField):
        return field_limits(item.at(C=channel))
    middle = {"T": 0, "C": channel, "Z": item.length("Z") // 2}
    return contrast_limits(np.asarray(item.data[tuple(middle.get(axis, slice(None)) for axis in item.axes)]))


def heat_layers(maps: LightField, visible: bool = True, like: LightField | None = None) -> list[LayerData]:
    """Error or uncertainty maps, which are zero in measured views, on the colour scale of `like`."""
    reference = like or maps
    view = tuple(np.argwhere(reference.lit & ~reference.measured)[:1].ravel()) or (0, 0)
    top = contrast_limits(np.asarray(reference.data[(0,) * len(reference.leading) + view]))[1]
    looks = {"colormap": "inferno", "contrast_limits": (0, top), "blending": "translucent"}
    return [(data, options | looks, kind) for data, options, kind in layers_for(maps, visible=visible)]


def plain_layer(stack: Stack, origin: Origin) -> LayerData:
    """Pictures that are not, or not yet, a light field."""
    data, rgb = stack.array(), len(stack.plane_shape) == 3
    options = {"name": stack.name, "rgb": rgb, "metadata": {KEY: Link(None, data, origin=origin)}}
    return data, options | {"contrast_limits": contrast_limits(stack.plane(0, 0, 0))}, "image"


def _depth_maps(item: DepthMap) -> list[tuple[Array, dict[str, Any]]]:
    depth, unit = (item.disparity, "px") if item.depth is None else (item.depth, "µm")
    low, high = np.nanpercentile(depth, [2, 98]) if np.isfinite(depth).any() else (0, 0)
    limits = (float(low), float(max(high, low + 1e-3)))
    maps = [(item.confidence, {"name": f"{item.name} confidence", "contrast_limits": (0, 1), "visible": False})]
    if np.any(item.inferred):
        maps.append(
            (
                np.asarray(item.inferred, np.uint8),
                {"name": f"{item.name} inferred", "contrast_limits": (0, 1), "visible": False},
            )
        )
    return [
        *maps,
        (depth, {"name": f"{item.name} ({unit})", "colormap": "turbo", "contrast_limits": limits, "opacity": 0.7}),
    ]


def _laid_out(item: Result, data: Array) -> tuple[Array, dict[str, Any]]:
    own = item.axes.replace("C", "").removesuffix("Q")
    axes = LAYOUT[LAYOUT.index(own[0]) :]
    length, interval = "um" if item.pixel_size else "pixel", item.frame_interval
    units = {"T": "s" if interval else "pixel", "Z": length, "V": "pixel", "U": "pixel", "Y": length, "X": length}
    steps = {"T": interval or 1, "Y": item.pixel_size or 1, "X": item.pixel_size or 1}
    starts = dict.fromkeys(LAYOUT, 0.0)
    if isinstance(item, LightField):
        steps |= zip("VU", item.geometry.step, strict=True)
        starts |= zip("VU", item.geometry.origin, strict=True)
    elif isinstance(item, FocalStack) and len(item.depths) > 1:
        steps["Z"], starts["Z"] = item.spacing, item.depths[0]
    data = data[tuple(slice(None) if axis in own else None for axis in axes)]
    return data, {
        "rgb": own.endswith("S"),
        "axis_labels": tuple(axes),
        "scale": [steps.get(axis, _EVERYWHERE) for axis in axes],
        "translate": [starts[axis] for axis in axes],
        "units": [units[axis] for axis in axes],
    }


def link_of(layer: Any) -> Link | None:
    link = layer.metadata.get(KEY)
    return link if isinstance(link, Link) else None


def holds_views(layer: Any) -> bool:
    """Whether a layer is one of our light fields, or a plain (V, U, Y, X) image."""
    if not isinstance(layer, Image) or layer.multiscale:
        return False
    link = link_of(layer)
    return isinstance(link.item, LightField) if link and link.item else layer.ndim == 4


def is_source(layer: Any) -> bool:
    """Whether a layer holds views that were not made here. Pressing Reconstruct twice then tries again on them."""
    link = link_of(layer)
    return holds_views(layer) and not (link and link.item and link.item.settings and not link.origin)


def item_of(data: Array, state: dict[str, Any]) -> Result:
    """What one layer shows now, given its data and its name, rgb and metadata."""
    link = state["metadata"].get(KEY)
    if not isinstance(link, Link) or link.item is None:
        if data.ndim != 4 + bool(state["rgb"]):
            raise LapepiError(f"The layer {state['name']} is not a grid of views: open it as a light field first.")
        return replace(as_light_field(data), name=state["name"])
    item = link.item
    if isinstance(item, DepthMap):
        return item
    own = item.axes.replace("C", "")
    if data.shape[: -2 - own.endswith("S")] != link.data.shape[: -2 - own.endswith("S")]:
        raise LapepiError(f"The views of the layer {state['name']} were changed after it was opened: open it again.")
    data = data[tuple(slice(None) if axis in own else 0 for axis in LAYOUT[LAYOUT.index(own[0]) :])]
    extra = {"uncertainty": None} if isinstance(item, LightField) else {}
    return replace(item, data=data, axes=own, channel_names=item.channel_names[link.channel :][:1], **extra)  # type: ignore[arg-type]


def whole_item(layer: Image) -> Result:
    """What a layer is part of, with all its channels, unless its data was replaced."""
    link = link_of(layer)
    if link and link.item and layer.data is link.data:
        return link.item
    return item_of(layer.data, {"name": layer.name, "rgb": layer.rgb, "metadata": layer.metadata})
