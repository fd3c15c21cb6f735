import numpy as np
import pytest

from napari_lapepi.simulation.recording import simulate_recording


@pytest.fixture(scope="session")
def wander():
    """(60, 3) µm: a random walk from zero, with jitter."""
    rng = np.random.default_rng(0)
    drift = np.cumsum(rng.normal(0, 1, (60, 3)), axis=0) + rng.normal(0, 1, (60, 3))
    return drift - drift[0]


@pytest.fixture(scope="session")
def still():
    return simulate_recording(20, 60)


@pytest.fixture(scope="session")
def moving(wander):
    return simulate_recording(20, 60, drift=wander)
