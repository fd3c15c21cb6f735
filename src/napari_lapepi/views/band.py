"""The views that are on the device together: all of a frame, or some of its rows if that would take too much memory."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from ..calibration.parallax import colour_guide
from ..compute.memory import shrinking
from ..compute.transfer import download, gain_for, upload
from ..core.errors import LapepiError
from ..core.lightfield import LightField
from .cut import CutViews
from .interface import Frame, Model, Rendered, Renderer
from .layout import Layout
from .plan import Plan

WORKING_PIXELS = {"cpu": 2**20, "mps": 2**20, "cuda": 2**23}
"""How many pixels a model starts to work on at once. They are halved when memory runs out."""
MOST_VALUES = 2**27
"""A frame with more is cut into bands of about so many, which take 0.5 GB as float32."""
_FEWEST_PIXELS = 2**10
_MARGIN = 1
"""Rows that a band has above and below those between which it renders."""


def bands_of(plan: Plan, points: NDArray) -> list[range]:
    """For each of (N, 2) points, the rows of measured views from which it is rendered.

    Only square grids have so many views that they need more than one band.
    """
    rows, columns = plan.sparse.grid
    fitting = MOST_VALUES // (columns * math.prod(plan.sparse.view_shape))
    if rows <= max(fitting, 2 + 2 * _MARGIN) or plan.layout.skewed or plan.cut:
        return [range(rows)] * len(points)
    steps = max(fitting - 1 - 2 * _MARGIN, 1)
    firsts = np.minimum(points[:, 0], rows - 2).astype(int) // steps * steps
    return [range(max(first - _MARGIN, 0), min(first + steps + 1 + _MARGIN, rows)) for first in firsts]


class Band:
    """A model at work on some rows of (V, U, Y, X) counts. Use it inside `computing`."""

    def __init__(self, plan: Plan, counts: NDArray, rows: range, model: Model, device: torch.device) -> None:
        self.rows = rows
        self._model = model
        self._device = device
        self._dtype = counts.dtype
        self._pixels = WORKING_PIXELS[device.type]
        self._renderer: Renderer | None = None

        layout = plan.layout
        if len(rows) < len(counts):
            layout = Layout(plan.sparse.take(slice(rows.start, rows.stop), slice(None)))
        cells = np.argwhere(layout.lit) + np.array([rows.start, 0])
        views = [counts[v, u] for v, u in cells]
        self._gain = gain_for(views[layout.central])
        planes = [np.moveaxis(np.atleast_3d(view), -1, 0) for view in views]  # (colours, Y, X)
        values = upload(planes, device, self._gain)

        lowest, highest = torch.stack(torch.aminmax(values)).tolist()
        if not math.isfinite(highest - lowest):
            v, u = cells[np.argmin([np.isfinite(view).all() for view in views])]
            raise LapepiError(
                f"View ({v}, {u}) of {plan.sparse.name} holds NaN or infinite values: "
                "replace them, for example with numpy.nan_to_num."
            )
        non_negative = lowest >= 0 and counts.dtype.kind != "i"
        guide = torch.from_numpy(colour_guide(views[layout.central])).to(device)
        self._frame = Frame(values, layout, guide, non_negative)
        if plan.cut:
            shrinking(partial(self._complete, plan.sparse, plan.cut), self._pixels, device, _FEWEST_PIXELS)

    def start(self, points: NDArray) -> list[Callable[[], NDArray]]:
        """Start on the views at (N, 2) points. Call the answers for them, and for their uncertainty if there is any."""
        points = points - (self.rows.start, 0)
        return shrinking(lambda pixels: self._start(points, pixels), self._pixels, self._device, _FEWEST_PIXELS)

    def _complete(self, field: LightField, cut: CutViews, pixels: int) -> None:
        """Synthesize what cut views lack from the whole ones, so that their black parts darken no new view."""
        views = self._frame.views
        is_cut = torch.from_numpy(cut.views[field.lit]).to(self._device)
        layout = Layout(replace(field, missing=field.missing | cut.views))
        renderer = self._model(self._frame._replace(views=views[~is_cut], layout=layout), pixels)
        points = layout.offsets[cut.views] if layout.scattered else np.argwhere(cut.views).astype(float)
        seen = torch.from_numpy(cut.seen[:, None]).to(self._device)
        views[is_cut] = torch.where(seen, views[is_cut], renderer.render(points).views)

    def _start(self, points: NDArray, pixels: int) -> list[Callable[[], NDArray]]:
        views, uncertainty = self._render(points, pixels)
        if self._frame.non_negative:
            views = views.clamp(min=0)
        downloads = [download(views.movedim(1, -1), self._gain, self._dtype)]
        if uncertainty is not None:
            downloads.append(download(uncertainty, self._gain, np.dtype(np.float32)))
        return downloads

    def _render(self, points: NDArray, pixels: int) -> Rendered:
        if self._renderer is None or pixels != self._pixels:
            self._pixels = pixels
            self._renderer = self._model(self._frame, pixels)
        return self._renderer.render(points)
