"""Fourier microscopes, simulated here without the package's own code."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scenes import sheet
from scipy import ndimage

import napari_lapepi as lapepi
from napari_lapepi.calibration.fourier import shows_views
from napari_lapepi.io.cutting import coverage, views_like

STORED = Path(__file__).parents[2] / "stored"
PITCH = 72.4
BLACK = 100
OPTICS = lapepi.FourierOptics(
    pitch=4 * PITCH, focal_length=9000, magnification=20, na=0.5, fourier_focal_length=30_000, sensor_pitch=4
)


def ring(count, radius, turn=0.0):
    return radius * np.exp(1j * (turn + 2 * np.pi * np.arange(count) / count))


LAYOUTS = {
    "hexagonal": np.r_[0, ring(6, 1)],
    "hexagonal 19": np.r_[0, ring(6, 1), ring(6, 2), ring(6, 3**0.5, np.pi / 6)],
    "triangle": ring(3, 3**-0.5),
    "square": np.r_[0, ring(4, 1), ring(4, 2**0.5, np.pi / 4)],
    "ring": ring(8, 0.5 / np.sin(np.pi / 8)),
    "rings of 29": np.r_[0, ring(10, 0.5 / np.sin(np.pi / 10)), ring(18, 0.5 / np.sin(np.pi / 18), 0.1)],
}


class Microscope:
    def __init__(self, layout, turn=0.12, fill=0.94, pitch=PITCH):
        points = LAYOUTS[layout] * np.exp(1j * turn)
        self.positions = np.column_stack([points.imag, points.real])
        side = round((2 * np.abs(points).max() + 1.3) * pitch)
        self.shape = (side, side + 11)
        self.centres = self.positions * pitch + np.array(self.shape) / 2 + (1.3, -2.6)
        self.radius = fill * pitch / 2

    def frame(self, view, noise=True, seed=0):
        """`view(y, x, position)` is the light at these offsets from a lens's centre."""
        light = np.zeros(self.shape)
        for centre, position in zip(self.centres, self.positions, strict=True):
            corner = (centre - self.radius - 2).astype(int)
            y, x = np.indices((int(2 * self.radius) + 5,) * 2) + (corner - centre)[:, None, None]
            disc = np.clip(self.radius - np.hypot(y, x) + 0.5, 0, 1)
            light[corner[0] : corner[0] + len(y), corner[1] : corner[1] + len(y)] += disc * view(y, x, position)
        if noise:
            rng = np.random.default_rng(seed)
            light = rng.poisson(light) + rng.normal(0, 2, self.shape)
        return np.rint(light + BLACK).astype(np.uint16)

    def white(self):
        return self.frame(lambda y, x, position: 3000 * (1 - 0.3 * (y**2 + x**2) / self.radius**2))

    def beads(self, count=25, depth=1.5, seed=0, offset=0.0):
        """On a dark ground, in the middle of the field."""
        rng = np.random.default_rng(seed)
        places = rng.uniform(-0.45, 0.45, (count, 2)) * self.radius * (count > 1)
        disparities = np.linspace(-depth, depth, count) + offset

        def view(y, x, position):
            spots = places - disparities[:, None] * position
            return sum(1500 * np.exp(-((y - a) ** 2 + (x - b) ** 2) / 4) for a, b in spots)

        return self.frame(view, seed=seed)

    def tissue(self):
        """An opaque surface that fills the discs."""
        texture = sheet((1, 1), (256, 256), grain=1.6)[0, 0]

        def view(y, x, position):
            disparity = 0.8 * np.sin(y / 9) * np.cos(x / 11)
            places = [128 + y + disparity * position[0], 128 + x + disparity * position[1]]
            return 2000 * ndimage.map_coordinates(texture, places) ** 2

        return self.frame(view)


def save(path, frames, **options):
    tifffile.imwrite(path, frames, photometric="minisblack", **options)
    return path


def largest_miss(found, true):
    found = np.array(found)
    assert len(found) == len(true)
    return np.linalg.norm(found[:, None] - true, axis=2).min(0).max()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_white_frame_gives_the_lenses_and_their_positions(tmp_path, layout):
    scope = Microscope(layout)
    white = save(tmp_path / "white.tif", scope.white())
    field = lapepi.read(save(tmp_path / "a.tif", scope.beads()), white=white, optics=OPTICS)
    assert largest_miss(field.calibration.centres, scope.centres) < 0.15
    assert largest_miss(field.positions, scope.positions) < 0.01
    assert field.geometry.scattered == layout.startswith("ring")
    assert not field.calibration.cameras.changes_pixels
    assert field.pixel_size == OPTICS.pixel_size
    assert {path.name for path in field.sources} == {"a.tif", "white.tif"}


@pytest.mark.parametrize("specimen", ["beads", "tissue"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_specimen_alone_gives_them(tmp_path, layout, specimen):
    scope = Microscope(layout, turn=-0.3)
    field = lapepi.read(save(tmp_path / "a.tif", getattr(scope, specimen)()))
    assert largest_miss(field.positions, scope.positions) < 0.025
    assert largest_miss(field.calibration.centres, scope.centres) < (1 if specimen == "tissue" else 7)
    assert field.data.dtype == np.uint16
    assert field.black_level[0] == pytest.approx(BLACK, abs=1)


@pytest.mark.parametrize("layout", ["hexagonal", "rings of 29"])
def test_a_point_moves_against_the_positions(tmp_path, layout):
    scope = Microscope(layout)
    white = save(tmp_path / "white.tif", scope.white())
    field = lapepi.read(save(tmp_path / "a.tif", scope.beads(1, depth=0, offset=3)), white=white)
    middle = field.view_shape[0] // 2
    places = [ndimage.center_of_mass((view - 50).clip(0)) for view in field.views]
    np.testing.assert_allclose(np.array(places) - middle, -3 * field.positions, atol=0.25)


def test_a_beads_focus_series_gives_the_lenses_and_is_cut_like_the_specimen(tmp_path):
    scope = Microscope("ring")
    series = np.array([scope.beads(1, 0, offset=d) for d in (-4, -2, 0, 2, 4, 6)])
    series = np.array([ndimage.gaussian_filter(frame, 0.4 * abs(z - 2)) for z, frame in enumerate(series)])
    calibration = lapepi.calibrate(save(tmp_path / "beads.tif", series))
    assert calibration.white is None
    assert largest_miss(calibration.centres, scope.centres) < 1
    field = lapepi.read(save(tmp_path / "a.tif", series[4]), calibration=calibration, flip_u=True)
    for frames in (series, tmp_path / "beads.tif"):
        np.testing.assert_allclose(views_like(field, frames)[4], field.data, atol=1)


def test_the_optics_tell_how_far_from_focus_a_specimen_lies(tmp_path):
    scope = Microscope("hexagonal")
    path = save(tmp_path / "a.tif", scope.beads(depth=0.5, offset=3))
    assert lapepi.read(path).calibration.pitch == pytest.approx(PITCH - 3, abs=0.4)
    (tmp_path / "optics.json").write_text(json.dumps(OPTICS.chosen()))
    field = lapepi.read(path, optics=tmp_path / "optics.json")
    assert (field.optics, field.calibration.pitch) == (OPTICS, pytest.approx(PITCH, abs=0.01))


def test_a_white_frame_evens_out_the_views_without_a_dark_one(tmp_path):
    scope = Microscope("hexagonal")
    white = save(tmp_path / "white.tif", scope.white())
    dim = scope.frame(lambda y, x, position: 60 * (1 - 0.3 * (y**2 + x**2) / scope.radius**2), noise=False)
    field = lapepi.read(save(tmp_path / "a.tif", dim), white=white)
    own = coverage(field)
    assert field.data[own].std() < 0.03 * field.data[own].mean()
    assert field.black_level == (0,)
    assert not field.data[~own].any()


def test_cut_discs_are_used_where_they_have_pixels(tmp_path):
    scope = Microscope("hexagonal 19", turn=0)
    cut = round(scope.centres[:, 1].max() + 0.4 * scope.radius)
    white = save(tmp_path / "white.tif", scope.white()[:, :cut])
    field = lapepi.read(save(tmp_path / "a.tif", scope.tissue()[:, :cut]), white=white)
    shares = coverage(field)[field.lit].mean((1, 2))
    assert len(shares) == 19
    assert shares[field.positions[:, 1].argmax()] / shares.max() == pytest.approx(0.75, abs=0.03)
    part = field.select(central=3).crop(slice(5, 30), slice(10, 40))
    np.testing.assert_array_equal(coverage(part), part.data != 0)
    again = lapepi.read(lapepi.write(part, tmp_path / "a.lf.tif"))
    np.testing.assert_array_equal(coverage(again), coverage(part))
    turned = lapepi.read(tmp_path / "a.tif", white=white, transpose=True, flip_v=True)
    np.testing.assert_array_equal(coverage(turned), turned.data != 0)


def test_lenses_that_do_not_point_true_are_warped(tmp_path):
    scope = Microscope("hexagonal", pitch=150)
    texture = sheet((1, 1), (256, 256), grain=1.6)[0, 0]

    def view(y, x, position):
        disparity = 1.5 * np.sin(y / 14) * np.cos(x / 17)
        turn = 0.03 * position[0] * position[1]
        places = [y + turn * x + disparity * position[0], x - turn * y + disparity * position[1] + position[0]]
        return 2000 * ndimage.map_coordinates(texture, np.add(places, 128))

    path = save(tmp_path / "a.tif", scope.frame(view))
    cameras = lapepi.read(path).calibration.cameras
    assert cameras.residual < 0.2 < 0.6 < cameras.raw_residual
    assert lapepi.read(path, rectify=False).calibration.cameras is None


@pytest.mark.parametrize("dark_start", [False, True])
def test_a_folder_or_a_stack_of_frames_is_a_time_lapse(tmp_path, dark_start):
    scope = Microscope("ring")
    frames = np.array([scope.beads(seed=t) for t in range(4)])
    if dark_start:
        frames[0] = BLACK
    (tmp_path / "run").mkdir()
    for t, frame in enumerate(frames):
        save(tmp_path / f"run/img{t}.tif", frame)
    for path in (tmp_path / "run", save(tmp_path / "run.tif", frames)):
        field = lapepi.read(path)
        assert (field.axes, field.views.shape[:2]) == ("TVUYX", (4, 8))


@pytest.mark.parametrize(
    "table",
    [
        lambda points: "".join(f"{y},{x}\n" for y, x in points),
        lambda points: "\ufeff X ; Y \r\n\r\n" + "".join(f"{x};{y}\r\n".replace(".", ",") for y, x in points) + ";\r\n",
        lambda points: "index,axis-0,axis-1,axis-2\n" + "".join(f"0,0.0,{y},{x}\n" for y, x in points),
        lambda points: " \tArea\tX\tY\n" + "".join(f"1\t0\t{x}\t{y}\n" for y, x in points),
        lambda points: "# row column\n" + "".join(f"{y}  {x}\n" for y, x in points),
    ],
)
def test_centres_come_from_a_table_as_users_save_it(tmp_path, table):
    scope = Microscope("triangle")
    path = save(tmp_path / "a.tif", scope.beads())
    (tmp_path / "lenses.csv").write_bytes(table(scope.centres).encode())
    field = lapepi.read(path, centres=tmp_path / "lenses.csv")
    np.testing.assert_array_equal(field.calibration.centres, scope.centres)
    np.testing.assert_array_equal(field.data, lapepi.read(path, centres=scope.centres).data)
    assert tmp_path / "lenses.csv" in field.sources


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n1,2\n", "head the two columns"),
        ("1,50,60\n2,70,130\n", "no headings"),
        ("y,x\n50,60\n70,\n", "lacks a number"),
        ("50,60\n50,61\n120,60\n", "from another"),
        ("50,60\n50,130\n5000,60\n", "outside"),
        ("50,60\n", "from 2 to"),
    ],
)
def test_bad_centres_are_named(tmp_path, text, message):
    (tmp_path / "lenses.csv").write_text(text)
    with pytest.raises(lapepi.LapepiError, match=message):
        lapepi.read(save(tmp_path / "a.tif", Microscope("triangle").beads()), centres=tmp_path / "lenses.csv")


def test_swapped_columns_are_noticed(tmp_path):
    scope = Microscope("hexagonal", turn=0)
    np.savetxt(tmp_path / "lenses.csv", scope.centres[:, ::-1], delimiter=",")
    with pytest.raises(lapepi.LapepiError, match="x and y swapped"):
        lapepi.read(save(tmp_path / "a.tif", scope.beads()), centres=tmp_path / "lenses.csv")


def test_another_microscopes_white_frame_is_refused(tmp_path):
    white = save(tmp_path / "white.tif", Microscope("hexagonal", turn=0.5).white())
    with pytest.raises(lapepi.LapepiError, match=r"white\.tif.*does not fit"):
        lapepi.read(save(tmp_path / "a.tif", Microscope("hexagonal").beads()), white=white)


def test_single_views_are_not_taken_for_frames():
    rng = np.random.default_rng(0)
    y, x = np.indices((300, 400))
    board = (y // 40 + x // 40) % 2 * (abs(y - 159.5) < 120) * (abs(x - 199.5) < 160)
    lenslets = np.hypot(y % 20 - 9.5, x % 20 - 9.5) < 9
    beads = [
        sum(np.exp(-((y - a) ** 2 + (x - b) ** 2) / 8) for a, b in rng.uniform(20, 280, (count, 2)))
        for count in (1, 3, 4, 6, 10, 20, 50)
    ]
    for picture in (board, lenslets, *beads, sheet((1, 1), y.shape, grain=8)[0, 0], np.ones(y.shape)):
        assert not shows_views(rng.poisson(1000 * picture + 100))


def test_tiled_views_are_asked_about(tmp_path):
    path = save(tmp_path / "a.tif", np.hstack(np.hstack(sheet((3, 3), (90, 90), disparity=1, grain=2.5))))
    with pytest.raises(lapepi.LapepiError, match="view-mosaic"):
        lapepi.read(path)
    assert (
        largest_miss(lapepi.read(path, layout="fourier").calibration.centres, 44.5 + 90 * np.argwhere(np.ones((3, 3))))
        < 2
    )


def test_a_saved_calibration_cuts_alike_and_names_its_frames(tmp_path):
    scope = Microscope("rings of 29")
    white = save(tmp_path / "white.tif", scope.white())
    dark = save(tmp_path / "dark.tif", np.full(scope.shape, BLACK, np.uint16))
    path = save(tmp_path / "a.tif", scope.beads())
    lapepi.save_calibration(lapepi.calibrate(white, dark, optics=OPTICS), tmp_path / "a.calibration.json")
    field = lapepi.read(path)
    np.testing.assert_array_equal(field.data, lapepi.read(path, white=white, dark=dark).data)
    assert {source.name for source in field.sources} == {"a.tif", "white.tif", "dark.tif", "a.calibration.json"}
    again = lapepi.read(lapepi.write(field, tmp_path / "a.lf.tif"))
    assert again.optics == OPTICS
    np.testing.assert_array_equal(again.positions, field.positions)


def test_the_real_instruments_have_their_stated_lenses(raw):
    assert lapepi.calibrate(raw / "fourier-zebrafish/white.png").layout.kind == "hexagonal"
    assert len(lapepi.read(raw / "fourier-chip/chip.jpg", rectify=False).positions) >= 12
    stated = [(800, 800), (800, 301), (800, 1299), (367, 550), (367, 1050), (1233, 550), (1233, 1050)]
    assert (
        largest_miss(lapepi.read(raw / "fourier-filaments/filaments.tif").calibration.centres, stated) < 10
    )  # centred on the specimen


def test_like_cells_behind_lenslets_are_not_taken_for_lenses(tmp_path):
    y, x = np.indices((40, 40))
    cells = sum(np.exp(-((y - 20 - point.imag) ** 2 + (x - 20 - point.real) ** 2) / 3) for point in 12 * ring(6, 1))
    pupil = np.hypot(*(np.indices((7, 7)) - 3)) < 3.3
    frame = np.random.default_rng(0).poisson(BLACK + np.kron(50 + 2000 * cells, pupil)).astype(np.uint16)
    assert lapepi.read(save(tmp_path / "a.tif", frame)).data.shape == (7, 7, 40, 40)


def test_each_channel_has_its_own_dark_frame(tmp_path):
    microscope = Microscope("hexagonal")
    frame = microscope.tissue()
    dark = np.full_like(frame, BLACK)
    for name, picture in ("raw.tif", frame), ("dark.tif", dark):
        tifffile.imwrite(tmp_path / name, np.stack([picture, picture + 300]), imagej=True, metadata={"axes": "CYX"})
    field = lapepi.read(tmp_path / "raw.tif", dark=tmp_path / "dark.tif", rectify=False)
    np.testing.assert_array_equal(field.data[0], field.data[1])


def test_a_colour_sensors_filters_leave_no_pattern_in_the_views(tmp_path):
    microscope = Microscope("hexagonal")
    filters = np.tile([[0.4, 1], [1, 0.7]], microscope.shape)[: microscope.shape[0], : microscope.shape[1]]
    tifffile.imwrite(tmp_path / "raw.tif", np.uint16((microscope.white() - 90) * filters))
    with pytest.raises(lapepi.LapepiError, match="colour sensor"):
        lapepi.read(tmp_path / "raw.tif")
    field = lapepi.read(tmp_path / "raw.tif", white=tmp_path / "raw.tif", bayer="rggb", rectify=False)
    middle = field.data[field.central_view][25:45, 25:45]
    assert (middle.std((0, 1)) < 0.03 * middle.mean((0, 1))).all()
