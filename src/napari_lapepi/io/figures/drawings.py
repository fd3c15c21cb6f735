"""The drawings that a figure is made of. Each shows one channel, and is chosen by the result's axes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1 import make_axes_locatable
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from numpy.typing import NDArray

from ...core.result import Axis, Result
from ..display import contrast_limits, to_rgb8

_DEPTH_COLOURS = "turbo"
_MOST_TRACES = 40
"""More cannot be told apart on a page. Those with the best signal-to-noise ratio are drawn."""
_CELL_COLOUR = "#ffb000"


def drawing_for(result: Result) -> tuple[Callable[[SubFigure, Any], None], float]:
    """The function that draws one channel of a result, and the height that it needs in inches."""
    if "N" in result.axes:
        return _cells, 6.5
    if "V" in result.axes:
        return _views, 3.6
    if result.length("Z") > 1:
        return _planes, 6.5
    return _maps, 3.8


def _planes(figure: SubFigure, stack: Result) -> None:
    """The brightest value along Z and along Y, and the depth at which it lies."""
    planes = np.asarray(stack.data)
    if stack.rgb:
        planes = planes[..., :3].mean(-1)
    z, y, x = (stack.axis(letter) for letter in "ZYX")
    grey, coloured = figure.subplots(1, 2)
    depths = Normalize(z.values[0], z.values[-1])
    colours = colormaps[_DEPTH_COLOURS](depths(z.values))[:, :3]  # (Z, 3)

    top = planes.max(0)
    side = planes.max(1)
    limits = contrast_limits(top)
    grey_top = to_rgb8(top, limits)
    grey_side = to_rgb8(side, limits)
    _show(grey, grey_top, y, x, "from the top")
    _show(coloured, grey_top / 255 * colours[planes.argmax(0)], y, x, "depth in colour")
    _show_side(grey, grey_side, z, x)
    _show_side(coloured, grey_side / 255 * colours[:, None], z, x)
    figure.colorbar(ScalarMappable(depths, _DEPTH_COLOURS), ax=coloured, label=f"depth ({z.unit})", shrink=0.7)


def _maps(figure: SubFigure, result: Result) -> None:
    """One picture, or each of its quantities with a colour bar."""
    y, x = result.axis("Y"), result.axis("X")
    data = np.asarray(result.data)
    if "Z" in result.axes:
        data = data[0]
    if "Q" not in result.axes:
        _show(figure.subplots(), to_rgb8(data, contrast_limits(data)), y, x, "")
        return
    # The last quantity of each role is the most telling: a depth in µm, rather than the disparity behind it.
    shown = {quantity.role: index for index, quantity in enumerate(result.quantities) if quantity.role != "flag"}
    for axes, index in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown.values(), strict=True):
        name, unit, role = result.quantities[index]
        values = data[..., index]
        low, high = (0.0, 1.0) if role == "share" or np.isnan(values).all() else np.nanpercentile(values, [2, 98])
        axes.set_facecolor("black")  # shows where the value is unknown
        colours = _DEPTH_COLOURS if role == "depth" else "gray"
        image = _show(axes, values, y, x, name, cmap=colours, vmin=low, vmax=high)
        figure.colorbar(image, label=f"{name} ({unit})" if unit else name, shrink=0.8)


def _views(figure: SubFigure, field: Any) -> None:
    """Two opposite, outermost views, and between them the most central one: a synthesized one, if there are any."""
    lit = np.argwhere(field.lit)
    offsets = field.offsets[field.lit]
    outermost = offsets[np.linalg.norm(offsets, axis=1).argmax()]
    along = offsets @ outermost
    middle = tuple(lit[np.lexsort((np.linalg.norm(offsets, axis=1), field.measured[field.lit]))[0]])
    chosen = [tuple(lit[along.argmax()]), middle, tuple(lit[along.argmin()])]
    limits = contrast_limits(np.asarray(field.data[middle]))
    for axes, (v, u) in zip(figure.subplots(1, 3), chosen, strict=True):
        picture = to_rgb8(np.asarray(field.data[v, u]), limits)
        _show(axes, picture, field.axis("Y"), field.axis("X"), f"view ({v}, {u}), {field.states[v, u]}")


def _cells(figure: SubFigure, traces: Any) -> None:
    """The numbered cells on their volume, beside their dF/F."""
    top, axes = figure.subplots(1, 2, width_ratios=[2, 3])
    drawn = np.sort(np.argsort(-traces.snr, kind="stable")[:_MOST_TRACES])
    numbers = traces.axis("N").values[drawn]
    depth, down, across = traces.positions.T
    rings: dict[str, Any] = {"s": 25, "facecolors": "none", "edgecolors": _CELL_COLOUR, "linewidths": 0.5}
    if volume := traces.projections:
        z, y, x = (_micrometres(values) for values in (volume.z, volume.y, volume.x))
        _show(top, volume.top, y, x, "from the top", cmap="gray")
        _show_side(top, volume.side, z, x, cmap="gray").scatter(across, depth, **rings)
    top.scatter(across, down, **rings)
    for number, place in zip(numbers, np.c_[across, down][drawn], strict=True):
        top.annotate(str(number), place, (3, 2), textcoords="offset points", color=_CELL_COLOUR, size=5)

    dff = traces.dff[drawn]
    spacing = _round_number(max(float(np.median(dff.max(1))), 0.1)) * 2 if len(dff) else 1.0
    offsets = -spacing * np.arange(len(dff))
    axes.plot(traces.times, (dff + offsets[:, None]).T, color="black", linewidth=0.5)
    axes.set_yticks(offsets, numbers.astype(str), size=6)
    axes.set(xlabel="time (s)" if traces.frame_interval else "time point", ylabel="cell")
    axes.set_title(f"dF/F of {len(drawn)} of {traces.length('N')} cells; traces lie {spacing:g} apart")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(0, 0.02)


def _micrometres(values: NDArray) -> Axis:
    return Axis(values, "µm", values[1] - values[0] if len(values) > 1 else 1.0)


def _edges(axis: Axis) -> tuple[float, float]:
    return axis.values[0] - axis.step / 2, axis.values[-1] + axis.step / 2


def _show(axes: Axes, picture: NDArray, y: Axis, x: Axis, title: str, **looks: Any) -> ScalarMappable:
    """A (Y, X) picture with a scale bar in place of ticks."""
    image = axes.imshow(picture, extent=(*_edges(x), *_edges(y)[::-1]), **looks)
    axes.set(title=title, xticks=[], yticks=[])
    length = _round_number(len(x.values) * x.step / 4)
    thickness = len(x.values) * x.step / 100
    bar = AnchoredSizeBar(
        axes.transData, length, f"{length:g} {x.unit}", "lower right", 0.3, color="white", size_vertical=thickness
    )
    bar.patch.set(facecolor="black", edgecolor="none", alpha=0.5)
    axes.add_artist(bar)
    return image


def _show_side(top: Axes, picture: NDArray, z: Axis, x: Axis, **looks: Any) -> Axes:
    """A (Z, X) picture below the one from the top. It is to scale, unless that would make it the taller one."""
    height = np.ptp(_edges(z)) / np.ptp(top.get_ylim()) if z.unit == "µm" else 0.4
    axes = make_axes_locatable(top).append_axes("bottom", f"{100 * min(height, 1)}%", pad=0.05)
    axes.imshow(picture, extent=(*_edges(x), *_edges(z)), origin="lower", aspect="auto", **looks)
    axes.set(xlabel="from the side", ylabel=f"depth ({z.unit})", xticks=[])
    axes.yaxis.set_major_locator(MaxNLocator(4))
    return axes


def _round_number(most: float) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at most this."""
    power = 10.0 ** np.floor(np.log10(most))
    return float(max(factor * power for factor in (1, 2, 5) if factor * power <= most * 1.001))
