"""The models behind one interface: given a row of views, make the views at positions between them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor

from .. import weights
from .lapepi.fast import FastLapEPI
from .lapepi.network import SCALE, LapEPINet
from .legacy.conservation import Background, conserve
from .legacy.neighbours import Neighbours
from .legacy.network import FEW_LEVELS, LapFlow, Synthesis
from .legacy.triage import CORE, refine, worth
from .settings import Settings
from .workspace import Workspace

_RGB_TO_YCC = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])


class View(NamedTuple):
    pixels: Tensor
    """(colour, Y, X)."""
    uncertainty: Tensor | None = None
    """(1, Y, X)."""

    def turned(self) -> "View":
        return View(self.pixels.mT, None if self.uncertainty is None else self.uncertainty.mT)


class Scene(NamedTuple):
    """What is measured once for a whole frame."""

    area: int
    """The pixels of a view."""
    levels: int
    reach: float | None
    """The largest disparity worth searching for, where it was measured."""
    guide: Tensor
    """The weights of the colours in the grey picture that is matched."""
    brightness_range: float
    """Against which a change counts as worth refining for."""
    background: Background | None = None
    """Present for sparse fluorescence."""


class Request(NamedTuple):
    """For the views at fractional positions in a row of lit views, in which things move along X."""

    row: Callable[[int], Tensor]
    """Gives a (colour, Y, X) view by its index."""
    length: int
    positions: Sequence[float]


class Interpolator(ABC):
    whole_rows = False
    """Whether all positions of a row together cost about as much as one."""

    @abstractmethod
    def __call__(self, requests: Sequence[Request], scene: Scene) -> list[View]:
        """The views of all requests, in their order."""


class CrossFade(Interpolator):
    def __call__(self, requests: Sequence[Request], scene: Scene) -> list[View]:
        return [
            View(torch.lerp(row(int(at)), row(int(at) + 1), at % 1))
            for row, _, positions in requests
            for at in positions
        ]


class FlowInterpolator(Interpolator):
    def __init__(self, network: LapFlow, workspace: Workspace, settings: Settings) -> None:
        self._network, self._workspace = network, workspace
        self._uncertainty, self._refining = settings.uncertainty, settings.refine

    def __call__(self, requests: Sequence[Request], scene: Scene) -> list[View]:
        sources = []
        for row, length, at in ((row, length, at) for row, length, positions in requests for at in positions):
            near, way = (int(at), 1) if at % 1 <= 0.5 else (int(at) + 1, -1)
            outer = [int(0 <= near + way * step < length) for step in (-1, 2)]
            views = [partial(row, near + way * step) for step in (-outer[0], 0, 1, 1 + outer[1])]
            sources.append((views, [abs(at - near), *outer]))
        # Views that lack the same outer neighbour go into one batch, which can then leave it out.
        order = sorted(range(len(sources)), key=lambda index: sources[index][1][1:])
        sources = [sources[index] for index in order]

        def synthesize(batch: slice, pixels: int) -> list[View]:
            before, after = np.any([place[1:] for _, place in sources[batch]], 0).tolist()
            views = torch.stack([view() for row, _ in sources[batch] for view in row]).unflatten(0, (-1, 4))
            place = torch.tensor([place for _, place in sources[batch]], dtype=views.dtype).to(views.device)
            result = self._network(
                views,
                place[:, 0],
                place[:, 1:],
                scene.levels,
                guide=scene.guide,
                pixels=pixels,
                uncertainty=self._uncertainty,
                reach=scene.reach,
                fewer_rows=scene.levels <= FEW_LEVELS,
                span=slice(1 - before, 3 + after),
            )
            self._refine(result, views, Neighbours.at(place[:, 0], place[:, 1:]), scene)
            made = result.view
            if scene.background:
                made = conserve(made, views, place, scene.background, 2 ** max(scene.levels, 3))
            return list(map(View, made, result.uncertainty if self._uncertainty else [None] * len(views)))

        made = self._workspace.map(synthesize, len(sources), scene.area, cost=(1 + len(scene.guide)) / 2)
        return [made[index] for index in np.argsort(order)]

    def _refine(self, draft: Synthesis, views: Tensor, around: Neighbours, scene: Scene) -> None:
        refiner, forecaster = self._network.refiner, self._network.forecaster
        if not (refiner and forecaster) or self._refining == "never" or scene.levels == 1:
            return
        if self._refining == "always":
            shares = views.new_ones(len(views), *(-(-length // CORE) for length in views.shape[3:]))
        else:
            forecast = forecaster.foresee(draft.view, draft.motion, draft.state, draft.contrast, around)
            shares = worth(forecast, scene.brightness_range)
        half = torch.float16 if self._workspace.half else None
        drafted, reach = (draft.view, draft.motion, shares), 2**scene.levels
        refine(
            refiner, views, around, *drafted, reach=reach, guide=scene.guide, pixels=self._workspace.batch, half=half
        )


class EpiInterpolator(Interpolator):
    """LapEPI-net triples a row's views. Other scales triple it again and again, then resample along the angle."""

    whole_rows = True

    def __init__(self, network: FastLapEPI, workspace: Workspace) -> None:
        self._triple, self._workspace = network, workspace

    def __call__(self, requests: Sequence[Request], scene: Scene) -> list[View]:
        like = requests[0].row(0)
        colours, height, width = like.shape
        mixing = torch.eye(colours)
        if colours > 1:
            mixing[:3, :3] = _RGB_TO_YCC
        mixing, unmixing = mixing.to(like.device), mixing.inverse().to(like.device)
        rounds = [_rounds(request.positions) for request in requests]
        splines = [_spline(request, times).to(like.device) for request, times in zip(requests, rounds, strict=True)]
        results = [like.new_empty(len(request.positions), colours, height, width) for request in requests]

        def synthesize(batch: slice, pixels: int) -> list[None]:
            """The batch counts through the lines of pixels of one request after another."""
            for number in range(batch.start // height, min(-(-batch.stop // height), len(requests))):
                lines = slice(max(batch.start - number * height, 0), batch.stop - number * height)
                views = torch.stack([requests[number].row(view)[:, lines] for view in range(requests[number].length)])
                epis = torch.einsum("kc,acyx->kyax", mixing, views).flatten(0, 1)[:, None]
                for _ in range(rounds[number]):
                    epis = self._triple(epis)
                dense = (splines[number] @ epis[:, 0]).unflatten(0, (colours, -1))
                results[number][:, :, lines] = torch.einsum("ck,kyax->acyx", unmixing, dense)
            return []

        longest = (max(spline.shape[1] for spline in splines) + 2) // SCALE
        self._workspace.map(synthesize, len(requests) * height, colours * longest * width, cost=8)
        return [View(view) for views in results for view in views]


def _spline(request: Request, rounds: int) -> Tensor:
    """The weights that take the views of a row, once they have been tripled so often, to the positions."""
    knots = np.arange((request.length - 1) * SCALE**rounds + 1) / SCALE**rounds
    return torch.from_numpy(CubicSpline(knots, np.eye(len(knots)))(request.positions)).float()


def _rounds(positions: Sequence[float]) -> int:
    """How often to triple: once for thirds, else until the views are at least nine times as dense, and as asked."""
    thirds = np.multiply(positions, SCALE)
    if np.allclose(thirds, np.rint(thirds)):
        return 1
    finest = np.diff([0, *sorted(positions)]).min() if len(positions) > 1 else 1
    return max(2, math.ceil(math.log(1 / finest, SCALE) - 1e-6))


def interpolator_for(settings: Settings, workspace: Workspace) -> Interpolator:
    if settings.model == "linear":
        return CrossFade()
    header = settings.header()
    network = load_network(header.path, header.path.stat().st_mtime_ns, workspace.device, workspace.half)
    if isinstance(network, LapFlow):
        return FlowInterpolator(network, workspace, settings)
    return EpiInterpolator(network, workspace)


@lru_cache(maxsize=4)
def load_network(path: Path, modified: int, device: torch.device, half: bool = False) -> LapFlow | FastLapEPI:
    """Load once for each device. `modified` makes the cache notice a file that was trained again."""
    header = weights.read_header(None, path)
    with torch.inference_mode(False), torch.random.fork_rng([]):
        stored = LapFlow(**header.config) if header.model == "lapflow" else LapEPINet(**header.config)
        weights.load_into(stored, path)
        network = stored if isinstance(stored, LapFlow) else FastLapEPI(stored)
        if half:  # only layers that see normalized differences: the camera's counts never pass through them
            for part in (network.aligner.body, network.blender.body) if isinstance(network, LapFlow) else (network,):
                part.half()
        return network.to(device, memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
