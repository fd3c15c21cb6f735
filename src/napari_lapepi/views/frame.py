"""The hierarchical passes over one time point and channel.

Columns of measured views are filled in first. Each dense row then needs only its own views in those columns,
so rows can be made one at a time and in any order. Dark views take no part in any lit one.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..calibration.parallax import colour_guide, measure_parallax
from ..core.arrays import cast
from .interpolators import Interpolator, Request, Scene, View
from .legacy.conservation import Background, background_level
from .legacy.triage import brightness_range
from .plan import Plan
from .settings import MAX_LEVELS, levels_for, reach_for
from .workspace import Workspace

Pixels = tuple[NDArray, NDArray | None]
"""Views in the input's type, and their uncertainty if it was asked for."""

_CACHED_BYTES = 64 * 2**20


class Line(NamedTuple):
    """A row or a column of the sparse grid."""

    view: Callable[[int], View]
    lit: NDArray[np.bool_]


class Frame:
    """Use it under `torch.inference_mode`."""

    def __init__(self, plan: Plan, index: tuple[int, ...], interpolator: Interpolator, workspace: Workspace) -> None:
        self._plan, self._interpolator, self._workspace = plan, interpolator, workspace
        sparse = plan.sparse
        self._source = sparse.frame(index)
        self._lit = sparse.lit | sparse.missing
        # Gains that are powers of two change no digit, and keep very dim or bright floats within float32.
        central = self._source[sparse.central_view]
        self._gain = 2.0 ** -int(np.frexp(float(np.abs(central).max()))[1])
        lowest = (self._source[v, u].min() for v, u in np.argwhere(sparse.lit))
        self._non_negative = central.dtype.kind == "f" and min(lowest, default=0) >= 0
        parallax = measure_parallax(self._source, sparse.lit)
        self._crossed = parallax.crossed
        levels = plan.settings.levels or levels_for(parallax.largest)
        reach = None if plan.settings.levels else max(reach_for(parallax.largest), 2**levels / 2)
        level, floor = background_level(central), 0 if self._non_negative or central.dtype.kind == "u" else -math.inf
        background = None if level is None else Background(level * self._gain, floor)
        guide = workspace.upload(colour_guide(central))
        area = math.prod(central.shape[:2])
        self._scene = Scene(area, levels, reach, guide, brightness_range(central) * self._gain, background)

        self._measured = lru_cache(maxsize=4 * sparse.grid[1])(partial(_upload, self._source, self._gain, workspace))
        self._filled = {(v, u): self._fill(v, u) for v, u in np.argwhere(sparse.missing).tolist()}
        self._anchors: dict[tuple[float, int], View] = {}

    def rows(self, vs: Sequence[float], us: Sequence[float]) -> Callable[[], Pixels]:
        """Start on views at positions counted in sparse views. Call the result for their (V, U, Y, X) pixels."""
        columns = self._lit.shape[1]
        reach = columns if self._interpolator.whole_rows else 2
        needed = [u for u in range(columns) if any(u == at or (at % 1 and abs(u - at) < reach) for at in us)]
        self._fill_columns([v for v in vs if v % 1], needed, in_order=len(us) > 1)
        lines = [Line(partial(self._anchor, v), self._lit[math.floor(v)] & self._lit[math.ceil(v)]) for v in vs]
        views = [view for row in self._along(lines, us, self._crossed, self._scene) for view in row]
        pixels = self._workspace.download([view.pixels.movedim(0, -1) for view in views])
        doubts = self._workspace.download([*map(_doubt, views)]) if self._plan.settings.uncertainty else None

        def finish() -> Pixels:
            result = np.empty((len(vs), len(us), *self._source.shape[2:]), self._source.dtype)
            for (row, column), values in zip(np.ndindex(len(vs), len(us)), pixels(), strict=True):
                result[row, column] = self._in_counts(vs[row], us[column], values)
            return result, None if doubts is None else np.reshape([*doubts()], result.shape[:4]) / self._gain

        return finish

    def forget(self) -> None:
        self._anchors.clear()

    def _in_counts(self, v: float, u: float, values: NDArray) -> NDArray:
        if v % 1 == 0 == u % 1 and not self._plan.sparse.missing[int(v), int(u)]:
            return self._source[int(v), int(u)]
        values = np.divide(values, self._gain, dtype=np.result_type(self._source, values))
        values = cast(values.clip(0, out=values) if self._non_negative else values, self._source.dtype)
        return values.reshape(self._source.shape[2:])

    def _given(self, v: int, u: int) -> View:
        return self._filled.get((v, u)) or self._measured(v, u)

    def _anchor(self, v: float, u: int) -> View:
        return self._anchors[v, u] if v % 1 else self._given(int(v), u)

    def _fill_columns(self, rows: Sequence[float], columns: Sequence[int], in_order: bool) -> None:
        """Make the views of these rows in these sparse columns, and keep them for the rest of the rows."""
        if not (lacking := [place for place in product(rows, columns) if place not in self._anchors]):
            return
        vs, columns = sorted({v for v, _ in lacking}), sorted({u for _, u in lacking})
        planned = self._plan.positions[0].tolist()
        if self._interpolator.whole_rows and vs[0] in planned:
            vs = planned
        else:
            if in_order and len(lacking) % 2:  # taking the next row along gives every core an equal share
                vs += [v for v in planned if v % 1 and v > vs[-1]][:1]
            if len(self._anchors) * 4 * self._source[0, 0].size > _CACHED_BYTES:
                self._anchors = {place: view for place, view in self._anchors.items() if place[0] in rows}
        lines = [Line(partial(self._given, u=u), self._lit[:, u]) for u in columns]
        for u, views in zip(columns, self._along(lines, vs, not self._crossed, self._scene), strict=True):
            self._anchors |= {(at, u): view for at, view in zip(vs, views, strict=True) if at % 1}

    def _along(self, lines: Sequence[Line], positions: Sequence[float], turn: bool, scene: Scene) -> list[list[View]]:
        """The views at these positions on each line. Each unbroken run of lit views is interpolated by itself."""
        requests, owners = [], []
        results: list[dict[float, View]] = [{} for _ in lines]
        for (view, lit), result in zip(lines, results, strict=True):
            runs = np.cumsum(~lit)
            within: dict[int, list[float]] = {}
            for at in positions:
                before = int(at)
                if at == before:
                    result[at] = view(before)
                elif lit[before] and lit[before + 1]:
                    within.setdefault(runs[before], []).append(at)
                else:
                    result[at] = View(torch.lerp(view(before).pixels, view(before + 1).pixels, at % 1))
            for run, wanted in within.items():
                members = np.flatnonzero(lit & (runs == run)).tolist()
                pixels = cache(partial(_pixels, view, members[0], turn))
                requests.append(Request(pixels, len(members), [at - members[0] for at in wanted]))
                owners += [(view, result, at) for at in wanted]

        answers = self._interpolator(requests, scene) if requests else []
        for (view, result, at), made in zip(owners, answers, strict=True):
            result[at] = made = made.turned() if turn else made
            if made.uncertainty is not None:  # what was uncertain in its sources stays so
                inherited = torch.lerp(_doubt(view(int(at))), _doubt(view(int(at) + 1)), at % 1)
                result[at] = View(made.pixels, torch.hypot(made.uncertainty, inherited))
        return [[result[at] for at in positions] for result in results]

    def _fill(self, v: int, u: int) -> View:
        """A missing view: the mean of what its column and its row say, from the nearest views on both sides."""
        lit, guesses = self._plan.sparse.lit, []
        for down, index, line in (
            (True, v, Line(lambda row: self._measured(row, u), lit[:, u])),
            (False, u, Line(lambda column: self._measured(v, column), lit[v])),
        ):
            before, after = np.flatnonzero(line.lit[:index]), np.flatnonzero(line.lit[index:])
            if len(before) and len(after):
                gap = index + int(after[0] - before[-1])
                first = int(before[-1]) % gap
                wider = 0 if self._plan.settings.levels else (gap - 1).bit_length()  # a gap multiplies the disparity
                scene = self._scene._replace(levels=min(self._scene.levels + wider, MAX_LEVELS), reach=None)
                position, turn = (index - first) / gap, down != self._crossed
                guesses += self._along([_every(line, first, gap)], [position], turn, scene)[0]
        pixels, doubts = [guess.pixels for guess in guesses], [_doubt(guess) for guess in guesses]
        return View(torch.stack(pixels).mean(0), torch.stack(doubts).mean(0))


def _upload(source: NDArray, gain: float, workspace: Workspace, v: int, u: int) -> View:
    view = np.moveaxis(np.atleast_3d(source[v, u]), -1, 0)
    return View(workspace.upload(np.multiply(view, gain, dtype=np.result_type(view, np.float32))))


def _every(line: Line, first: int, gap: int) -> Line:
    return Line(lambda index: line.view(first + index * gap), line.lit[first::gap])


def _pixels(view: Callable[[int], View], first: int, turn: bool, index: int) -> torch.Tensor:
    pixels = view(first + index).pixels
    return pixels.mT.contiguous() if turn else pixels


def _doubt(view: View) -> torch.Tensor:
    return torch.zeros_like(view.pixels[:1]) if view.uncertainty is None else view.uncertainty
