import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, Phase, settings

from napari_lapepi import read
from napari_lapepi.cli import main

settings.register_profile(
    "quick",
    max_examples=25,
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture
def raw():
    """Real files, which are kept beside the checkout and are not part of the project."""
    folder = Path(__file__).parents[2] / "shared/data/raw"
    if not folder.is_dir():
        pytest.skip("the real data is absent")
    return folder


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert (stop.value.code or 0) == status, printed
        assert "unforeseen" not in printed
        return printed

    return run


@pytest.fixture
def phantom(raw, tmp_path):
    """Opens a frame that another program made of a known volume, and gives the light field and the stored case."""

    def opened(name):
        case = np.load(raw.parent / f"phantoms/{name}.npz")
        hints = json.loads(str(case["hints"]))
        tifffile.imwrite(tmp_path / "phantom.tif", case["frame"])
        return read(tmp_path / "phantom.tif", **hints), case

    return opened
