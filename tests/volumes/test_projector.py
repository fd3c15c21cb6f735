from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from napari_lapepi.volumes import convolution
from napari_lapepi.volumes.channel import Channel
from napari_lapepi.volumes.convolution import Convolution
from napari_lapepi.volumes.exposure import exposure_of
from napari_lapepi.volumes.grid import VoxelGrid
from napari_lapepi.volumes.projector import Projector
from napari_lapepi.volumes.solver import Estimate
from napari_lapepi.volumes.spread import PointSpread, optical_model
from napari_lapepi.volumes.tiles import Tiling

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def random(*shape):
    return torch.from_numpy(np.random.default_rng(len(shape)).random(shape, np.float32))


@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    reach=st.integers(1, 6),
    steps=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    voxels=st.integers(1, 3),
)
def test_tiles_of_any_size_give_the_plain_convolution_and_its_adjoint(shape, reach, steps, voxels):
    tiling = Tiling(shape, reach, (2 * (reach + steps[0]), 2 * (reach + steps[1])))
    size = (2 * reach + 1) * voxels
    kernels = random(3, 2, size, size)
    layers = random(2, 2 * voxels**2, *tiling.volume_shape)
    operator = Convolution(kernels.numpy(), voxels, tiling, CPU)

    planes = functional.pixel_shuffle(layers, voxels)
    expected = functional.conv2d(planes, kernels, stride=voxels)[..., : shape[0], : shape[1]]
    torch.testing.assert_close(operator.forward(layers), expected, rtol=1e-4, atol=1e-3)

    views = random(*expected.shape) - 0.3
    back = torch.zeros_like(layers)
    operator.adjoint(views, back)
    assert float((back * layers).sum()) == pytest.approx(float((views * expected).sum()), rel=1e-3, abs=0.01)


@pytest.mark.parametrize("device", DEVICES)
def test_the_projector_and_its_adjoint_agree_over_all_zones_and_slabs(beads, device, monkeypatch):
    monkeypatch.setattr(convolution, "_CPU_SLAB_VALUES", 20_000)
    model = optical_model(beads, 0)
    depths = np.array([-130.0, -40, 0, 10, 50])
    grid = VoxelGrid(model, depths, (17, 23), budget=1e9)
    assert [zone.voxels for zone in grid.zones] == [1, 2, 3]
    spreads = [PointSpread.of(replace(model, voxels=zone.voxels), depths[zone.planes]) for zone in grid.zones]
    projector = Projector(grid, spreads, np.arange(0, 90, 9), torch.device(device))
    volume = (random(2, grid.size) ** 8).to(device)
    views = (random(2, 10, 17, 23) ** 8).to(device)
    there = (projector.forward(volume) * views).sum(dim=(1, 2, 3))
    back = (projector.adjoint(views, torch.zeros_like(volume)) * volume).sum(dim=1)
    torch.testing.assert_close(there, back, rtol=1e-4, atol=0)


def test_a_small_budget_gives_small_tiles():
    assert Tiling.fastest((300, 300), 6, 1000).frequencies <= 1000 < Tiling.fastest((300, 300), 6, 1e9).frequencies


def test_a_batch_stays_on_its_device_and_nothing_waits_for_it(beads):
    """The meta device holds no numbers: reading one, or mixing in a tensor of the CPU, raises."""
    model = optical_model(beads, 0)
    exposure = exposure_of(beads, beads.data, model.groups, None, "absorption")
    exposure = replace(exposure, flat_gain=np.ones(beads.data.shape))
    channel = Channel(model, np.array([-40.0, -30, 0, 10, 20]), exposure, torch.device("meta"), budget=1e9)
    with torch.inference_mode():
        estimate = Estimate(channel._solver, channel._sensor.evidence(np.stack([beads.data] * 2)))
        for _ in range(2):
            estimate.run_pass()
        planes = channel._grid.planes(estimate.volume)
    assert planes.is_meta
    assert planes.shape == (2, 3, 51, 51)
