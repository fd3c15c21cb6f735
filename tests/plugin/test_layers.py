from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from qtpy.QtWidgets import QInputDialog
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.plugin import add_to_viewer, light_field_of, reconstruct_layer
from napari_lapepi.simulation.specimens import WATER_60X, render_beads

VIEWS = counts(sheet((5, 5), disparity=0.8))
BEAD = render_beads([[5, 12, 12, 1000]], WATER_60X, 5, (24, 24))
TIME_LAPSE = replace(BEAD, data=np.stack([[BEAD.data] * 2, [2 * BEAD.data] * 2]), axes="TCVUYX", frame_interval=0.5)


def shown(layer):
    """What a layer shows now, or None if it shows nothing."""
    return None if layer._slice.empty else layer._slice.image.raw


def test_dense_views_line_up_with_their_source(viewer):
    (source,) = viewer.open(lapepi.write(lapepi.LightField(VIEWS, pixel_size=2.5), "x.lf.tif"), plugin="napari-lapepi")
    dense = reconstruct_layer(viewer, scale=4, central=3, model="linear")
    assert dense.scale[[0, 1, 3, 4]].tolist() == [0.25, 0.25, 2.5, 2.5]
    assert str(dense.units[-1]) == "micrometer"
    viewer.dims.set_point([0, 1], [3, 2])
    np.testing.assert_array_equal(shown(dense), VIEWS[3, 2])
    np.testing.assert_array_equal(shown(source), VIEWS[3, 2])


def test_all_our_layers_share_the_sliders_and_the_units(viewer):
    stack = lapepi.refocus(TIME_LAPSE, [-5, 0, 5])
    depth = lapepi.estimate_depth(TIME_LAPSE)
    for result in (BEAD, TIME_LAPSE, stack, depth, lapepi.all_in_focus(stack), lapepi.refocus(BEAD, [0, 5])):
        add_to_viewer(viewer, result)
    assert viewer.dims.nsteps[:4] == (2, 5, 5, 3)
    assert [f"{unit:~}" for unit in viewer.layers.extent.units] == ["s", "pixel", "pixel", "µm", "µm", "µm"]
    viewer.dims.set_point([0, 1, 2, 3], [0.5, 2, 3, 5])
    assert viewer.dims.axis_labels == ("T 0.50 s", "V 2", "U 3", "Z \N{FIGURE SPACE}5 µm", "Y", "X")
    assert all(shown(layer) is not None for layer in viewer.layers if layer.visible)
    np.testing.assert_array_equal(shown(viewer.layers["beads focal stack channel 1"]), stack.data[1, 1, 2])


@pytest.mark.parametrize("field", [BEAD, TIME_LAPSE.at(C=0)], ids=["one frame", "with time"])
def test_the_3d_button_shows_a_stack_as_a_volume_beside_thin_views(viewer, field):
    (views,) = add_to_viewer(viewer, field)
    stack = lapepi.refocus(field, np.linspace(-6, 6, 5))
    (layer,) = add_to_viewer(viewer, stack)
    viewer.dims.ndisplay = 3
    assert [viewer.dims.axis_labels[axis] for axis in viewer.dims.displayed] == ["Z", "Y", "X"]
    np.testing.assert_array_equal(shown(layer), stack.at(T=0).data)
    assert layer.extent.world[:, -3].tolist() == [-6, 6]
    assert shown(views).shape == (1, 24, 24)
    assert views.scale[-3] == views.scale[-1]
    viewer.dims.ndisplay = 2
    viewer.dims.set_point(-3, 6)
    assert shown(views) is not None


def test_a_crop_lies_in_its_place_in_space_and_time(viewer):
    (whole,) = add_to_viewer(viewer, TIME_LAPSE.at(C=0))
    (part,) = add_to_viewer(viewer, TIME_LAPSE.at(C=0).crop(slice(4, 20), slice(6, 18), slice(1, 2)))
    assert part.data_to_world((0, 0, 0, 0, 0, 0)) == pytest.approx(whole.data_to_world((1, 0, 0, 0, 4, 6)))
    assert viewer.dims.point[0] == 0.5


def test_a_depth_map_has_a_colour_bar_with_its_unit(viewer):
    *others, depth = add_to_viewer(viewer, lapepi.estimate_depth(BEAD))
    assert depth.name.endswith("(µm)")
    assert (depth.colorbar.visible, depth.name_overlay.visible) == (True, True)
    assert depth.data[12, 12] == pytest.approx(5, abs=0.7)
    assert not any(layer.visible for layer in others)


def test_napari_slices_as_the_user_prefers_once_no_lazy_layer_is_left(viewer):
    add_to_viewer(viewer, lapepi.LightField(VIEWS))
    assert viewer._layer_slicer._force_sync
    (lazy,) = add_to_viewer(viewer, lapepi.LightField(da.from_array(VIEWS)))
    assert not viewer._layer_slicer._force_sync
    viewer.layers.remove(lazy)
    assert viewer._layer_slicer._force_sync


def test_saving_keeps_the_grid_and_the_channels_and_leaves_plain_tiff_alone(viewer):
    optics = WATER_60X.updated(wavelength=(510, 610))
    field = lapepi.LightField(np.stack([VIEWS, VIEWS // 2]), "CVUYX", optics=optics, channel_names=("GFP", "RFP"))
    layers = add_to_viewer(viewer, field)
    viewer.layers.save("both.lf.tif")
    layers[1].save("one.lf.tif")
    layers[1].save("plain.tif")
    both = lapepi.read("both.lf.tif")
    assert (both.optics, both.channel_names) == (optics, ("GFP", "RFP"))
    np.testing.assert_array_equal(both.data, field.data)
    np.testing.assert_array_equal(lapepi.read("one.lf.tif").data, VIEWS // 2)
    with tifffile.TiffFile("plain.tif") as file:
        assert not file.is_imagej


def test_an_edited_layer_gives_its_new_pixels(viewer):
    (layer,) = add_to_viewer(viewer, lapepi.LightField(VIEWS, optics=WATER_60X))
    layer.data = layer.data[..., :9] + 1
    assert light_field_of(layer).optics == WATER_60X
    np.testing.assert_array_equal(light_field_of(layer).data, VIEWS[..., :9] + 1)


def test_an_ordinary_picture_opens_as_it_is_with_a_hint(viewer, monkeypatch):
    hints = []
    monkeypatch.setattr("napari_lapepi.plugin.reader.show_info", hints.append)
    picture = np.moveaxis(counts(sheet((1, 4)), np.uint8)[0], 0, -1)
    Image.fromarray(picture).save("photo.png")
    (layer,) = viewer.open("photo.png", plugin="napari-lapepi")
    np.testing.assert_array_equal(layer.data, picture)
    assert layer.rgb
    assert "plain pictures" in hints[0]


def test_a_zarr_from_elsewhere_opens_as_it_is(viewer):
    pictures = np.random.default_rng(0).integers(0, 99, (3, 20, 30), np.uint16)
    zarr.save_array("other.zarr", pictures)
    np.testing.assert_array_equal(viewer.open("other.zarr", plugin="napari-lapepi")[0].data, pictures)


def test_the_user_is_asked_for_the_series(viewer, qtbot, monkeypatch):
    with tifffile.TiffWriter("x.ome.tif") as file:
        for position in range(2):
            file.write(VIEWS.reshape(25, 32, 40) + position, metadata={"axes": "ZYX"})
    monkeypatch.setattr(QInputDialog, "getItem", lambda parent, title, text, labels, *rest: (labels[1], True))
    (layer,) = viewer.open("x.ome.tif", plugin="napari-lapepi")
    np.testing.assert_array_equal(light_field_of(layer).data, VIEWS + 1)


@pytest.mark.parametrize(("key", "shape"), [("beads", (15, 15, 1, 64, 80)), ("leaves", (5, 5, 1, 160, 224, 3))])
def test_samples_open(viewer, key, shape):
    assert viewer.open_sample("napari-lapepi", key)[0].data.shape == shape
