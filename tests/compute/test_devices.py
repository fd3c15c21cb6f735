import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import napari_lapepi as lapepi
from napari_lapepi.compute import devices
from napari_lapepi.compute.memory import shrinking
from napari_lapepi.compute.tiles import tiles


@pytest.fixture
def cards(monkeypatch):
    """Pretends that there are two cards, of which only those in the returned set can compute."""
    working, ones = set(), torch.ones

    def trial(*shape, device):
        if device not in working:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return ones(*shape)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", trial)
    devices.available_devices.cache_clear()
    yield working
    devices.available_devices.cache_clear()


def test_auto_passes_over_a_card_that_cannot_compute(cards):
    cards.add("cuda:1")
    assert str(devices.choose_device()) == str(devices.choose_device("cuda")) == "cuda:1"


def test_without_a_working_card_auto_takes_the_cpu_and_windows_users_hear_why(cards, monkeypatch):
    assert devices.choose_device().type == "cpu"
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("sys.platform", "win32")
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(lapepi.LapepiError, match=r"On Windows.*pytorch\.org"):
        devices.choose_device("cuda")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_another_plugins_precision_changes_no_result_and_is_put_back(device):
    views = np.random.default_rng(0).integers(0, 60_000, (9, 9, 64, 64), np.uint16)
    exact = lapepi.refocus(views, [0.3], device=device).data
    torch.set_float32_matmul_precision("medium")
    try:
        np.testing.assert_array_equal(lapepi.refocus(views, [0.3], device=device).data, exact)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_threads_take_turns():
    order = []

    def second():
        with devices.computing():
            order.append("second")

    with devices.computing():
        other = threading.Thread(target=second)
        other.start()
        other.join(0.1)
        order.append("first")
    other.join()
    assert order == ["first", "second"]


def test_work_shrinks_only_when_memory_runs_out():
    def work(size):
        if size > 3:
            raise MemoryError
        return size

    assert shrinking(work, 20, torch.device("cpu")) == 2
    with pytest.raises(MemoryError):
        shrinking(work, 20, torch.device("cpu"), smallest=4)
    with pytest.raises(RuntimeError, match="size"):
        shrinking(lambda size: torch.ones(size) @ torch.ones(size + 1), 20, torch.device("cpu"))


@given(st.integers(1, 50), st.integers(1, 50), st.integers(1, 30), st.integers(0, 9))
def test_tiles_cover_a_picture_once(height, width, size, halo):
    picture = np.arange(height * width).reshape(height, width)
    rebuilt = np.zeros_like(picture)
    for tile in tiles(picture.shape, size, halo):
        rebuilt[tile.place] += picture[tile.window][tile.inner]
        assert max(rebuilt[tile.place].shape) <= size
    np.testing.assert_array_equal(rebuilt, picture)
