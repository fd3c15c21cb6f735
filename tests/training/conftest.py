import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import counts, sheet

from napari_lapepi.io import mosaics


@pytest.fixture
def data(tmp_path):
    for name in ("natural", "sweeps", "microscope", "kinect"):
        (tmp_path / "data" / name).mkdir(parents=True)
    picture = counts(sheet((1, 1), (70, 70)), np.uint8)[0, 0]
    Image.fromarray(picture).save(tmp_path / "data/natural/a.png")
    Image.fromarray(picture).save(tmp_path / "data/kinect/a_color.png")
    Image.fromarray(np.where(picture > 100, picture, 0).astype(np.uint16)).save(tmp_path / "data/kinect/a_depth.png")
    tifffile.imwrite(tmp_path / "data/sweeps/a.tif", sheet((1, 35), (8, 50), 0.3)[0])
    tifffile.imwrite(tmp_path / "data/microscope/a.tif", mosaics.join(sheet((11, 11), (17, 19), 0.3), "lenslet-mosaic"))
    return tmp_path / "data"
