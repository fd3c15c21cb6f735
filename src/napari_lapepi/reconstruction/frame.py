"""The hierarchical passes over one time point and channel.

Columns of measured views are filled in first. Each dense row then needs only its own views in those columns,
so rows can be made one at a time and in any order. Dark views take no part in any lit one.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray

from ..lightfield import cast
from ..parallax import colour_guide, measure_parallax
from .interpolators import CrossFade, Interpolator, Scene, View
from .plan import Plan
from .settings import levels_for
from .workspace import Workspace

Pixels = tuple[NDArray, NDArray | None]
"""Views in the input's type, and their uncertainty if it was asked for."""

_CACHED_BYTES = 128 * 2**20


class Frame:
    """Use it under `torch.inference_mode`."""

    def __init__(self, plan: Plan, index: tuple[int, ...], interpolator: Interpolator, workspace: Workspace) -> None:
        self._plan, self._interpolator, self._workspace = plan, interpolator, workspace
        sparse = plan.sparse
        self._source = sparse.views(index)
        self._lit = sparse.lit
        # Gains that are powers of two change no digit, and keep very dim or bright floats within float32.
        peak = float(np.abs(self._source[sparse.central_view]).max())
        self._gain = 2.0 ** -int(np.frexp(peak)[1])
        self._non_negative = sparse.data.dtype.kind == "f" and not any(
            (self._source[v, u] < 0).any() for v, u in np.argwhere(~sparse.missing)
        )
        guide = colour_guide(self._source[sparse.central_view])
        parallax = measure_parallax(self._source, sparse.lit)
        self._crossed = parallax.crossed
        self._scene = Scene(plan.settings.levels or levels_for(parallax.largest), workspace.upload(guide))

        self._filled: dict[tuple[int, int], View] = {}
        self._anchors: OrderedDict[tuple[float, int], View] = OrderedDict()
        rows = len(plan.positions[0]) if interpolator.whole_rows else 0
        self._capacity = max((rows + 1) * sparse.grid[1], _CACHED_BYTES // (4 * self._source[0, 0].size))
        self._filled = {(v, u): self._fill(v, u) for v, u in np.argwhere(sparse.missing).tolist()}
        self._lit = sparse.lit | sparse.missing

    def row(self, v: float, us: Sequence[float]) -> Callable[[], Pixels]:
        """Start on views at positions counted in sparse views. Call the result for their (len(us), Y, X) pixels."""
        lit = self._lit[int(np.floor(v))] & self._lit[int(np.ceil(v))]
        views = self._along(lambda u: self._anchor(v, u), lit, us, turn=self._crossed)
        pixels = torch.stack([view.pixels for view in views]).movedim(1, -1)
        pixels = self._workspace.download((pixels.clamp_(min=0) if self._non_negative else pixels).contiguous())
        doubts = None
        if self._plan.settings.uncertainty:
            doubts = self._workspace.download(torch.cat([_doubt(view) for view in views]))

        def finish() -> Pixels:
            result = cast(pixels().reshape(len(us), *self._source.shape[2:]) / self._gain, self._source.dtype)
            for index, u in enumerate(us):
                if v % 1 == 0 == u % 1 and not self._plan.sparse.missing[int(v), int(u)]:
                    result[index] = self._source[int(v), int(u)]
            return result, None if doubts is None else (doubts() / self._gain).astype(np.float32)

        return finish

    def forget(self) -> None:
        self._anchors.clear()

    def _anchor(self, v: float, u: int) -> View:
        """A view in a sparse column, kept for the other views of its row."""
        if (v, u) not in self._anchors:
            if v % 1 == 0:
                found = {v: self._filled.get((int(v), u)) or self._upload(int(v), u)}
            else:
                vs = self._plan.positions[0].tolist() if self._interpolator.whole_rows else []
                vs = vs if v in vs else [v]
                column = self._along(lambda row: self._anchor(row, u), self._lit[:, u], vs, turn=not self._crossed)
                found = dict(zip(vs, column, strict=True))
            self._anchors.update({(at, u): view for at, view in found.items()})
        self._anchors.move_to_end((v, u))
        while len(self._anchors) > self._capacity:
            self._anchors.popitem(last=False)
        return self._anchors[v, u]

    def _upload(self, v: int, u: int) -> View:
        view = self._source[v, u]
        return View(self._workspace.upload(np.moveaxis(np.atleast_3d(view), -1, 0) * self._gain))

    def _along(self, line: Callable[[int], View], lit: NDArray, positions: Sequence[float], turn: bool) -> list[View]:
        """Views along one row or column. Each unbroken run of lit views is interpolated by itself."""
        runs = np.cumsum(~lit)
        inputs: dict[int, torch.Tensor] = {}

        def pixels(index: int) -> torch.Tensor:
            if index not in inputs:
                inputs[index] = line(index).pixels.mT.contiguous() if turn else line(index).pixels
            return inputs[index]

        views = {at: line(int(at)) for at in positions if at % 1 == 0}
        between = [at for at in positions if at % 1]
        for run, group in groupby(between, lambda at: runs[int(at)] if lit[int(at)] and lit[int(at) + 1] else None):
            wanted = list(group)
            members = np.arange(len(lit)) if run is None else np.flatnonzero(lit & (runs == run))
            first = int(members[0])
            interpolator = CrossFade() if run is None else self._interpolator
            made = interpolator(
                lambda index, first=first: pixels(first + index),
                len(members),
                [at - first for at in wanted],
                self._scene,
            )  # type: ignore[misc]
            for at, view in zip(wanted, made, strict=True):
                view = view.turned() if turn else view
                if view.uncertainty is not None:  # what was uncertain in its sources stays so
                    inherited = torch.lerp(_doubt(line(int(at))), _doubt(line(int(at) + 1)), at % 1)
                    view = View(view.pixels, torch.hypot(view.uncertainty, inherited))
                views[at] = view
        return [views[at] for at in positions]

    def _fill(self, v: int, u: int) -> View:
        """A missing view: the mean of what its row and its column say, from the nearest views on both sides."""
        guesses = []
        for down, index, lit in ((True, v, self._lit[:, u]), (False, u, self._lit[v])):
            before, after = np.flatnonzero(lit[:index]), index + 1 + np.flatnonzero(lit[index + 1 :])
            if len(before) and len(after):
                gap = int(after[0] - before[-1])
                members = np.arange(before[-1] % gap, len(lit), gap)

                def line(k: int, down: bool = down, members: NDArray = members) -> View:
                    return self._upload(members[k], u) if down else self._upload(v, members[k])

                scene = self._scene
                if not self._plan.settings.levels:  # the wider gap multiplies the disparity
                    self._scene = scene._replace(levels=min(scene.levels + (gap - 1).bit_length(), 6))
                guesses += self._along(line, lit[members], [(index - members[0]) / gap], turn=down != self._crossed)
                self._scene = scene
        pixels = torch.stack([guess.pixels for guess in guesses]).mean(0)
        return View(pixels, torch.stack([_doubt(guess) for guess in guesses]).mean(0))


def _doubt(view: View) -> torch.Tensor:
    return torch.zeros_like(view.pixels[:1]) if view.uncertainty is None else view.uncertainty
