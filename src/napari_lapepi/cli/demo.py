"""`lapepi demo`: from a simulated recording to its dense views, its volume and its cells' activity."""

import os
import sys
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ..core.files import writing
from ..io import write
from ..io.figures import save_figure
from ..pipeline.demo import run_demo
from .options import Overwrite
from .terminal import progress_bar, say


def demo(
    folder: Annotated[
        Path | None, typer.Option("--out", help="Write the results and a picture here, even with a display.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Analyse simulated neurons: in napari if there is a display, and else to files and a picture."""
    with progress_bar("Analysing simulated neurons") as progress:
        made = run_demo(progress)
    if folder is None and _can_show_windows():
        from ..plugin.demo import show

        show(np.asarray(made.raw_frame.data), made.field, made.dense, made.volume, made.traces)
        return
    folder = folder or Path()
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    stem = "demo" if overwrite else _free_stem(folder)
    for result, ending in ((made.dense, ".lf.tif"), (made.volume, "-volume.lf.tif"), (made.traces, "-traces.csv")):
        say(f"Wrote {write(result, folder / (stem + ending))}, {result}")
    shown = [made.raw_frame, made.dense, made.volume, made.traces]
    say(f"Wrote {save_figure(shown, folder / f'{stem}-preview.png')}")


def _free_stem(folder: Path) -> str:
    """A name that no earlier demo's files have."""
    stems = ("demo" if number == 1 else f"demo{number}" for number in count(1))
    return next(stem for stem in stems if not any(folder.glob(f"{stem}[.-]*")))


def _can_show_windows() -> bool:
    display = sys.platform in ("win32", "darwin") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return bool(display) and any(map(find_spec, ("PyQt6", "PySide6", "PyQt5")))
