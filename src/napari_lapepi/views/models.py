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
from .lapflow_rows.rows import LapFlowRows
from .linear import CrossFade
from .rows import RowRenderer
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
    return partial(_LapFlowRenderer, network, settings)


class _LapFlowRenderer:
    def __init__(self, network: LapFlow, settings: Settings, frame: Frame, pixels: int) -> None:
        self._layout = frame.layout
        self._uncertainty = settings.uncertainty
        positions = frame.layout.positions
        self._scene = Scene(network, frame.views, positions, settings.levels, frame.guide, settings.refine, pixels)

    def render(self, points: NDArray) -> Rendered:
        return Rendered(*self._scene.render(self._layout.positions_of(points), self._uncertainty))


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
