"""Rendering any point with a model that only interpolates along one row of views."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from .interface import Frame, Rendered
from .routes import Between, Mean, Route, Router, Row

_SPARE_ROWS = 4
"""Rows that are kept beside one for each column. The next dense row then finds the columns filled in."""
_ROUNDING = 1e-6


class RowModel(Protocol):
    """Makes the views between evenly spaced ones."""

    reach: int | None
    """How many views it looks at on either side. None for whole rows, whose new views it then makes all at once."""

    def __call__(self, views: Tensor, places: Sequence[float], step: tuple[float, float]) -> Rendered:
        """The views at fractional indices of (A, colours, Y, X) ones, which lie a true (v, u) `step` apart."""
        ...


class RowRenderer:
    """Follows each point's route with a row model, and keeps the last rows that it made."""

    def __init__(self, model: RowModel, frame: Frame, scale: tuple[int, int]) -> None:
        self._model = model
        self._views = frame.views
        self._router = Router(frame.layout, scale)
        self._made: OrderedDict[tuple[Row, tuple[float, ...]], Rendered] = OrderedDict()
        self._most_rows = frame.layout.lit.shape[1] + _SPARE_ROWS

    def render(self, points: NDArray) -> Rendered:
        return _joined([self._follow(self._router.route(point)) for point in points])

    def _follow(self, route: Route) -> Rendered:
        """One view."""
        if isinstance(route, Between):
            return self._between(*route)
        if isinstance(route, Mean):
            return _mean_of(self._follow(route.first), self._follow(route.second))
        return Rendered(self._views[route, None])

    def _between(self, row: Row, at: float) -> Rendered:
        places: tuple[float, ...] = (at,)
        if self._model.reach is not None:
            first = max(int(at) + 1 - self._model.reach, 0)
            row = row._replace(views=row.views[first : int(at) + 1 + self._model.reach])
            places = (at - first,)
        elif (index := _dense_index(row, at)) is not None:
            made = self._interpolated(row, _dense_places(row))
            return Rendered(made.views[index, None])
        return self._interpolated(row, places)

    def _interpolated(self, row: Row, places: tuple[float, ...]) -> Rendered:
        if (row, places) not in self._made:
            sources = _joined([self._follow(route) for route in row.views])
            made = self._model(sources.views, places, row.step)
            self._made[row, places] = _inheriting(made, sources, places)
            if len(self._made) > self._most_rows:
                self._made.popitem(last=False)
        self._made.move_to_end((row, places))
        return self._made[row, places]


def cross_fade(views: Tensor, places: Sequence[float]) -> Tensor:
    """Interpolate (A, ...) views linearly at fractional indices."""
    return torch.stack([torch.lerp(views[int(at)], views[int(at) + 1], at % 1) for at in places])


def _mean_of(first: Rendered, second: Rendered) -> Rendered:
    """The mean of two renderings of the same views."""
    views, doubts = _joined([first, second])
    return Rendered(
        views.unflatten(0, (2, -1)).mean(0), None if doubts is None else doubts.unflatten(0, (2, -1)).mean(0)
    )


def _dense_places(row: Row) -> tuple[float, ...]:
    """Where the dense views lie that a row lacks."""
    steps = len(row.views) - 1
    return tuple(step + part / row.parts for step in range(steps) for part in range(1, row.parts))


def _dense_index(row: Row, at: float) -> int | None:
    """Which of `_dense_places` a place is, if any."""
    nearest = round(at * row.parts)
    step, part = divmod(nearest, row.parts)
    if part == 0 or abs(at * row.parts - nearest) > _ROUNDING:
        return None
    return step * (row.parts - 1) + part - 1


def _joined(parts: Sequence[Rendered]) -> Rendered:
    """All in one. Beside uncertain views, the measured ones have an uncertainty of zero."""
    views = torch.cat([part.views for part in parts])
    if all(part.uncertainty is None for part in parts):
        return Rendered(views)
    doubts = [torch.zeros_like(part.views[:, :1]) if part.uncertainty is None else part.uncertainty for part in parts]
    return Rendered(views, torch.cat(doubts))


def _inheriting(made: Rendered, sources: Rendered, places: Sequence[float]) -> Rendered:
    """What was uncertain in a view's sources stays so."""
    if made.uncertainty is None or sources.uncertainty is None:
        return made
    return Rendered(made.views, torch.hypot(made.uncertainty, cross_fade(sources.uncertainty, places)))
