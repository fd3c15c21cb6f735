import gc
import shlex
import threading
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from pydantic import Field
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.core.errors import TooLarge
from napari_lapepi.core.step import Step
from napari_lapepi.core.validation import Validated
from napari_lapepi.pipeline.steps import STEPS
from napari_lapepi.plugin import add_to_viewer, light_field_of
from napari_lapepi.plugin.links import result_of
from napari_lapepi.plugin.widgets.form import SettingsForm

VIEWS = counts(sheet((5, 5), disparity=1.5))


@pytest.fixture
def source(viewer):
    path = lapepi.write(lapepi.LightField(VIEWS, name="<b>it's"), "it's $x.lf.tif")
    return viewer.open(path, plugin="napari-lapepi")[0]


class ToySettings(Validated):
    gain: float = Field(1.0, gt=0, json_schema_extra={"basic": True})
    """What to multiply by."""
    mode: Literal["a", "b"] | None = None
    sizes: tuple[int, ...] | None = None
    pair: tuple[int, int] | None = None
    table: Path | None = None


@pytest.fixture
def toy(monkeypatch):
    """Adds a step that does what the test gives it. Ask for it before `user`."""

    def function(field, *, gain, mode, sizes, pair, table, lazy, progress, preview=None):
        """Multiply the views."""
        toy.action(lazy=lazy, progress=progress, preview=preview, field=field)
        return replace(field, data=field.data * gain, name="product")

    toy = type("Toy", (), {"action": staticmethod(lambda **given: None)})()
    monkeypatch.setitem(STEPS, "toy", Step("toy", function, ToySettings, "Toy", "toy"))
    return toy


def test_a_new_step_gets_its_form(toy, viewer, user, source):
    step = user["toy"]
    assert step.form["gain"].tooltip == "What to multiply by."
    assert step.form["gain"] in step.form.basic.controls
    assert step.form["sizes"] in step.form.expert.controls
    user.fill(step.form, gain=-1)
    user.press(step.start)
    assert "gain" in step.status.value
    user.fill(step.form, gain=2.5)
    user.press(step.start)
    np.testing.assert_array_equal(result_of(viewer.layers["product"]).data, 2.5 * VIEWS)


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ({"sizes": " 3 "}, {"sizes": (3,)}),
        ({"sizes": "(1, 2; 3)", "pair": "5 X 7"}, {"sizes": (1, 2, 3), "pair": (5, 7)}),
        ({"mode": "b", "gain": "1e-3"}, {"mode": "b", "gain": 0.001}),
        ({"table": ' "/a b.csv" '}, {"table": Path("/a b.csv").absolute()}),
    ],
)
def test_forms_take_values_as_people_type_them(user, typed, wanted):
    form = SettingsForm(ToySettings)
    user.fill(form, **typed)
    assert form.settings() == ToySettings(**wanted)


@pytest.mark.parametrize("model", [lapepi.Hints, *(step.settings for step in STEPS.values())])
def test_an_untouched_form_has_the_defaults_of_scripts(qtbot, model):
    assert SettingsForm(model).settings() == model()


def test_scripts_commands_and_settings_files_give_the_result_of_the_clicks(viewer, user, source, cli):
    dense = user["reconstruct"]
    user.fill(dense.form, central=3, scale="2, 3", model="linear")
    user.press(dense.start)
    assert dense.size_line.value.startswith("3×3 → 5×7 views")
    assert dense.layer.value is source
    step = user["refocus"]
    user.fill(step.form, start=-1, stop=1, planes=3)
    step.crop.on.native.click()
    user.press(step.try_crop)
    clicked = viewer.layers[-1].data
    assert clicked.shape == (3, 16, 20)

    output = Path("it's $x-stack.lf.tif")
    step.repeat.cropped.value = True
    user.press(step.repeat.copy_python)
    exec(QApplication.clipboard().text(), {})
    np.testing.assert_array_equal(lapepi.load(output).data, clicked)
    output.unlink()
    user.press(step.repeat.copy_command)
    cli(*shlex.split(QApplication.clipboard().text())[1:])
    np.testing.assert_array_equal(lapepi.load(output).data, clicked)
    user.press(step.repeat.save, saving_as="job.json")
    job = lapepi.Job.load("job.json")
    np.testing.assert_array_equal(job.run(job.open("it's $x.lf.tif"))["refocus"].data, clicked)


def test_settings_are_tried_on_a_crop_and_then_run_on_the_whole(viewer, user):
    field = lapepi.LightField(np.stack([VIEWS, VIEWS + 1, VIEWS + 2]), "TVUYX", pixel_size=2, name="x")
    add_to_viewer(viewer, field)
    step = user["refocus"]
    user.fill(step.form, depths="0, 1.5")
    step.crop.on.native.click()
    viewer.layers["crop"].data = [np.array([[3.5, 5.5], [19.5, 29.5]])]
    step.crop.first.value = 1
    for _ in range(2):
        user.press(step.try_crop)
    assert [layer.name for layer in viewer.layers] == ["x", "crop", "x focal stack, crop"]
    trial = viewer.layers[-1]
    assert trial.data.shape == (2, 1, 1, 2, 16, 24)
    assert trial.translate[[0, -2, -1]].tolist() == [1, 8, 12]
    assert user["depth"].crop.crop() == step.crop.crop()

    assert step.start.text == "Run on the whole"
    user.press(step.start)
    assert [layer.name for layer in viewer.layers] == ["x", "crop", "x focal stack"]
    assert viewer.layers[-1].data.shape == (3, 1, 1, 2, 32, 40)


def test_a_folder_is_run_with_a_list_of_its_failures(viewer, user, source):
    Path("in").mkdir()
    lapepi.write(lapepi.LightField(VIEWS // 2), "in/good.ome.zarr")
    Path("in/broken.tif").write_text("no picture")
    step = user["refocus"]
    user.fill(step.form, depths="1.5")
    user.press(step.repeat.batch, choosing=["in", "out"])
    assert step.status.value.startswith("1 done, 0 already done, 1 failed")
    assert step.repeat.failures.value.startswith("broken.tif: Cannot open")
    np.testing.assert_allclose(lapepi.load("out/good-stack.lf.tif").data[0], VIEWS[2, 2] // 2, atol=40)


def test_the_depth_form_tells_a_near_half_from_a_far_one(viewer, user, qtbot):
    halves = [sheet((5, 5), (48, 48), disparity, seed=seed) for seed, disparity in enumerate((1.5, -1))]
    add_to_viewer(viewer, lapepi.LightField(counts(np.concatenate(halves, -1))))
    user.press(user["depth"].start)
    depth = viewer.layers[-1]
    assert np.nanmedian(depth.data[:, :40]) == pytest.approx(1.5, abs=0.05)
    assert np.nanmedian(depth.data[:, 56:]) == pytest.approx(-1, abs=0.05)
    assert depth.contrast_limits == pytest.approx([-1, 1.5], abs=0.15)
    qtbot.waitUntil(lambda: depth.colorbar.visible and depth.name_overlay.visible)
    assert not gc.get_freeze_count()


def test_any_depth_layer_can_be_completed(viewer, user):
    step = user["depth"]
    ramp = np.add.outer(np.zeros(32), np.linspace(2, 6, 40))
    holes = ramp.copy()
    holes[10:20, 12:28] = np.nan
    step.picture.value = viewer.add_image(np.ones((32, 40)))
    viewer.add_image(holes, scale=(2, 2), translate=(5, 7))
    user.press(step.fill)
    np.testing.assert_allclose(viewer.layers[-1].data, ramp, atol=0.25)
    assert viewer.layers[-1].data_to_world((1, 1)) == pytest.approx((7, 9))


def test_check_my_data_uses_the_form_and_adds_maps(viewer, user, source):
    step = user["reconstruct"]
    user.fill(step.form, levels=1)
    user.press(step.check.start)
    assert step.status.value == lapepi.evaluate(VIEWS, levels=1).verdict("lapflow")
    assert [layer.name.split()[-1] for layer in viewer.layers[1:]] == ["uncertainty", "error"]
    assert viewer.layers[-1].colormap.name == "inferno"
    assert viewer.layers[-1]._slice.image.raw.any()
    user.press(step.check.save, saving_as="report.csv")
    assert "lapflow" in Path("report.csv").read_text()


def test_the_pyramid_of_the_settings_is_drawn(viewer, user, source):
    step = user["reconstruct"]
    step.pyramid.expand(animate=False)
    heights = []
    for levels in (2, 5):
        user.fill(step.form, levels=levels)
        user.settle()
        heights.append(len(step.levels.pixels))
    assert heights[0] * 5 == heights[1] * 2
    assert step.size_line.value.endswith(", about 5 min")
    user.fill(step.form, levels="", model="lapepi")
    user.settle()
    assert "pre-filtered" in step.caption.value


def test_errors_become_a_plain_message_and_the_form_recovers(toy, viewer, user):
    def fail(**given):
        raise RuntimeError("CUDA out of memory")

    step = user["toy"]
    user.press(step.start)
    assert "Open Sample" in step.status.value
    add_to_viewer(viewer, lapepi.LightField(VIEWS))
    toy.action = fail
    user.press(user["toy"].start)
    assert "not enough memory" in step.status.value
    toy.action = lambda **given: None
    user.press(step.start)
    assert step.status.value == "Added product."
    assert step.status.native.textFormat() == Qt.TextFormat.PlainText


def test_a_result_too_large_for_memory_becomes_lazy(toy, viewer, user, source):
    calls = []

    def refuse_eager(lazy, **given):
        calls.append(lazy)
        if not lazy:
            raise TooLarge("It is too large.")

    toy.action = refuse_eager
    user.press(user["toy"].start)
    assert (calls, viewer.layers[-1].name) == ([False, True], "product")


def test_passes_are_shown_while_they_run(toy, viewer, user, source, qtbot, monkeypatch):
    monkeypatch.setattr("napari_lapepi.plugin.widgets.step.PREVIEW_INTERVAL", -1)
    seen = [threading.Event(), threading.Event()]

    def passes(preview, field, **given):
        for number, event in enumerate(seen, 2):
            preview(replace(field, data=field.data * number, name="pass"))
            event.wait(60)

    toy.action = passes
    user["toy"].start.native.click()
    for number, event in enumerate(seen, 2):
        qtbot.waitUntil(lambda n=number: viewer.layers[-1].data.max() == n * VIEWS.max(), timeout=60_000)
        event.set()
    user.settle()
    assert [layer.name for layer in viewer.layers[1:]] == ["product"]


@pytest.mark.parametrize("how", ["cancel", "remove the layer", "close the panel"])
def test_a_run_can_be_stopped_in_any_way(toy, viewer, user, source, qtbot, how):
    started = threading.Event()
    stopped = threading.Event()

    def endless(progress, **given):
        try:
            while not stopped.wait(0.005):
                started.set()
                progress(1, 2)
        finally:
            stopped.set()

    toy.action = endless
    step = user["toy"]
    step.start.native.click()
    qtbot.waitUntil(started.is_set)
    assert not step.start.enabled
    if how == "cancel":
        user.press(step.cancel)
        assert (step.status.value, step.start.enabled) == ("Cancelled.", True)
    elif how == "remove the layer":
        viewer.layers.remove(source)
    else:
        step.deleteLater()
        user.panel.plot.deleteLater()
        qtbot.wait(50)
        viewer.add_image(VIEWS[0, 0])
    try:
        qtbot.waitUntil(stopped.is_set)
    finally:
        stopped.set()
    assert "product" not in viewer.layers


def test_a_layer_that_was_moved_takes_its_results_along(viewer, user, source):
    source.translate = (0, 0, 0, 10, 20)
    source.scale = (*source.scale[:3], 2, 3)
    step = user["refocus"]
    user.fill(step.form, depths="0")
    user.press(step.start)
    assert viewer.layers[-1].data_to_world((0, 5, 5))[1:] == pytest.approx((20, 35))


def test_no_button_writes_over_an_input(viewer, user, source):
    path = Path("it's $x.lf.tif")
    before = path.read_bytes()
    add_to_viewer(viewer, lapepi.LightField(VIEWS[:2]))
    save = user["Save"]
    step = user["refocus"]
    for page, button in ((save, save.start), (save, save.figure), (step, step.repeat.save)):
        user.press(button, saving_as=path)
        assert "would destroy the input" in page.status.value
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("title", "name", "start"), [("OME-Zarr", "out.ome.zarr", None), ("Parallax movie, GIF", "out.gif", b"GIF")]
)
def test_views_are_saved(viewer, user, source, title, name, start):
    save = user["Save"]
    save.format.value = title
    user.press(save.start, saving_as=name)
    if start:
        assert Path(name).read_bytes().startswith(start)
    else:
        np.testing.assert_array_equal(lapepi.read(name).data, light_field_of(source).data)
