"""Tiles cover a picture exactly once."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_lapepi.compute.tiles import tiles

pairs = st.tuples(st.integers(8, 90), st.integers(8, 90))


@given(shape=pairs, size=pairs, halo=st.integers(0, 12), multiple=st.integers(1, 4))
def test_tiles_put_a_picture_together_again(shape, size, halo, multiple):
    picture = np.arange(1, 1 + np.prod(shape)).reshape(shape)
    joined = np.zeros_like(picture)
    for tile in tiles(shape, size, halo, multiple):
        joined[tile.place] += picture[tile.window][tile.inner]
        assert all(part.start % multiple == 0 for part in tile.place)
        assert np.all(np.array(joined[tile.place].shape) < np.add(size, multiple))
    np.testing.assert_array_equal(joined, picture)
