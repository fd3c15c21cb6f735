"""How fast long recordings are read and written: `python benchmarks/files.py`.

Files are read from the system's cache, so this measures the reader and not the disk.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
import zarr

import napari_lapepi as lapepi
from napari_lapepi.io.formats.pictures import open_picture

FRAME = np.random.default_rng(0).poisson(300, (1440, 1440)).astype(np.uint16)
FRAMES = 40


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def frames_a_second(read: Callable[[int], object]) -> float:
    return FRAMES / seconds(lambda: [np.shape(np.asarray(read(t))) for t in range(FRAMES)])


def reading(path: Path, frame: np.ndarray) -> None:
    """Time points of two megapixels, as one raw frame or as many small views."""
    axes = "TYX" if frame.ndim == 2 else "TZYX"
    tifffile.imwrite(path, np.broadcast_to(frame, (FRAMES, *frame.shape)), imagej=True, metadata={"axes": axes})
    stack = open_picture(path)
    ours = frames_a_second(lambda t: [stack.plane(t, 0, z) for z in range(stack.pages)])
    with tifffile.imread(path, aszarr=True) as store:
        theirs = frames_a_second(zarr.open_array(store, mode="r").__getitem__)
    print(f"Pictures of {frame.shape}: {ours:.0f} frames a second, and {theirs:.0f} through tifffile's Zarr store")


def light_fields(folder: Path) -> None:
    fields = {"raw.tif, as a mosaic": lapepi.read(folder / "raw.tif", layout="lenslet-mosaic", grid=(15, 15))}
    views = np.broadcast_to(FRAME.reshape(3, 3, 480, 480), (FRAMES, 3, 3, 480, 480))
    for name in ("export.lf.tif", "export.ome.zarr"):
        fields[name] = lapepi.read(lapepi.write(lapepi.LightField(views, "TVUYX"), folder / name))
    for name, field in fields.items():
        print(f"Views from {name}: {frames_a_second(field.data.__getitem__):.0f} frames a second")


def long_recording(folder: Path, frames: int) -> None:
    views = FRAME[:112, :112].reshape(7, 7, 16, 16)
    field = lapepi.LightField(np.broadcast_to(views, (frames, *views.shape)), "TVUYX")
    path = folder / f"{frames}.lf.tif"
    written = seconds(lambda: lapepi.write(field, path))
    opened = seconds(lambda: lapepi.read(path))
    again = lapepi.read(path)
    one = 1000 / frames_a_second(again.data.__getitem__)
    copied = seconds(lambda: lapepi.write(again, folder / "copy.lf.tif"))
    print(f"{frames} frames: write {written:.2f} s, open {opened:.2f} s, one frame {one:.2f} ms, copy {copied:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reading(Path(scratch, "raw.tif"), FRAME)
        reading(Path(scratch, "views.tif"), FRAME.reshape(225, 96, 96))
        light_fields(Path(scratch))
        for count in (100, 1000, 10_000):
            long_recording(Path(scratch), count)
