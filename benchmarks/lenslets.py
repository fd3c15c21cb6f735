"""The figures of docs/lenslets.md: how long a 2-megapixel recording takes to open, and each frame to decode."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile

import napari_lapepi as lapepi
from napari_lapepi.simulation.specimens import lenslet_frame

SHAPE = (1425, 1425)
FRAMES = 40
RAW = lapepi.Lattice.regular((700.2, 700.3), 19.2, 0.3)
RECTIFIED = lapepi.Lattice.regular((9, 9), 19)


def record(path: Path, lattice: lapepi.Lattice, brightness: float, frames: int = 1) -> Path:
    frame = np.random.default_rng(0).poisson(brightness * lenslet_frame(lattice, SHAPE) + 100).astype(np.uint16)
    tifffile.imwrite(path, np.stack([frame] * frames), imagej=True, metadata={"axes": "TYX"})
    return path


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        raw = record(folder / "a.tif", RAW, 500, FRAMES)
        corrections = {"white": record(folder / "b.tif", RAW, 9000), "dark": record(folder / "c.tif", RAW, 0)}
        cases = {
            "rectified mosaic": (record(folder / "d.tif", RECTIFIED, 500, FRAMES), {"lenslet_pitch": 19}),
            "raw frames": (raw, {"lenslet_pitch": 19.2}),
            "raw frames, white and dark": (raw, corrections),
        }
        for title, (path, hints) in cases.items():
            start = time.perf_counter()
            field = lapepi.read(path, **hints)
            opened = time.perf_counter()
            for index in field.indices():
                np.asarray(field.data[index])
            each = (time.perf_counter() - opened) / FRAMES
            print(f"{title}: {opened - start:.1f} s to open, then {1000 * each:.0f} ms a frame")


if __name__ == "__main__":
    main()
