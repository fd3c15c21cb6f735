import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_lapepi as lapepi
from napari_lapepi.io.foreign import hci, lfdisplay
from napari_lapepi.simulation.specimens import WATER_60X

OPTICS = WATER_60X.updated(wavelength=None)

NAPARI_LF = {
    "ulens_pitch": 100,
    "ulens_focal_length": 2500,
    "objective_magnification": 60,
    "objective_na": 1.2,
    "medium_index": 1.35,
}
TEXTS = {
    "x-optics.txt": "pitch 100\nflen 2500\nmag 60\nabbe true\nna 1.2\nmedium 1.35",
    "scope.yaml": "focus: single\nplenoptic: 1\nM: 60\nNA: 1.2\nfm: 2.5e3\nlensPitch: 100 # µm\nn: 1.35",
    "metadata.txt": json.dumps({"calibrate": NAPARI_LF}, indent=1),
}


@st.composite
def as_people_save(draw, text):
    text = draw(st.sampled_from([str, str.upper, str.lower]))(text).replace(
        " ", draw(st.sampled_from([" ", "   ", " \t"]))
    )
    end = draw(st.sampled_from(["", " ", "\t"])) + draw(st.sampled_from(["\n", "\r\n", "\r"])) * draw(st.integers(1, 3))
    lines = [""] * draw(st.integers(0, 2)) + text.splitlines() + [""] * draw(st.integers(0, 2))
    return end.join(lines).encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "cp1252"])), "replace")


@pytest.mark.parametrize("name", TEXTS)
@given(st.data())
def test_optics_read_the_same_however_they_were_saved(tmp_path, name, data):
    (tmp_path / name).write_bytes(data.draw(as_people_save(TEXTS[name])))
    assert lapepi.read_optics(tmp_path / name) == OPTICS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", TEXTS["scope.yaml"] + "\nWaveLength:\xa00.525\npixelPitch: 6.5"),
        ("metadata.txt", json.dumps({"calibrate": NAPARI_LF | {"center_wavelength": 525, "pixel_size": 6.5}})),
    ],
    ids=["oLaF", "napari-LF"],
)
def test_optics_have_the_wavelength_and_the_sensor_where_a_file_does(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    assert lapepi.read_optics(tmp_path / name) == OPTICS.updated(wavelength=525, sensor_pitch=6.5)


@given(st.floats(0, 4000), st.floats(4, 100), st.floats(-5, 5), st.data())
def test_a_lenslet_file_survives_saving_and_retyping(tmp_path, x, pitch, rotation, data):
    lattice = lapepi.Lattice.regular((x, 7), pitch, rotation)
    lapepi.save_calibration(lapepi.Calibration(lattice=lattice, optics=OPTICS), path := tmp_path / "a-lenslet.txt")
    path.write_bytes(data.draw(as_people_save(path.read_text().replace(",", ", "))))
    again = lapepi.load_calibration(path)
    assert again.optics == OPTICS
    assert (*again.lattice.origin, *again.lattice.basis.ravel()) == pytest.approx(
        (x, 7, *lattice.basis.ravel()), abs=1e-6
    )


def test_saving_a_lenslet_file_does_not_cost_the_optics_beside_it(tmp_path):
    calibration = lapepi.Calibration(lattice=lapepi.Lattice.regular((7, 7), 15, 0), optics=OPTICS)
    (theirs := tmp_path / "A-Optics.txt").write_text(text := TEXTS["x-optics.txt"] + "\n# measured in May")
    other = calibration.updated(optics=OPTICS.updated(magnification=40))
    with pytest.raises(lapepi.LapepiError, match=r"A-Optics\.txt holds other optics"):
        lapepi.save_calibration(other, path := tmp_path / "a-lenslet.txt")
    assert not path.exists()
    lapepi.save_calibration(calibration, path)
    assert theirs.read_text() == text
    lapepi.save_calibration(other, path, replace_optics=True)
    assert lapepi.read_optics(theirs) == other.optics


@given(st.integers(1, 99), st.integers(1, 99), st.data())
def test_the_hci_grid_reads_the_same_however_it_was_saved(tmp_path, rows, columns, data):
    text = f"[meta]\nscene = 100%\n[extrinsics]\nnum_cams_x = '{columns}'\n num_cams_y = {rows} ; rows"
    assert hci.parse_grid(data.draw(as_people_save(text)).decode("utf-8-sig")) == (rows, columns)


@pytest.mark.parametrize("parse", [lfdisplay.parse_lattice, lfdisplay.parse_optics])
@given(st.text("0123456789.,-e ()\n#pitchnaf", max_size=40))
def test_nonsense_gets_our_own_error(parse, text):
    with pytest.raises(lapepi.LapepiError):
        parse(text + "\n?")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a-lenslet.txt", "(10,10,0.0001,0,0,0.0001)", "pitch of 0.0001"),
        ("a-lenslet.txt", "(10,10,nan,0,0,15)", "right-dx"),
        ("a-lenslet.txt", "(10,10,15,0,15,0)", "two sides"),
        ("a-lenslet.txt", "(10,5,10,5,15,0,0,0,0,0,15,0)", "decimal points"),
        ("a-lenslet.txt", "#" * 2_000_000, "1 MB"),
        ("a.json", '{"format_version": 3}', "upgrade"),
        ("a-optics.txt", TEXTS["x-optics.txt"].replace("1.2", "1,2"), "decimal point"),
        ("a-optics.txt", TEXTS["x-optics.txt"] + "\nmag 40", "twice"),
        ("a-optics.txt", "pitch 100", "flen"),
        ("a.yaml", TEXTS["scope.yaml"].replace("plenoptic: 1", "plenoptic: 2"), "defocused"),
        ("a.yaml", "M: !!python/object/apply:print [1]", "another format"),
    ],
    ids=lambda value: value[:24],
)
def test_a_wrong_file_is_named_with_its_fault(tmp_path, name, text, message):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(lapepi.LapepiError, match=f"{name}.*{message}"):
        (lapepi.load_calibration if "lenslet" in name or "json" in name else lapepi.read_optics)(tmp_path / name)
