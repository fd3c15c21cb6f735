"""A step that is declared and listed has its command, its form, its script and its batch, with no other edit."""

from dataclasses import replace

import numpy as np
import pytest
from napari.components import ViewerModel

import napari_lapepi as lapepi
from napari_lapepi.core.step import Step
from napari_lapepi.core.validation import Validated
from napari_lapepi.pipeline.steps import STEPS
from napari_lapepi.plugin import add_to_viewer
from napari_lapepi.plugin.widgets import StepWidget


class GainSettings(Validated):
    gain: float = 2.0
    """What to multiply by."""


def amplify(field, *, gain=2.0, lazy=False, progress=None):
    """Multiply the views."""
    return replace(field, data=field.data * gain, name="louder", settings={"gain": gain})


def test_a_toy_step(monkeypatch, cli, qtbot):
    monkeypatch.setitem(STEPS, "amplify", Step("amplify", amplify, GainSettings, title="Amplify", label="loud"))
    source = lapepi.write(lapepi.LightField(np.ones((2, 3, 3, 8, 8), np.float32), "TVUYX"), "in.lf.tif")
    cli("amplify", source, "out.lf.tif", "--gain", 3)
    (outcome,) = lapepi.run_batch([source], ".", lapepi.Job(amplify={"gain": 4}))
    add_to_viewer(viewer := ViewerModel(), lapepi.read(source))
    widget = StepWidget(viewer, STEPS["amplify"])
    widget.form["gain"].value = 5
    widget.start.native.click()
    qtbot.waitUntil(lambda: len(viewer.layers) == 2)
    made = lapepi.read("out.lf.tif").data, lapepi.read(outcome.output).data, viewer.layers[-1].data
    assert [float(np.mean(data)) for data in made] == pytest.approx([3, 4, 5])
