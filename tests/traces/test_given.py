import numpy as np
import pytest
import tifffile

from napari_lapepi.core.errors import LapepiError
from napari_lapepi.core.lightfield import LightField
from napari_lapepi.traces.given import given_cells, read_cells

FIELD = LightField(np.ones((3, 3, 20, 40)), pixel_size=5.0)
DEPTHS = np.array([-10.0, 0, 10])
POINTS = [[-3, 20.5, 30], [8, 41, 152]]

TABLES = {
    "plain": "z,y,x\n-3,20.5,30\n8,41,152\n",
    "ours": "cell,z_um,y_um,x_um,snr\n1,-3,20.5,30,9\n2,8,41,152,12\n",
    "napari": "index,axis-0,axis-1,axis-2,axis-3\n0,0,-3,20.5,30\n1,0,8,41,152\n",
    "spreadsheet": "\ufeffX (µm); Y (µm); Z (µm)\r\n30; 20.5; -3\r\n;;\r\n152; 41; 8\r\n\r\n",
    "decimal commas": "z;y;x\n-3;20,5;30\n8;41;152\n",
    "quoted": '"name","z","y","x"\n"left, dim","-3","20.5","30"\n"right","8","41","152"\n',
    "tabs": "z\ty\tx\n-3\t20.5\t30\n8\t41\t152",
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_give_the_same_points(tmp_path, name):
    path = tmp_path / "cells.CSV"
    path.write_bytes(TABLES[name].encode())
    assert read_cells(path).tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,5,6\n", "lacks the columns"),
        ("z,y,x\n1,two,3\n", "two"),
        ("z,y,x\n1,,3\n", "Cell 1 .* lacks"),
        ("z,y,x\n1,2,5,3\n", "Cannot read"),
        ("z,y,x\n", "no cells"),
        ("", "Cannot read"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, cause):
    path = tmp_path / "cells.csv"
    path.write_text(text)
    with pytest.raises(LapepiError, match=cause):
        read_cells(path)


def test_points_outside_the_volume_or_on_each_other_are_refused():
    with pytest.raises(LapepiError, match=r"Cell 2 at .* outside"):
        given_cells(np.array([POINTS[0], [0, 152, 41]]), FIELD, DEPTHS, 10)
    with pytest.raises(LapepiError, match="same position"):
        given_cells(np.array([POINTS[0], POINTS[0]]), FIELD, DEPTHS, 10)


def test_a_long_label_is_one_cell_of_several_pieces(tmp_path):
    labels = np.zeros((3, 40, 80), np.uint16)
    labels[0, 4:8, 10:14] = 3
    labels[2, 20:22, 20:44] = 7
    tifffile.imwrite(tmp_path / "labels.tif", labels, photometric="minisblack")
    cells = given_cells(read_cells(tmp_path / "labels.tif"), FIELD, DEPTHS, 10)
    np.testing.assert_allclose(cells.positions, [[-10, 12.5, 27.5], [10, 50, 77.5]])
    assert cells.owners.tolist() == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("shape", [(3, 40, 40), (7, 40, 80)])
def test_labels_of_another_volume_are_refused(shape):
    with pytest.raises(LapepiError, match="do not span"):
        given_cells(np.ones(shape, int), FIELD, DEPTHS, 10)
