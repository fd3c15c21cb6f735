"""From any result to napari's layers.

napari aligns axes from the right, so all our layers share one layout, (T, V, U, Z, Y, X), less the leading axes that
they do not need. Z stands next to Y and X, because the 3D button shows the last three axes. An axis that a result
lacks has length 1. V and U count the views that were first read, so dense views line up with their source.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.lightfield import LightField
from ..core.result import Quantity, Result
from ..io.display import contrast_limits
from ..io.stack import Stack
from .cells import cell_layers
from .links import KEY, Link, Origin, layout_of, varies_along

LayerData = tuple[Any, dict[str, Any], str]

EVERYWHERE = 1e7
"""With this scale on an axis of length 1, a layer shows wherever that axis's slider stands."""

_TINTS = ("green", "magenta", "cyan", "yellow", "red", "blue")
_CONTRAST_PLANES = 32
"""A stack's contrast is set from at most so many planes, since a lazy one has to compute them."""
_DEPTH_PERCENTILES = (2, 98)
"""The ends of a depth map's colour scale, so that a few outliers do not flatten it."""


def layers_for(result: Result, origin: Origin | None = None) -> list[LayerData]:
    """A layer for each channel and each quantity of a result and of its companions. The main one comes last."""
    origin = origin or Origin()
    if "N" in result.axes:
        return cell_layers(result, origin)
    layers = []
    for companion in result.companions.values():
        for data, options, kind in layers_for(companion, Origin(specimen=origin.specimen)):
            layers.append((data, options | {"visible": False}, kind))
    for index, main in _shown_quantities(result):
        for channel in range(result.length("C")):
            data, options, kind = _image_layer(result, index, channel, origin)
            layers.append((data, options | {"visible": main}, kind))
    return layers


def plain_layer(stack: Stack, origin: Origin) -> LayerData:
    """Pictures that are not, or not yet, a light field."""
    stack = stack.with_alpha or stack
    data = stack.array()
    lengths = {"T": stack.frames, "C": stack.channels, "Z": stack.pages}
    leading = [letter for letter, length in lengths.items() if length > 1]
    middle = stack.plane(stack.frames // 2, 0, stack.pages // 2)
    options = {
        "name": stack.name,
        "rgb": len(stack.plane_shape) == 3,
        "contrast_limits": contrast_limits(middle),
        "axis_labels": (*leading, "Y", "X"),
        "scale": [1] * len(leading) + [stack.pixel_size or 1] * 2,
        "units": ["pixel"] * len(leading) + ["um" if stack.pixel_size else "pixel"] * 2,
        "metadata": {KEY: Link(origin, data=data)},
    }
    return data, options, "image"


def placement_of(result: Result) -> dict[str, Any]:
    """The keywords that put a result's layers in their place in the viewer."""
    length = "um" if result.pixel_size else "pixel"
    # Z takes the unit of Y and X even where it is a disparity: one clash of units switches all of napari's off.
    units = {"T": "s" if result.frame_interval else "pixel", "V": "pixel", "U": "pixel"}
    layout = layout_of(result)
    scale = []
    translate = []
    for letter in layout:
        axis = result.axis(letter)
        if varies_along(result, letter):
            scale.append(axis.step)
            translate.append(float(axis.values[0]))
        else:
            # Thin along Z, or the 3D button would draw a beam. `sliders.py` widens it while Z is a slider.
            scale.append(result.axis("X").step if letter == "Z" else EVERYWHERE)
            translate.append(0.0)
    return {
        "axis_labels": tuple(layout),
        "scale": scale,
        "translate": translate,
        "units": [units.get(letter, length) for letter in layout],
    }


def _shown_quantities(result: Result) -> list[tuple[int, bool]]:
    """The index of each quantity that gets a layer, and whether it is the main one, which comes last."""
    roles = [quantity.role for quantity in result.quantities]
    # Several depths are one map in several units, of which the last is the most physical.
    depths = [index for index, role in enumerate(roles) if role == "depth"]
    main = depths[-1] if depths else 0
    others = [index for index in range(len(roles)) if index != main and index not in depths]
    if isinstance(result.data, np.ndarray):  # a flag that is never raised needs no layer
        others = [index for index in others if roles[index] != "flag" or result.data[..., index].any()]
    return [(index, index == main) for index in [*others, main]]


def _image_layer(result: Result, index: int, channel: int, origin: Origin) -> LayerData:
    """One channel of one quantity."""
    chosen = {"C": channel, "Q": index}
    data = result.data[tuple(chosen.get(axis, slice(None)) for axis in result.axes)]
    data = data[tuple(slice(None) if axis in result.axes else None for axis in layout_of(result))]

    quantity = result.quantities[index]
    options = placement_of(result) | _looks(quantity, _typical_pixels(result, chosen))
    options["name"] = _name(result, quantity, channel)
    options["rgb"] = result.rgb
    options["projection_mode"] = "none"  # the slice is thick for the sake of cells, which must not blur a volume
    options["metadata"] = {KEY: Link(origin, result, data, channel)}
    if quantity.role == "light" and result.length("C") > 1 and not result.rgb:
        options |= {"colormap": _TINTS[channel % len(_TINTS)], "blending": "additive"}
    return data, options, "image"


def _name(result: Result, quantity: Quantity, channel: int) -> str:
    words = [result.name]
    if result.length("C") > 1:
        words.append(result.channel_names[channel] if result.channel_names else f"channel {channel}")
    if quantity.role == "depth":
        words.append(f"({quantity.unit})")
    elif "Q" in result.axes:
        words.append(quantity.name)
    return " ".join(words)


def _typical_pixels(result: Result, chosen: dict[str, int]) -> NDArray:
    """The pixels that set the contrast: the first time point and, of views, one that is lit."""
    chosen = chosen | {"T": 0}
    if isinstance(result, LightField):
        chosen |= dict(zip("VU", typical_view(result), strict=True))
    planes = slice(None, None, 1 + result.length("Z") // _CONTRAST_PLANES)
    cuts = tuple(chosen.get(axis, planes if axis == "Z" else slice(None)) for axis in result.axes)
    pixels = np.asarray(result.data[cuts])
    if "Z" in result.axes:  # most voxels are empty, and would make the rest burn out
        return np.stack([pixels.min(0), pixels.max(0)])
    return pixels


def typical_view(field: LightField) -> tuple[int, int]:
    """The view nearest to the centre that is measured or, in a map of errors, synthesized."""
    is_error = field.quantities[0].role == "error"
    views = np.argwhere(field.lit & (field.measured != is_error))
    if not len(views):
        return field.central_view
    v, u = views[np.abs(views - field.central_view).sum(1).argmin()]
    return int(v), int(u)


def _looks(quantity: Quantity, values: NDArray) -> dict[str, Any]:
    """The colours that suit a quantity."""
    if quantity.role in ("share", "flag"):
        return {"contrast_limits": (0, 1)}
    if quantity.role == "error":
        return {"colormap": "inferno", "contrast_limits": (0, contrast_limits(values)[1])}
    if quantity.role == "depth":
        return {"colormap": "turbo", "contrast_limits": _depth_limits(values), "opacity": 0.7}
    return {"contrast_limits": contrast_limits(values)}


def _depth_limits(depths: NDArray) -> tuple[float, float]:
    """The ends of a colour scale. They are round numbers, so that the colour bar has a label at each."""
    low, high = np.nanpercentile(depths, _DEPTH_PERCENTILES) if np.isfinite(depths).any() else (-1, 1)
    span = max(high - low, 0.1)
    decade = 10 ** np.floor(np.log10(span))
    step = decade if span > 3 * decade else decade / 2
    first = np.floor(low / step + 0.1) * step
    return float(first), float(max(np.ceil(high / step - 0.1) * step, first + step))
