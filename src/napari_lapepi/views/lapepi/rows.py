"""LapEPI-net on a row of views: any colours, any direction and any scale."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..interface import Rendered
from ..shear import Shear
from .fast import FastLapEPI
from .network import SCALE

_RGB_TO_YCC = [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
_CPU_PIXELS = 16_000
"""On a CPU, the features of so many pixels still fit the cache."""
_ROUNDING = 1e-6


class LapEPIRows:
    """A `RowModel`. The network triples the views, so other scales triple them again and resample along the angle."""

    reach: int | None = None

    def __init__(self, network: FastLapEPI, pixels: int) -> None:
        self._triple = network
        self._pixels = pixels

    def __call__(self, views: Tensor, places: Sequence[float], step: tuple[float, float]) -> Rendered:
        shear = Shear(step, views)
        views = _mixed(shear.level(views), to_ycc=True)
        count, colours, height, width = views.shape
        epis = views.permute(1, 2, 0, 3).reshape(colours * height, 1, count, width)

        rounds = _rounds(places)
        spline = _spline(count, rounds, tuple(places), views.device)  # (place, view after tripling)
        pixels = min(self._pixels, _CPU_PIXELS) if views.is_cpu else self._pixels
        last_input = (count - 1) * SCALE ** (rounds - 1) + 1
        batches = min(math.ceil(len(epis) * last_input * width / pixels), len(epis))

        made = views.new_empty(len(places), colours * height, width)
        for batch, part in zip(epis.tensor_split(batches), made.tensor_split(batches, 1), strict=True):
            for _ in range(rounds):
                batch = self._triple(batch)
            part.copy_((spline @ batch[:, 0]).transpose(0, 1))
        return Rendered(shear.restore(_mixed(made.unflatten(1, (colours, height)), to_ycc=False)))


def _mixed(views: Tensor, to_ycc: bool) -> Tensor:
    """(N, colours, Y, X) views from RGB to luminance and chroma, or back. Grey and alpha stay as they are."""
    if views.shape[1] == 1:
        return views
    matrix = torch.eye(views.shape[1])
    matrix[:3, :3] = torch.tensor(_RGB_TO_YCC)
    if not to_ycc:
        matrix = matrix.inverse()
    return torch.einsum("kc,ncyx->nkyx", matrix.to(views.device), views)


def _rounds(places: Sequence[float]) -> int:
    """How often to triple: once for thirds, else until the views are nine times as dense, and as dense as asked."""
    thirds = np.multiply(places, SCALE)
    if np.allclose(thirds, np.rint(thirds)):
        return 1
    if len(places) == 1:
        return 2
    finest = np.diff([0, *places]).min()
    return max(2, math.ceil(math.log(1 / finest, SCALE) - _ROUNDING))


@lru_cache(maxsize=64)
def _spline(count: int, rounds: int, places: tuple[float, ...], device: torch.device) -> Tensor:
    """The weights that take so many views, once they have been tripled so often, to the places."""
    from scipy.interpolate import CubicSpline  # slow to import, and the default model never needs it

    knots = np.arange((count - 1) * SCALE**rounds + 1) / SCALE**rounds
    return torch.from_numpy(CubicSpline(knots, np.eye(len(knots)))(places)).float().to(device)
