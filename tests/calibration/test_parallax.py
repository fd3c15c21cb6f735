import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import sheet

from napari_lapepi.calibration.parallax import measure_parallax

ALL = np.ones((2, 2), bool)


@given(st.floats(-40, 40), st.sampled_from([-1, 1]))
def test_parallax_is_measured_with_its_sign_on_each_axis(disparity, v_sign):
    parallax = measure_parallax(sheet((2, 2), (192, 192), disparity, v_sign), ALL)
    assert parallax.along_u == pytest.approx((disparity,) * 2, abs=0.7)
    assert parallax.along_v == pytest.approx((disparity * v_sign,) * 2, abs=0.7)
    assert not parallax.crossed


def test_views_stored_column_by_column_are_recognized():
    assert measure_parallax(sheet((2, 2), (64, 64), 3).swapaxes(0, 1), ALL).crossed
