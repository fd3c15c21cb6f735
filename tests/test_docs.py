"""The manual's examples run, and its references are complete."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.cli import app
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
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_references_name_everything():
    python, commands = ((ROOT / "docs" / name).read_text("utf-8") for name in ("python.md", "commands.md"))
    assert [name for name in lapepi.__all__ if f"`{name}" not in python] == []
    assert [
        c.callback.__name__ for c in app.registered_commands if f"`lapepi {c.callback.__name__}" not in commands
    ] == []
    options = [*lapepi.Hints.model_fields, *lapepi.Settings.model_fields]
    assert [name for name in options if f"--{name.replace('_', '-')}" not in commands] == []


@pytest.mark.skipif(HEADLESS, reason="no display")
def test_the_screenshots_can_be_made_again(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/make_screenshots.py", tmp_path], check=True)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in (ROOT / "docs/images").iterdir()}
