"""Choosing and loading the model that the settings name."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from .. import weights
from ..compute.memory import keep_scratch_memory
from .interface import Frame, Model, Rendered, Renderer
from .lapepi.fast import FastLapEPI
from .lapepi.network import LapEPINet
from .lapepi.rows import LapEPIRows
from .lapflow import LapFlow, Scene
from .lapflow_rows.network import LapFlow as RowNetwork
from .lapflow_rows.rows import MOST_LEVELS, LapFlowRows
from .linear import CrossFade
from .rows import RowRenderer, mean_of
from .settings import Settings, is_row_network


def load_model(settings: Settings, device: torch.device) -> Model:
    """The model, with its weights on the device. Call this, and all that it returns, inside `computing`."""
    if settings.model == "linear":
        return partial(_linear, settings)
    header = settings.header()
    keep_scratch_memory()
    network = _load_network(header.path, header.path.stat().st_mtime_ns, device)
    if settings.model == "lapepi":
        return partial(_lapepi, network, settings)
    if is_row_network(header):
        return partial(_lapflow_rows, network, settings)
    if settings.weights is None:
        return partial(_shipped_lapflow, network, settings)
    return partial(_LapFlowRenderer, network, settings)


def _shipped_lapflow(network: LapFlow, settings: Settings, frame: Frame, pixels: int) -> Renderer:
    """The scene network. Views that it refines are averaged with the row network's, where that can make them."""
    anywhere = _LapFlowRenderer(network, settings, frame, pixels)
    layout = frame.layout
    on_a_square_grid = layout.even and not layout.scattered and not layout.skewed
    reach = 2**settings.levels if settings.levels else anywhere.scene.disparity
    # The row network has too few views to follow a dim cell through the noise, and smears it.
    suits_rows = on_a_square_grid and reach <= 2**MOST_LEVELS and not anywhere.scene.mostly_empty
    if not (anywhere.scene.refines and suits_rows):
        return anywhere
    row_network = _load_network(weights.ROW_WEIGHTS, 0, frame.views.device)
    return _Mean(anywhere, _lapflow_rows(row_network, settings, frame, pixels))


class _Mean:
    """Two models that err in different ways, so that their mean is better than either."""

    def __init__(self, first: Renderer, second: Renderer) -> None:
        self._first = first
        self._second = second

    def render(self, points: NDArray) -> Rendered:
        return mean_of(self._first.render(points), self._second.render(points))


class _LapFlowRenderer:
    def __init__(self, network: LapFlow, settings: Settings, frame: Frame, pixels: int) -> None:
        self._layout = frame.layout
        self._uncertainty = settings.uncertainty
        positions = frame.layout.positions
        self.scene = Scene(network, frame.views, positions, settings.levels, frame.guide, settings.refine, pixels)

    def render(self, points: NDArray) -> Rendered:
        return Rendered(*self.scene.render(self._layout.positions_of(points), self._uncertainty))


def _linear(settings: Settings, frame: Frame, pixels: int) -> Renderer:
    return RowRenderer(CrossFade(), frame, settings.scale)


def _lapepi(network: FastLapEPI, settings: Settings, frame: Frame, pixels: int) -> Renderer:
    return RowRenderer(LapEPIRows(network, pixels), frame, settings.scale)


def _lapflow_rows(network: RowNetwork, settings: Settings, frame: Frame, pixels: int) -> Renderer:
    return RowRenderer(LapFlowRows(network, settings, frame, pixels), frame, settings.scale)


@lru_cache(maxsize=4)
def _load_network(path: Path, modified: int, device: torch.device) -> Any:
    """Load once for each device. `modified` makes the cache notice a file that was trained again."""
    header = weights.read_header(None, path)
    network: Any
    with torch.random.fork_rng([]):  # new layers draw their first weights from the caller's random numbers
        if header.model == "lapepi":
            network = LapEPINet(**header.config)
            weights.load_into(network, path)
            network = FastLapEPI(network)
            if device.type == "cuda":  # its layers see only normalized differences, never the camera's counts
                network.half()
        elif is_row_network(header):
            network = RowNetwork(**header.config)
            weights.load_into(network, path)
        else:
            network = LapFlow.load(header)
            if device.type == "cuda":
                network.halve_precision()
    return network.to(device, memory_format=torch.channels_last).requires_grad_(False)
