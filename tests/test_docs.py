"""The manual's examples run, and its references are complete."""

import inspect
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import typer
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.cli import build_app
from napari_lapepi.simulation.specimens import lenslet_frame

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```(python|console)\n(.*?)```", re.DOTALL)
HEADLESS = sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, cli):
    text = page.read_text("utf-8")
    if HEADLESS and "napari.Viewer" in text:
        pytest.skip("no display")
    lattice, views = lapepi.Lattice.regular((150, 150), 15.3, 0.5), counts(sheet((7, 7), disparity=0.8))
    white = lenslet_frame(lattice, (300, 300))
    for name, frame in (
        ("raw", lenslet_frame(lattice, (300, 300), views)),
        ("white", 900 * white),
        ("dark", 0 * white),
    ):
        tifffile.imwrite(f"{name}.tif", frame)
    Path("scope-optics.txt").write_text("pitch 125\nflen 2500\nmag 20\nna 0.5\nmedium 1")
    Path("settings.json").write_text('{"reconstruct": {"every": 6}}')
    lapepi.write(views, "views", layout="views")
    lapepi.write(lapepi.LightField(np.stack([views, views]), "TVUYX"), "timelapse.lf.tif")
    names = {}
    for language, code in EXAMPLE.findall(text):
        if language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                assert cli(*shlex.split(line.removeprefix("$ lapepi ")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], file


def test_the_reference_is_that_of_todays_docstrings():
    reference = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference(), "run python docs/make_reference.py"


@pytest.mark.parametrize("name", [name for name in lapepi.__all__ if inspect.isfunction(getattr(lapepi, name))])
def test_a_public_function_describes_its_parameters_and_has_an_example(name):
    function = getattr(lapepi, name)
    text = inspect.getdoc(function)
    described = {word for line in text.splitlines() if not line.startswith(" ") for word in re.findall(r"\w+", line)}
    assert set(inspect.signature(function).parameters) <= described
    assert ">>>" in text


def test_the_manual_names_every_command_and_every_page():
    commands = (ROOT / "docs/commands.md").read_text("utf-8")
    assert [name for name in typer.main.get_command(build_app()).commands if f"`lapepi {name}" not in commands] == []
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.skipif(HEADLESS, reason="no display")
def test_the_screenshots_can_be_made_again(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/make_screenshots.py", tmp_path], check=True)
    made = {path.name for path in tmp_path.iterdir()}
    assert "overview.webp" in made
    assert made <= {path.name for path in (ROOT / "docs/images").iterdir()}
