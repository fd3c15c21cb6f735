"""`lapepi demo`: the main job on a simulated cell."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from PIL.Image import Image

from ..core.files import replacing, writing
from ..core.lightfield import LightField
from ..io import write
from ..io.display import contact_sheet, field_limits, to_rgb8
from ..simulation.specimens import sample
from ..views import reconstruct
from .options import Overwrite
from .terminal import progress_bar, say


def demo(
    folder: Annotated[
        Path | None, typer.Option("--out", help="Write a TIFF and a preview picture here, even with a display.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Reconstruct a simulated cell: in napari if there is a display, else to a TIFF and a preview picture."""
    field = sample("cell")
    with progress_bar("Reconstructing") as progress:
        dense = reconstruct(field, scale=3, progress=progress)
    if folder is None and _can_show_windows():
        from ..plugin.demo import show

        show(field, dense)
        return
    folder = folder or Path()
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    stem = "demo"
    for number in range(2, sys.maxsize):  # an earlier demo's files stay
        if overwrite or not any((folder / name).exists() for name in (f"{stem}.lf.tif", f"{stem}-preview.png")):
            break
        stem = f"demo{number}"
    stack = write(dense, folder / f"{stem}.lf.tif")
    say(f"Wrote {stack}: {dense.grid[0]}×{dense.grid[1]} views from {field.grid[0]}×{field.grid[1]}")
    with replacing(preview := folder / f"{stem}-preview.png") as draft:
        _preview(field, dense).save(draft)
    say(f"Wrote {preview}")


def _can_show_windows() -> bool:
    display = sys.platform in ("win32", "darwin") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return bool(display) and any(map(find_spec, ("PyQt6", "PySide6", "PyQt5")))


def _preview(field: LightField, dense: LightField) -> Image:
    limits, blended = field_limits(field), reconstruct(field, scale=3, model="linear")
    measured = [(f"measured view (6, {u})", to_rgb8(dense.data[6, u], limits)) for u in (6, 9)]
    made = [
        (f"view (7, 7), {name}", to_rgb8(result.data[7, 7], limits))
        for name, result in (("blended", blended), ("synthesized", dense))
    ]
    return contact_sheet([measured, made])
