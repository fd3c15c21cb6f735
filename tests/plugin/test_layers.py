from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtWidgets import QInputDialog
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.plugin import add_to_viewer, commands, light_field_of, reconstruct_layer
from napari_lapepi.simulation.specimens import WATER_60X, render_beads

VIEWS = counts(sheet((5, 5), disparity=0.8))


def shown(layer):
    """The value in the middle of what a layer shows now, or None if it shows nothing."""
    return (
        None if layer._slice.empty else layer._slice.image.raw[tuple(n // 2 for n in layer._slice.image.raw.shape[:2])]
    )


def test_a_dense_layer_has_labelled_sliders_that_line_up_with_its_source(viewer):
    (source,) = viewer.open(lapepi.write(lapepi.LightField(VIEWS, pixel_size=2.5), "x.lf.tif"), plugin="napari-lapepi")
    dense = reconstruct_layer(viewer, scale=4, central=3)
    assert viewer.dims.axis_labels == ("V", "U", "Y", "X")
    assert (dense.scale.tolist(), str(dense.units[-1])) == ([0.25, 0.25, 2.5, 2.5], "micrometer")
    viewer.dims.set_point([0, 1], [3, 2])
    assert shown(dense) == shown(source) == VIEWS[3, 2, 16, 20]


def test_all_our_layers_share_the_sliders_and_the_units(viewer):
    one = render_beads([[5, 12, 12, 1000]], WATER_60X, 5, (24, 24))
    field = replace(one, data=np.stack([[one.data] * 2, [2 * one.data] * 2]), axes="TCVUYX", frame_interval=0.5)
    stack = lapepi.refocus(field, [-5, 0, 5])
    for item in (
        one,
        field,
        stack,
        lapepi.estimate_depth(field),
        lapepi.all_in_focus(stack),
        lapepi.refocus(one, [0, 5]),
    ):
        add_to_viewer(viewer, item)
    assert viewer.dims.axis_labels == tuple("TZVUYX")
    assert viewer.dims.nsteps[:4] == (2, 3, 5, 5)
    assert [str(unit) for unit in viewer.layers.extent.units] == [
        "second",
        "micrometer",
        "pixel",
        "pixel",
        "micrometer",
        "micrometer",
    ]
    viewer.dims.set_point([0, 1, 2, 3], [0.5, 5, 2, 3])
    assert all(shown(layer) is not None for layer in viewer.layers if layer.visible)
    assert shown(viewer.layers["beads focal stack channel 1"]) == stack.data[1, 1, 2, 12, 12]


def test_saving_keeps_the_grid_and_the_channels_and_leaves_plain_tiff_alone(viewer):
    field = lapepi.LightField(np.stack([VIEWS, VIEWS // 2]), "CVUYX", optics=WATER_60X, channel_names=("GFP", "RFP"))
    layers = add_to_viewer(viewer, field)
    viewer.layers.save("both.lf.tif")
    layers[1].save("one.lf.tif")
    layers[1].save("plain.tif")
    assert lapepi.read("both.lf.tif").description() == field.description()
    np.testing.assert_array_equal(lapepi.read("one.lf.tif").data, VIEWS // 2)
    with tifffile.TiffFile("plain.tif") as file:
        assert not file.is_imagej


def test_an_edited_layer_gives_its_new_pixels(viewer):
    (layer,) = add_to_viewer(viewer, lapepi.LightField(VIEWS, optics=WATER_60X))
    layer.data = VIEWS[..., :9] + 1
    assert light_field_of(layer).optics == WATER_60X
    np.testing.assert_array_equal(light_field_of(layer).data, VIEWS[..., :9] + 1)


def test_an_ordinary_image_opens_as_a_plain_layer_with_a_hint(viewer, monkeypatch):
    hints = []
    monkeypatch.setattr("napari_lapepi.plugin.reader.show_info", hints.append)
    Image.fromarray(VIEWS[0, 0]).save("photo.png")
    (layer,) = viewer.open("photo.png", plugin="napari-lapepi")
    np.testing.assert_array_equal(layer.data, VIEWS[0, 0])
    assert "Calibrate" in hints[0]


def test_the_user_is_asked_for_the_series(viewer, monkeypatch):
    with tifffile.TiffWriter("x.ome.tif") as file:
        for position in range(2):
            file.write(VIEWS.reshape(25, 32, 40) + position, metadata={"axes": "ZYX"})
    monkeypatch.setattr(QInputDialog, "getItem", lambda parent, title, text, labels, *rest: (labels[1], True))
    np.testing.assert_array_equal(viewer.open("x.ome.tif", plugin="napari-lapepi")[0].data, VIEWS + 1)


def test_a_result_too_large_for_memory_is_computed_in_the_background_as_it_is_looked_at(viewer, qtbot, monkeypatch):
    add_to_viewer(viewer, lapepi.LightField(VIEWS))
    monkeypatch.setattr(commands, "fits_in_memory", lambda size: False)
    layer = reconstruct_layer(viewer, scale=4)
    viewer.dims.set_point([0, 1], [1.25, 2.5])
    assert not layer.loaded
    qtbot.waitUntil(lambda: layer.loaded, timeout=60_000)
    assert shown(layer) == lapepi.synthesize_view(VIEWS, 1.25, 2.5)[16, 20]


@pytest.mark.parametrize(("key", "shape"), [("beads", (15, 15, 64, 80)), ("leaves", (5, 5, 160, 224, 3))])
def test_samples_open(viewer, key, shape):
    assert viewer.open_sample("napari-lapepi", key)[0].data.shape == shape
