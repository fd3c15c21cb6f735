"""Making views of one time point and channel.

Each view is one of three kinds. A given one is copied. A lit one is rendered by the model, which sees only lit
views. One next to a dark view is a plain blend, and counts as dark itself.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..calibration.parallax import colour_guide
from ..compute.devices import computing
from ..compute.memory import shrinking
from ..compute.progress import Progress, no_progress
from ..core.arrays import cast
from ..core.errors import LapepiError
from .interface import Frame, Model, Renderer
from .layout import NONE
from .plan import Plan
from .transfer import copy, download, gain_for, upload

WORKING_PIXELS = {"cpu": 2**20, "mps": 2**20, "cuda": 2**23}
"""How many pixels a model starts to work on at once. They are halved when memory runs out."""
BATCH_VALUES = {"cpu": 2**22, "mps": 2**22, "cuda": 2**24}
"""How many values are rendered between two reports of progress, and leave a GPU in one transfer."""
_FEWEST_PIXELS = 2**10


class Pixels(NamedTuple):
    """Views in memory."""

    views: NDArray
    """(..., Y, X) in the input's type, with its colours behind."""
    uncertainty: NDArray | None
    """(..., Y, X) in counts, if the settings ask for it."""

    @classmethod
    def allocate(cls, plan: Plan, shape: tuple[int, ...]) -> "Pixels":
        """Room for this shape of views."""
        view_shape = plan.sparse.view_shape
        views = np.empty(shape + view_shape, plan.sparse.data.dtype)
        if not plan.settings.uncertainty:
            return cls(views, None)
        return cls(views, np.zeros(shape + view_shape[:2], np.float32))

    def at(self, index: tuple[int, ...]) -> "Pixels":
        return Pixels(self.views[index], None if self.uncertainty is None else self.uncertainty[index])


def batch_length(plan: Plan, device: torch.device) -> int:
    """How many views are rendered together."""
    return max(BATCH_VALUES[device.type] // math.prod(plan.sparse.view_shape), 1)


class FrameMaker:
    """Makes any views of the time point and channel at `index`. The model starts when the first one needs it."""

    def __init__(self, plan: Plan, index: tuple[int, ...], model: Model, device: torch.device) -> None:
        self._plan = plan
        self._model = model
        self._device = device
        self._counts = np.asarray(plan.sparse.data[index])  # (V, U, Y, X)
        self._lit_views = [self._counts[v, u] for v, u in np.argwhere(plan.layout.lit)]
        self._gain = gain_for(self._lit_views[plan.layout.central])
        self._pixels = WORKING_PIXELS[device.type]
        self._frame: Frame | None = None
        self._renderer: Renderer | None = None

    def make(self, points: NDArray, result: Pixels, progress: Progress = no_progress) -> None:
        """Put the views at (N, 2) points of the layout into `result`."""
        layout = self._plan.layout
        given = layout.given_at(points)
        lit = layout.lit_at(points)
        new = np.flatnonzero(lit & (given == NONE))
        length = batch_length(self._plan, self._device)

        # A batch is stored once the next has been started, so that a GPU computes meanwhile.
        waiting: list[Callable[[], None]] = []
        for first in range(0, len(new), length):
            progress(first, len(new))
            batch = new[first : first + length]
            with computing():
                start = partial(self._start, points[batch], batch, result)
                waiting.append(shrinking(start, self._pixels, self._device, _FEWEST_PIXELS))
                if len(waiting) > 1:
                    waiting.pop(0)()
        with computing():
            for index in np.flatnonzero(given != NONE):
                copy(self._counts[divmod(given[index], layout.lit.shape[1])], result.views[index])
            for store in waiting:
                store()
        for index in np.flatnonzero(~lit & (given == NONE)):
            result.views[index] = self._blend(*points[index])
        progress(1, 1)

    def _start(self, points: NDArray, indices: NDArray, result: Pixels, pixels: int) -> Callable[[], None]:
        """Start to render some points. Call the answer to store them at these indices of `result`."""
        if self._frame is None:
            self._frame = self._uploaded()
        if self._renderer is None or pixels != self._pixels:
            self._pixels = pixels
            self._renderer = self._model(self._frame, pixels)
        views, uncertainty = self._renderer.render(points)
        if self._frame.non_negative:
            views = views.clamp(min=0)
        arrivals = [(download(views, self._gain, self._counts.dtype), result.views)]
        if uncertainty is not None and result.uncertainty is not None:
            arrivals.append((download(uncertainty, self._gain, result.uncertainty.dtype), result.uncertainty))

        def store() -> None:
            for wait, target in arrivals:
                for index, view in zip(indices, wait(), strict=True):
                    copy(view.reshape(target.shape[1:]), target[index])

        return store

    def _uploaded(self) -> Frame:
        views = upload(self._lit_views, self._gain, self._device)
        non_negative = self._counts.dtype.kind == "u"
        if self._counts.dtype.kind == "f":
            lowest, highest = torch.stack(torch.aminmax(views)).tolist()
            if not math.isfinite(highest - lowest):
                raise self._not_finite()
            non_negative = lowest >= 0
        guide = colour_guide(self._lit_views[self._plan.layout.central])
        return Frame(views, self._plan.layout, torch.from_numpy(guide).to(self._device), non_negative)

    def _not_finite(self) -> LapepiError:
        cells = np.argwhere(self._plan.layout.lit)
        v, u = cells[np.argmin([np.isfinite(view).all() for view in self._lit_views])]
        return LapepiError(
            f"View ({v}, {u}) of {self._plan.sparse.name} holds NaN or infinite values: "
            "replace them, for example with numpy.nan_to_num, or name it in dead_views."
        )

    def _blend(self, v: float, u: float) -> NDArray:
        """The bilinear mix of the views around a point on a grid, but for missing ones."""
        cells = [(row, column) for row in {math.floor(v), math.ceil(v)} for column in {math.floor(u), math.ceil(u)}]
        cells = [cell for cell in cells if not self._plan.layout.missing[cell]]
        weights = [(1 - abs(v - row)) * (1 - abs(u - column)) for row, column in cells]
        views = np.array([self._counts[cell] for cell in cells], np.result_type(self._counts, np.float32))
        return cast(np.tensordot(np.array(weights, views.dtype) / sum(weights), views, 1), self._counts.dtype)
