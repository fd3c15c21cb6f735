import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import counts, sheet

import napari_lapepi as lapepi

VIEWS = counts(sheet((3, 4), disparity=0.7, grain=3), np.uint8)


def save(folder, name, views=VIEWS):
    folder.mkdir(exist_ok=True)
    for index, (v, u) in enumerate(np.ndindex(views.shape[:2])):
        Image.fromarray(views[v, u]).save(folder / name(v, u, index))
    return folder


@pytest.mark.parametrize(
    "name",
    [
        lambda v, u, n: f"{v + 8}_{u + 9}.png",
        lambda v, u, n: f"view_{2 * v:02}_{2 * u:02}.PNG",
        lambda v, u, n: f"2067_{v + 1:02}_{u + 1:02}.{'TIF' if n % 2 else 'tiff'}",
        lambda v, u, n: f"out_{v:02}_{u:02}_{-399.7 + n / 7:.6f}_{671.2 + u * 9.9:.6f}{'_' * (n % 2)}.png",
        lambda v, u, n: f"cam {v - 1} {u - 2}.bmp",
        lambda v, u, n: f"r{v}c{u}.png",
        lambda v, u, n: f"frame_{v}_{u}.png",
        lambda v, u, n: f"s{v}_t{u}.png",
        lambda v, u, n: f"{'ABC'[v]}{u + 1}.png",
        lambda v, u, n: f"cam{n}_row{v}_col{u}.png",
        lambda v, u, n: f"{'Frame' if n % 3 else 'frame'}_{n + 1}.png",
        lambda v, u, n: f"view_{'abcdefghijkl'[n]}.png",
    ],
)
def test_views_open_however_they_are_numbered_and_whatever_lies_among_them(tmp_path, name):
    folder = save(tmp_path / "prøve 1 é", name)
    for stray in ("Thumbs.db", ".DS_Store", "._" + name(0, 0, 0), "notes.txt"):
        (folder / stray).write_bytes(b"\0\5")
    for stray in ("preview.png", "white.png", "gt_disp_lowres.png", *(f"depth_{n}.png" for n in range(12))):
        Image.new("RGB", (5, 5)).save(folder / stray)
    field = lapepi.read(folder)
    assert field.axes == "VUYX"
    np.testing.assert_array_equal(field.data, VIEWS)


@pytest.mark.parametrize(
    ("grid", "serpentine"), [((5, 5), False), ((1, 25), False), ((5, 5), True), ((2, 2), False), ((1, 4), False)]
)
def test_parallax_decides_the_grid_of_a_run_and_says_so(tmp_path, grid, serpentine):
    views = counts(sheet(grid, (48, 48), 0.5, grain=3), np.uint8)
    stored = views.copy()
    if serpentine:
        stored[1::2] = views[1::2, ::-1]
    field = lapepi.read(save(tmp_path, lambda v, u, n: f"{n}.png", stored))
    np.testing.assert_array_equal(field.data, views)
    assert f"{grid[0]}×{grid[1]}" in field.notes[0]


def test_where_parallax_cannot_decide_the_user_is_asked(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (5, 5, 16, 16), np.uint8)
    save(tmp_path, lambda v, u, n: f"{n}.png", noise)
    with pytest.raises(lapepi.LapepiError, match=r"grid=\(V, U\)"):
        lapepi.read(tmp_path)
    (tmp_path / "Parameters.cfg").write_bytes(
        b"\xef\xbb\xbf[ Extrinsics ]\r\n\r\n  NUM_CAMS_X = 5 \r\nnum_cams_y=5\r\n"
    )
    np.testing.assert_array_equal(lapepi.read(tmp_path).data, noise)


def test_the_order_can_be_set(tmp_path):
    save(tmp_path, lambda v, u, n: f"{v}_{u}.png")
    np.testing.assert_array_equal(
        lapepi.read(tmp_path, transpose=True, flip_u=True).data, VIEWS.swapaxes(0, 1)[:, ::-1]
    )
    np.testing.assert_array_equal(lapepi.read(tmp_path, serpentine=True, flip_v=True).data[1], VIEWS[1, ::-1])


@pytest.mark.parametrize("name", [lambda v, u, n: f"{v}_{u}.png", lambda v, u, n: f"{n}.png"])
@pytest.mark.parametrize("gone", [(1, 2, 6), (2, 3, 11)])
def test_a_missing_view_is_named(tmp_path, name, gone):
    (save(tmp_path, name) / name(*gone)).unlink()
    with pytest.raises(lapepi.LapepiError, match=rf"View \({gone[0]}, {gone[1]}\).*missing"):
        lapepi.read(tmp_path)
    assert np.argwhere(lapepi.read(tmp_path, fill_missing=True).missing).tolist() == [list(gone[:2])]


def test_an_odd_or_damaged_view_is_named(tmp_path):
    path = save(tmp_path, lambda v, u, n: f"{v}_{u}.png") / "1_1.png"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(lapepi.LapepiError, match=r"1_1\.png.*cut short"):
        lapepi.read(tmp_path)
    Image.new("L", (7, 7)).save(path)
    with pytest.raises(lapepi.LapepiError, match=r"1_1\.png.*7×7.*40×32"):
        lapepi.read(tmp_path)


def test_two_sets_in_one_folder_are_not_mixed(tmp_path):
    for name in ("left", "right"):
        save(tmp_path, lambda v, u, n, name=name: f"{name}_{v}_{u}.png")
    with pytest.raises(lapepi.LapepiError, match="several sets"):
        lapepi.read(tmp_path)


def test_16_bit_colour_png_keeps_its_counts(tmp_path):
    views = np.stack([counts(sheet((1, 2), seed=k)) for k in range(3)], -1)
    for u in range(2):
        imagecodecs.imwrite(tmp_path / f"{u}.png", views[0, u])
    np.testing.assert_array_equal(lapepi.read(tmp_path).data, views)


def test_subfolders_and_view_stacks_are_time_points(tmp_path):
    (tmp_path / "stacks").mkdir()
    (tmp_path / "folders").mkdir()
    for t in (9, 10):
        save(tmp_path / f"folders/t{t}", lambda v, u, n: f"{v}_{u}.png", VIEWS // t)
        tifffile.imwrite(tmp_path / f"stacks/stack_{t}.tif", (VIEWS // t).reshape(12, 32, 40))
    for name in ("folders", "stacks"):
        np.testing.assert_array_equal(lapepi.read(tmp_path / name).data, [VIEWS // 9, VIEWS // 10])
