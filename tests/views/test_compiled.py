"""The compiled loops, each against the plain PyTorch that it stands in for."""

import os
import subprocess
import sys
from functools import cache

import numba
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from scenes import sheet
from torch import nn

from napari_lapepi import weights
from napari_lapepi.views import filters
from napari_lapepi.views.compiled import functions, resampling
from napari_lapepi.views.compiled.convolution import Convolution
from napari_lapepi.views.compiled.kernels import Floats1, Floats5, kernel, planes_of, state_of
from napari_lapepi.views.compiled.lanes import LANES
from napari_lapepi.views.compiled.lapflow import CompiledLapFlow
from napari_lapepi.views.compiled.memory import load, store
from napari_lapepi.views.compiled.winograd import Winograd
from napari_lapepi.views.lapflow import LapFlow
from napari_lapepi.views.neighbours import SPANS, Neighbours
from napari_lapepi.views.refiner import Tiles

lengths = st.integers(1, 50)


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(shape).standard_normal(shape, np.float32))


def close(made, wanted, tolerance=1e-4):
    np.testing.assert_allclose(made, wanted, atol=tolerance, rtol=tolerance)


@cache
def networks(shipped):
    """The shipped weights, or random ones of widths that fill no whole lanes."""
    torch.manual_seed(0)
    header = weights.read_header("lapflow")
    plain = (LapFlow(**header.config) if shipped else LapFlow(7, 20, 9)).requires_grad_(False)
    if shipped:
        weights.load_into(plain, header.path)
    else:
        for parameter in plain.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    return plain, CompiledLapFlow(plain)


def row_of(height, width, colours, span):
    """Two translucent sheets, as the arguments of `LapFlow.forward`."""
    shape = max(height, 2), width
    layers = [(sheet((2, 4), shape, 3, seed=c) + sheet((2, 4), shape, -2, seed=9))[:, :, :height] for c in range(3)]
    outer = torch.tensor([[span[0] == 0, span[1] == 4], [span[0] == 0, False]]).float()
    views = torch.from_numpy(np.stack(layers[:colours], 2))
    views = torch.stack([row[[1 - int(a), 1, 2, 2 + int(b)]] for row, (a, b) in zip(views, outer, strict=True)])
    return views, torch.tensor([1 / 3, 0.5]), outer


@given(
    lengths, lengths, st.sampled_from([1, 3]), st.sampled_from(SPANS), st.integers(1, 6), st.booleans(), st.booleans()
)
@example(1, 1, 1, SPANS[0], 2, True, True)
@example(33, 260, 3, SPANS[0], 6, False, True)
def test_the_draft_and_its_forecast(height, width, colours, span, levels, fewer_rows, shipped):
    levels = min(levels, max(width.bit_length() - 2, 2))  # on a level of a few pixels, rounding errors grow
    (plain, compiled), inputs = networks(shipped), row_of(height, width, colours, span)
    options = {"fewer_rows": fewer_rows, "span": slice(*span), "guide": torch.tensor([0.2, 0.7, 0.1])[:colours]}
    wanted, made = (network(*inputs, levels, **options) for network in (plain, compiled))
    close(made.view, wanted.view)
    close(made.uncertainty, wanted.uncertainty)
    close(made.contrast, wanted.contrast)
    close(made.motion, wanted.motion, 5e-3)
    close(made.state, wanted.state, 5e-3)

    signs = wanted.view, wanted.motion, wanted.state, wanted.contrast, Neighbours.at(*inputs[1:])
    close(compiled.forecaster.foresee(*signs).log(), plain.forecaster.foresee(*signs).log())


@given(lengths, lengths, st.integers(0, 20), st.sampled_from([1, 3]), st.sampled_from(SPANS), st.booleans())
def test_the_refiner(height, width, left, colours, span, shipped):
    (plain, compiled), (views, *place) = networks(shipped), row_of(height, width + left, colours, span)
    made, around = plain(views, *place, 3), Neighbours.at(*place)
    tiles = Tiles(views, torch.tensor([left] * 2), made.view[..., left:], made.motion[..., left:], *around[:2])
    close(compiled.refiner.change(tiles), plain.refiner.change(tiles))


@given(lengths, lengths, st.booleans(), st.booleans())
def test_resampling(height, width, rows, columns):
    images, shape = noise(2, 3, height, width), (height + rows * (height - columns), width + columns * (width - rows))
    close(resampling.shrink(images.numpy(), rows, columns), filters.shrink(images, rows, columns), 1e-6)
    close(resampling.enlarge(images.numpy(), shape), filters.enlarge(images, shape), 1e-6)
    close(planes_of(resampling.enlarge_state(state_of(images), shape)), filters.enlarge(images, shape), 1e-6)
    close(planes_of(resampling.halve_state(state_of(images))), filters.halve(images), 1e-6)
    for name in ("halve", "oversample", "smooth", "surround"):
        close(getattr(resampling, name)(images.numpy()), getattr(filters, name)(images), 1e-6)


@given(lengths, lengths, st.integers(1, 4), st.integers(1, 2), st.integers(0, 14), st.booleans())
def test_convolving(inputs, outputs, size, stride, spare, planar):
    torch.manual_seed(0)
    layer = nn.Conv2d(inputs, outputs, size, stride).requires_grad_(False)
    source, shift, gain = noise(2, inputs, size + 2, size + spare), noise(2, outputs), noise(2, outputs).flip(1)
    given = source.numpy() if planar else state_of(source)
    made = Convolution.of(layer)(given, planar=planar, shift=shift.numpy(), relu=True, gain=gain.numpy())
    close(planes_of(made)[:, :outputs], (layer(source) + shift[..., None, None]).relu() * (1 + gain[..., None, None]))


@given(lengths, lengths, st.sampled_from([16, 48]), st.tuples(st.integers(1, 3), st.integers(1, 3)))
def test_winograd(height, width, channels, dilation):
    torch.manual_seed(0)
    layer = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation).requires_grad_(False)
    state = noise(2, channels, height, width)
    close(planes_of(Winograd(layer)(state_of(state), residual=True)), state + layer(state).relu())


@pytest.mark.parametrize(
    ("series", "exact", "start", "stop"),
    [
        (functions.exp, np.exp, -200, 0),
        (functions.log, np.log, 0.05, 54),
        (functions.cos_of_turns, lambda turns: np.cos(2 * np.pi * turns), -3, 3),
    ],
)
def test_series(series, exact, start, stop):
    @numba.njit
    def apply(values, result):
        for x in range(0, len(values), LANES):
            store(result, (x,), series(load(values, (x,))))

    values, result = np.linspace(start, stop, 9999, dtype=np.float32), np.zeros(9999, np.float32)
    apply(values, result)
    close(result, exact(values.astype(float)), 5e-6)


def test_sampling_stays_within_the_view_wherever_it_is_sent():
    @kernel
    def look(views: Floats5, places: Floats1) -> None:
        store(places, (0,), functions.sample(views, 1, 0, 0, load(places, (0,)), load(places, (0,))))

    views = np.full((3, 1, 1, 2, 2), np.nan, np.float32)
    views[1] = [[1, 2], [3, 4]]
    places = np.array([np.nan, -np.inf, -1e30, 0.5, 1, 1e30, np.inf], np.float32)
    look(views, places)
    assert places.tolist() == [1, 1, 1, 2.5, 4, 4, 4]


@pytest.mark.parametrize("failing", ["enable_caching", "save_overload"])
def test_kernels_run_where_nothing_can_be_cached(failing, monkeypatch, tmp_path):
    def refuse(*arguments):
        raise RuntimeError("no locator available") if failing == "enable_caching" else OSError(28, "No space left")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(
        numba.core.caching.Cache if "save" in failing else numba.core.dispatcher.Dispatcher, failing, refuse
    )

    @kernel
    def double(values: Floats1) -> None:
        store(values, (0,), 2 * load(values, (0,)))

    double(values := np.ones(3, np.float32))
    assert values.tolist() == [2, 2, 2]
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_cpu_without_wide_vectors_gets_the_same(tmp_path):
    """There, sums are taken in two halves, and LLVM spells masked loads and stores out."""
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", __file__, "-k", "draft or refiner"]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert "2 passed" in run.stdout, run.stdout
