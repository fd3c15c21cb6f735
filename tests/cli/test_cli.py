import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.simulation.specimens import WATER_60X, lenslet_frame

VIEWS = counts(sheet((7, 7), disparity=0.8))


@pytest.fixture
def stack(tmp_path):
    tifffile.imwrite(tmp_path / "[red]stack.tif", VIEWS.reshape(49, 32, 40))
    return "[red]stack.tif"


def test_reconstruct_equals_the_api_and_overwrites_only_when_told_to(cli, stack):
    arguments = ("reconstruct", stack, "out.lf.tif", "--grid", "7x7", "--central", 5, "--every", 2, "--scale", "2x3")
    assert "5×7 views" in cli(*arguments, "--uncertainty", "doubt.lf.tif")
    wanted = lapepi.reconstruct(VIEWS, (2, 3), central=5, every=2, uncertainty=True)
    np.testing.assert_array_equal(lapepi.read("out.lf.tif").data, wanted.data)
    np.testing.assert_array_equal(lapepi.read("doubt.lf.tif").data, wanted.uncertainty.data)
    assert "--overwrite" in cli(*arguments, status=1)
    cli(*arguments, "--overwrite", "--model", "linear")
    assert "model=linear" in cli("info", "out.lf.tif")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.tif", "o.lf.tif"], "absent.tif"),
        (["[red]stack.tif", "o.lf.tif", "--grid", "5x5"], "[red]stack.tif"),
        (["[red]stack.tif", "o.lf.tif", "--grid", "seven"], "3x3"),
        (["[red]stack.tif", "o.lf.tif", "--device", "cuda:97"], "no device"),
        (["[red]stack.tif", "o.lf.tif", "--central", "1"], "single view"),
        (["sample:cell", "o.lf.tif", "--flip-u"], "leave out flip_u"),
        (["[red]stack.tif", "o.png"], ".lf.tif"),
        (["[red]stack.tif", "nowhere/o.lf.tif"], "folder does not exist"),
        (["[red]stack.tif", "[red]stack.tif", "--overwrite"], "destroy the input"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, stack, arguments, message):
    (line,) = cli("reconstruct", *arguments, status=1).splitlines()
    assert message in line
    assert [path.name for path in Path().iterdir()] == [stack]


def test_a_copied_command_spells_every_setting(cli, stack):
    hints = {"grid": (7, 7), "flip_u": True, "serpentine": False, "optics": WATER_60X}
    job = lapepi.Job(
        read=hints,
        reconstruct={"scale": (1, 2), "every": 3, "model": "lapepi", "prefilters": (5, 13), "dead_views": [(3, 3)]},
    )
    cli(*shlex.split(job.as_command(stack, windows=False))[1:])
    result = lapepi.read("[red]stack-dense.lf.tif")
    assert (lapepi.Settings(**result.settings | {"device": "auto"}), result.optics) == (job.reconstruct, WATER_60X)
    np.testing.assert_array_equal(result.data[0, 0], VIEWS[0, 6])


def test_batch_takes_a_settings_file_and_fails_at_the_end(cli, stack):
    lapepi.Job(reconstruct={"scale": 2, "every": 6}).save("job.json")
    assert "1 of 2 inputs failed" in cli(
        "batch", "absent.tif", stack, "--out", "results", "--settings", "job.json", "--scale", 4, status=1
    )
    assert lapepi.read("results/[red]stack-dense.lf.tif").grid == (5, 5)


def test_info_and_evaluate_advise(cli, stack):
    assert "already dense" in cli("info", stack)
    assert "less error" in cli("evaluate", stack, "--protocol", "3x3-7x7", "--report", "a.csv")
    assert Path("a.csv").read_text().startswith("model,psnr,ssim,gain")


def test_calibrate_reports_and_saves(cli):
    tifffile.imwrite("white.tif", lenslet_frame(lapepi.Lattice.regular((99, 99), 12.5, 1), (200, 200)))
    assert "residual" in cli("calibrate", "white.tif", "a-lenslet.txt")
    assert lapepi.load_calibration("a-lenslet.txt").lattice.rotation == pytest.approx(1, abs=0.01)


def test_refocus_depth_complete_and_export_write_their_files(cli, stack):
    cli("refocus", stack, "stack.tif", "--from", -0.8, "--to", 0.8, "--planes", 3, "--all-in-focus", "sharp.tif")
    for name in ("stack.tif", "sharp.tif"):
        assert np.corrcoef(lapepi.load(name).data[-1].ravel(), VIEWS[3, 3].ravel())[0, 1] > 0.99
    cli("depth", stack, "depth.tif", "--complete")
    assert np.mean(np.abs(lapepi.load("depth.tif").disparity - 0.8) < 0.07) > 0.9
    near = np.indices((32, 40))[1] < 20
    holes = np.where(near, 700, 300).astype(np.uint16)
    holes[10:20, 14:26] = 0
    tifffile.imwrite("picture.tif", np.where(near, 200, 50).astype(np.uint8))
    tifffile.imwrite("holes.tif", holes)
    cli("complete", "picture.tif", "holes.tif", "filled.tif")
    assert np.abs(tifffile.imread("filled.tif") - np.where(near, 700, 300))[holes == 0].mean() < 20
    cli("export", stack, "views", "--as", "views", "--central", 3)
    np.testing.assert_array_equal(tifffile.imread("views/view_000_001.tif"), VIEWS[2, 3])


@pytest.mark.parametrize("command", ["refocus", "depth", "export", "reconstruct"])
@pytest.mark.parametrize("victim", ["raw.tif", "white.tif"])
def test_no_command_replaces_an_input(cli, command, victim):
    frame = 900 * lenslet_frame(lapepi.Lattice.regular((75, 75), 9.3, 0.5), (150, 150))
    for name in ("raw.tif", "white.tif"):
        tifffile.imwrite(name, frame)
    assert "destroy the input" in cli(command, "raw.tif", victim, "--white", "white.tif", "--overwrite", status=1)
    np.testing.assert_array_equal(tifffile.imread(victim), frame)


def test_a_wavelength_completes_optics_that_lack_it(cli, stack):
    Path("scope-optics.txt").write_text("pitch 125\nflen 2500\nmag 20\nna 0.5\nmedium 1.33")
    arguments = ("deconvolve", stack, "volume.tif", "--optics", "scope-optics.txt", "--depths=-5,0,5")
    assert "--wavelength" in cli(*arguments, status=1)
    cli(*arguments, "--wavelength", 600)
    assert lapepi.load("volume.tif").depths == (-5, 0, 5)
    assert "has none" in cli("info", stack, "--wavelength", 600, status=1)


def test_a_batch_names_the_step_that_an_option_needs(cli, stack):
    assert "add --step refocus" in cli("batch", stack, "--out", "results", "--aperture", 0.5, status=1)


def test_the_demo_writes_files_without_a_display(cli, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    Path("demo-preview.png").write_text("mine")
    cli("demo")
    assert lapepi.read("demo2.lf.tif").grid == (7, 7)
    assert lapepi.load("demo2-volume.lf.tif").unit == "µm"
    assert 30 < len(lapepi.load("demo2-traces.csv").positions) < 50
    assert Path("demo2-preview.png").stat().st_size > 10_000
    assert Path("demo-preview.png").read_text() == "mine"


def test_the_real_crayon_wax_gives_7x7_colour_views(cli, raw):
    cli(
        "reconstruct",
        raw / "stanford-crayonwax/crayonwax.jpg",
        "out.lf.tif",
        "--central",
        7,
        "--every",
        3,
        "--scale",
        3,
    )
    dense = lapepi.read("out.lf.tif")
    assert (dense.grid, dense.rgb, dense.measured.sum(), dense.pixel_size) == ((7, 7), True, 9, 6.25)
