"""Batches, lazy results, progress, memory and devices: none of them changes a view."""

import gc
import threading

import numpy as np
import pytest
import torch
from scenes import counts, error, sheet

import napari_lapepi as lapepi
from napari_lapepi.views import band, engine, frame
from napari_lapepi.views.estimate import estimate_seconds
from napari_lapepi.views.lapepi.fast import FastLapEPI
from napari_lapepi.views.plan import Plan

networks = pytest.mark.parametrize("model", ["lapflow", "lapepi"])


class Spy:
    """Stands between the engine and any model, and notes what is asked of it."""

    def __init__(self, monkeypatch):
        self.points = []
        self.starts = []
        self.before_rendering = lambda pixels: None
        self._load = engine.load_model
        monkeypatch.setattr(engine, "load_model", self._load_model)

    def _load_model(self, settings, device):
        model = self._load(settings, device)
        return lambda views, pixels: self._watched(model(views, pixels), pixels)

    def _watched(self, renderer, pixels):
        render = renderer.render

        def watched(points):
            self.before_rendering(pixels)
            self.points += points.tolist()
            return render(points)

        self.starts.append(pixels)
        renderer.render = watched
        return renderer


@pytest.fixture
def spy(monkeypatch):
    return Spy(monkeypatch)


@networks
def test_little_working_memory_leaves_no_seam(model, monkeypatch):
    views = sheet((1, 3), (301, 45), 6) + sheet((1, 3), (301, 45), -2, seed=1)
    whole = lapepi.reconstruct(views, model=model, device="cpu").data
    monkeypatch.setitem(band.WORKING_PIXELS, "cpu", 2500)
    np.testing.assert_allclose(lapepi.reconstruct(views, model=model, device="cpu").data, whole, atol=3e-4)


@networks
@pytest.mark.parametrize("lazy", [True, "rows"])
def test_a_lazy_result_equals_the_eager_one(model, lazy):
    field = lapepi.LightField(np.stack([sheet((3, 2), (12, 20), seed=t) for t in range(2)]), "TVUYX")
    eager, deferred = (
        lapepi.reconstruct(field, (2, 4), model=model, lazy=flag, device="cpu") for flag in (False, lazy)
    )
    np.testing.assert_allclose(deferred.data[1, 3, 1], eager.data[1, 3, 1], atol=1e-4)
    np.testing.assert_allclose(deferred.data, eager.data, atol=1e-4)


@networks
@pytest.mark.parametrize(("lazy", "length"), [(False, 3), ("rows", 3), ("rows", 11)])
def test_it_does_not_matter_how_many_views_are_made_together(model, lazy, length, monkeypatch):
    views = sheet((3, 3), (12, 20))
    options = {"scale": 2, "model": model, "uncertainty": model == "lapflow", "device": "cpu"}
    whole = lapepi.reconstruct(views, **options)
    monkeypatch.setitem(frame.BATCH_VALUES, "cpu", length * 12 * 20)
    parts = lapepi.reconstruct(views, lazy=lazy, **options)
    np.testing.assert_allclose(parts.data, whole.data, atol=1e-4)
    if whole.uncertainty:
        np.testing.assert_allclose(parts.uncertainty.data, whole.uncertainty.data, atol=1e-4)


@networks
def test_a_large_frame_goes_to_the_device_in_bands_and_is_as_good(model, monkeypatch):
    truth = sheet((13, 3), (24, 24), 1)
    options = {"scale": 2, "model": model, "dead_views": [(3, 1)], "device": "cpu"}
    whole = lapepi.reconstruct(truth[::2, ::2], **options).data
    sizes = []
    upload = band.upload
    monkeypatch.setattr(band, "upload", lambda views, *rest: sizes.append(len(views)) or upload(views, *rest))
    monkeypatch.setattr(band, "MOST_VALUES", 5 * 2 * 24 * 24)
    banded = lapepi.reconstruct(truth[::2, ::2], **options).data
    assert sizes == [7, 9, 7]
    assert error(banded, truth, 4) < 1.5 * error(whole, truth, 4)
    lazy = lapepi.reconstruct(truth[::2, ::2], lazy=True, **options).data
    np.testing.assert_allclose(lazy[[3, 9], 1], banded[[3, 9], 1], atol=1e-4)


def test_a_lazy_view_is_computed_only_when_asked_for_and_only_once(spy):
    dense = lapepi.reconstruct(sheet((9, 9), (12, 12)), 16, lazy=True, uncertainty=True)
    np.asarray(dense.data[32, 48])
    assert not spy.starts
    for field in (dense, dense.uncertainty, dense):
        np.asarray(field.data[72, 68])
    assert spy.points == [[4.5, 4.25]]


def test_the_papers_network_runs_once_along_each_column_and_each_row(monkeypatch):
    shapes = []
    forward = FastLapEPI.forward
    monkeypatch.setattr(FastLapEPI, "forward", lambda self, epis: shapes.append(epis.shape[2:]) or forward(self, epis))
    monkeypatch.setitem(frame.BATCH_VALUES, "cpu", 1)
    lapepi.reconstruct(sheet((3, 4), (12, 20)), model="lapepi", device="cpu")
    assert sorted(shapes) == [(3, 12)] * 4 + [(4, 20)] * 7


def test_no_two_threads_compute_at_once(spy):
    busy = threading.Lock()
    overlaps = []

    def hold(pixels):
        if busy.acquire(blocking=False):
            threading.Event().wait(0.01)
            busy.release()
        else:
            overlaps.append(pixels)

    spy.before_rendering = hold
    first, second = (lapepi.reconstruct(sheet((2, 2)), 3, model="linear", lazy=True).data for _ in range(2))
    (first - second).compute(num_workers=4)
    assert len(spy.points) == 24
    assert not overlaps


def test_progress_rises_to_its_total_and_can_cancel(spy, monkeypatch):
    monkeypatch.setitem(frame.BATCH_VALUES, "cpu", 10 * 32 * 40)
    shares = []
    lapepi.reconstruct(sheet(), model="linear", device="cpu", progress=lambda done, total: shares.append(done / total))
    assert shares == [0, 0.25, 0.5, 0.75, 1]

    def cancel(done, total):
        if done:
            raise lapepi.Cancelled

    spy.points.clear()
    with pytest.raises(lapepi.Cancelled):
        lapepi.reconstruct(sheet(), model="linear", device="cpu", progress=cancel)
    assert len(spy.points) == 10


def test_running_out_of_memory_halves_the_work_until_it_fits(spy):
    views = sheet((2, 2))
    wanted = lapepi.reconstruct(views, 2, device="cpu").data
    limit = 2**18

    def cramp(pixels):
        if pixels > limit:
            raise torch.OutOfMemoryError("CUDA out of memory")

    spy.before_rendering = cramp
    spy.starts.clear()
    np.testing.assert_allclose(lapepi.reconstruct(views, 2, device="cpu").data, wanted, atol=1e-4)
    assert spy.starts == [2**20, 2**19, 2**18]
    limit = 0
    with pytest.raises(torch.OutOfMemoryError):
        lapepi.reconstruct(views, 2, device="cpu")


def test_the_result_names_the_device_that_made_it():
    device = lapepi.reconstruct(sheet(), model="linear").settings["device"]
    assert device != "auto"
    assert torch.device(device).type in ("cpu", "cuda", "mps")


@networks
def test_the_callers_seed_and_threads_are_left_alone(model, tmp_path):
    fresh = tmp_path / "weights.safetensors"  # a network that is not loaded yet draws random numbers
    fresh.write_bytes(lapepi.Settings(model=model).header().path.read_bytes())
    threads = torch.get_num_threads()
    state = torch.get_rng_state()
    lapepi.reconstruct(sheet((1, 2)), weights=fresh)
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_keywords_win_over_a_settings_object():
    settings = lapepi.Settings(scale=4, model="linear", every=2)
    dense = lapepi.reconstruct(sheet(), 2, settings=settings)
    assert (dense.grid, dense.settings["model"]) == ((3, 3), "linear")
    assert lapepi.reconstruct(sheet(), (3, 3), every=1, settings=settings).grid == (7, 7)


def test_the_estimated_time_goes_with_the_new_pixels(monkeypatch):
    ticks = iter(range(100))
    monkeypatch.setattr("napari_lapepi.views.estimate.time", type("Clock", (), {"perf_counter": ticks.__next__}))
    field = lapepi.LightField(np.ones((5, 5, 5, 192, 96), np.uint8), "TVUYX")
    plan = Plan.of(field, lapepi.Settings(model="linear"))
    assert estimate_seconds(plan, torch.device("cpu")) == pytest.approx(5 * 2 * (169 - 25) / (49 - 9))


@pytest.mark.cuda
@networks
@pytest.mark.parametrize("lazy", [False, True, "rows"])
def test_cuda_agrees_with_the_cpu(model, lazy):
    truth = counts(sheet((7, 7), (96, 128), 1.5))
    cpu, gpu = (lapepi.reconstruct(truth[::3, ::3], model=model, device=d, lazy=lazy) for d in ("cpu", "cuda"))
    assert gpu.settings["device"] == "cuda:0"
    assert abs(20 * np.log10(error(gpu.data, truth) / error(cpu.data, truth))) < 0.1
    np.testing.assert_array_equal(gpu.data[::3, ::3], truth[::3, ::3])


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", ">u2", "i4", "f4", "f8"])
@pytest.mark.parametrize("colour", [(), (3,)])
def test_every_type_comes_back_from_cuda_in_overlapping_batches(dtype, colour, monkeypatch):
    monkeypatch.setitem(frame.BATCH_VALUES, "cuda", 3 * 200 * 300)
    views = (np.random.default_rng(0).integers(0, 60, (3, 3, 200, 300, *colour)) * 4).astype(dtype)
    cpu, gpu = (lapepi.reconstruct(views, 2, model="linear", device=d).data for d in ("cpu", "cuda"))
    np.testing.assert_array_equal(gpu, cpu)


@pytest.mark.cuda
@networks
def test_cuda_goes_on_when_its_memory_is_short(model):
    views = sheet((3, 3), (768, 1024))
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 9e8
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        cramped = lapepi.reconstruct(views, model=model, device="cuda").data
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert error(cramped, lapepi.reconstruct(views, model=model, device="cuda").data) < 1e-3
