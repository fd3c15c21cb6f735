import threading
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from scenes import counts, error, sheet, slats

import napari_lapepi as lapepi
from napari_lapepi.views import engine, workspace
from napari_lapepi.views.frame import Frame
from napari_lapepi.views.interpolators import Request, Scene, interpolator_for
from napari_lapepi.views.legacy.conservation import Background
from napari_lapepi.views.legacy.network import LapFlow

networks = pytest.mark.parametrize("model", ["lapflow", "lapepi"])


@networks
def test_small_batches_and_strips_leave_no_seam(model, monkeypatch):
    views = sheet((1, 3), (301, 45), 6) + sheet((1, 3), (301, 45), -2, seed=1)
    whole = lapepi.reconstruct(views, model=model).data
    monkeypatch.setattr(workspace, "CPU_PIXELS", 2500)
    np.testing.assert_allclose(lapepi.reconstruct(views, model=model).data, whole, atol=3e-4)


@networks
@pytest.mark.parametrize("lazy", [True, "rows"])
def test_a_lazy_result_equals_the_eager_one(model, lazy):
    field = lapepi.LightField(np.stack([sheet((3, 2), (12, 20), seed=t) for t in range(2)]), "TVUYX")
    eager, deferred = (lapepi.reconstruct(field, (2, 4), model=model, lazy=flag) for flag in (False, lazy))
    np.testing.assert_allclose(deferred.data[1, 3, 1], eager.data[1, 3, 1], atol=1e-4)
    np.testing.assert_allclose(deferred.data, eager.data, atol=1e-4)


@networks
@pytest.mark.parametrize("lazy", [False, "rows"])
@pytest.mark.parametrize("together", [1, 2, 3])
def test_it_does_not_matter_how_many_rows_are_made_together(model, lazy, together, monkeypatch):
    views, options = sheet((3, 3), (12, 20)), {"model": model, "uncertainty": model == "lapflow"}
    whole = lapepi.reconstruct(views, **options)
    monkeypatch.setattr(engine, "_TOGETHER", together * whole.data[0].size)
    parts = lapepi.reconstruct(views, lazy=lazy, **options)
    np.testing.assert_allclose(parts.data, whole.data, atol=1e-4)
    if whole.uncertainty:
        np.testing.assert_allclose(parts.uncertainty.data, whole.uncertainty.data, atol=1e-4)


def test_a_lazy_view_is_computed_only_when_asked_for_and_only_once(monkeypatch):
    made, forward = [], LapFlow.forward
    monkeypatch.setattr(
        LapFlow,
        "forward",
        lambda self, views, *rest, **options: made.append(len(views)) or forward(self, views, *rest, **options),
    )
    dense = lapepi.reconstruct(sheet((9, 9), (12, 12)), 16, lazy=True)
    assert not made
    for _ in range(2):
        np.asarray(dense.data[70, 70])
    assert sum(made) == 5


def test_stepping_along_v_makes_the_next_view_ahead_of_time(monkeypatch):
    rows, make, ahead = [], Frame.rows, threading.Event()
    monkeypatch.setattr(
        Frame, "rows", lambda self, vs, us: rows.extend(vs) or (0.75 in vs and ahead.set()) or make(self, vs, us)
    )
    dense = lapepi.reconstruct(sheet((2, 2), (12, 12)), 4, lazy=True)
    for v in (1, 2):
        np.asarray(dense.data[v, 1])
    assert ahead.wait(60)
    np.asarray(dense.data[3, 1])
    assert rows[:3] == [0.25, 0.5, 0.75]
    assert rows.count(0.75) == 1


def test_progress_ends_at_its_total_and_can_cancel():
    calls = []
    lapepi.reconstruct(sheet(), progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1] == (7, 7)

    def cancel(done, total):
        if done:
            raise lapepi.Cancelled

    with pytest.raises(lapepi.Cancelled):
        lapepi.reconstruct(sheet(), progress=cancel)


def test_running_out_of_memory_shrinks_the_batch_and_leaves_the_cpu_usable(monkeypatch):
    views, forward = sheet(), LapFlow.forward
    wanted, limit = lapepi.reconstruct(views).data, 1

    def cramped(self, batch, *rest, **options):
        if len(batch) > limit:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, batch, *rest, **options)

    monkeypatch.setattr(LapFlow, "forward", cramped)
    np.testing.assert_allclose(lapepi.reconstruct(views).data, wanted, atol=1e-4)
    limit = 0
    with pytest.raises(lapepi.LapepiError, match="ran out of memory"):
        lapepi.reconstruct(views)
    monkeypatch.undo()
    np.testing.assert_array_equal(lapepi.reconstruct(views).data, wanted)


@pytest.mark.parametrize("options", [{}, {"refine": "always"}, {"model": "lapepi"}])
def test_half_precision_keeps_16_bit_counts(options, monkeypatch):
    truth = np.rint(sheet((1, 7), (16, 32), 1) * 30_000 + 35_000).astype(np.uint16)
    full = lapepi.reconstruct(truth[:, ::3], device="cpu", **options).data

    class Half(workspace.Workspace):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.half = True

    monkeypatch.setattr(engine, "Workspace", Half)
    half = lapepi.reconstruct(truth[:, ::3], device="cpu", **options).data
    assert (half != full).any()
    assert abs(20 * np.log10(error(half, truth) / error(full, truth))) < 0.05
    np.testing.assert_array_equal(half[:, ::3], truth[:, ::3])


@networks
def test_no_tensor_is_left_behind_on_the_cpu(model, monkeypatch):
    """PyTorch's meta device computes nothing, but refuses mixed devices as a GPU does."""
    space = workspace.Workspace(torch.device("meta"))
    space.half = True
    monkeypatch.setattr(torch.Tensor, "nonzero", lambda shares: shares.new_zeros(2, 3, dtype=int))  # it needs values
    monkeypatch.setattr(torch, "autocast", lambda *options: nullcontext())
    interpolate = interpolator_for(lapepi.Settings(model=model, uncertainty=model == "lapflow"), space)
    view, guide = space.upload(np.ones((3, 20, 30))), space.upload(np.ones(3))
    views = interpolate([Request(lambda index: view, 3, [0.25, 1.5])], Scene(600, 3, None, guide, 1, Background(0, 0)))
    assert [(view.pixels.shape, view.pixels.dtype) for view in views] == [((3, 20, 30), torch.float32)] * 2


def test_the_callers_torch_settings_are_left_alone():
    before = torch.get_num_threads(), torch.get_rng_state()
    lapepi.reconstruct(sheet())
    assert torch.get_num_threads() == before[0]
    assert torch.equal(torch.get_rng_state(), before[1])


@pytest.mark.cuda
@networks
@pytest.mark.parametrize("lazy", [False, True, "rows"])
def test_cuda_agrees_with_the_cpu(model, lazy):
    truth = counts(sheet((7, 7), (96, 128), 1.5))
    cpu, gpu = (
        np.asarray(lapepi.reconstruct(truth[::3, ::3], model=model, device=d, lazy=lazy).data) for d in ("cpu", "cuda")
    )
    assert abs(20 * np.log10(error(gpu, truth) / error(cpu, truth))) < 0.05
    np.testing.assert_array_equal(gpu[::3, ::3], truth[::3, ::3])


@pytest.mark.cuda
def test_cuda_refines_as_the_cpu_does():
    truth = counts(slats((96, 128)))
    cpu, gpu = (lapepi.reconstruct(truth[:, ::2], 2, device=d).data for d in ("cpu", "cuda"))
    assert abs(20 * np.log10(error(gpu, truth) / error(cpu, truth))) < 0.05


@pytest.mark.cuda
def test_cuda_goes_on_when_its_memory_is_short():
    views = sheet((3, 3), (768, 1024))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(6e8 / torch.cuda.get_device_properties(0).total_memory)
    try:
        cramped = lapepi.reconstruct(views, device="cuda").data
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    np.testing.assert_allclose(cramped, lapepi.reconstruct(views, device="cuda").data, atol=2e-3)


@pytest.mark.cuda
def test_depth_and_focus_on_cuda_agree_with_the_cpu():
    views = sheet((5, 5), (64, 64), 0.8)
    np.testing.assert_allclose(*(lapepi.refocus(views, [0.8], device=d).data for d in ("cpu", "cuda")), atol=1e-4)
    np.testing.assert_allclose(*(lapepi.estimate_depth(views, device=d).disparity for d in ("cpu", "cuda")), atol=0.02)
