"""Every feature through Python and through the command line, on a small and a large raw frame.

    python benchmarks/interfaces.py [--device cuda] [RECORDING...]

Without recordings it simulates them. Your own must open, with their optics, without hints. Run it on an idle computer.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile

import napari_lapepi as lapepi
from napari_lapepi.simulation.specimens import lenslet_frame, render_beads

OPTICS = lapepi.Optics(pitch=125, focal_length=2500, magnification=20, na=0.5, medium_index=1.33, wavelength=520)
PITCH = 15.4
SIDES = (640, 2048)
"""The second has ten times the pixels."""


def simulated(folder: Path, side: int) -> Path:
    """A raw frame of beads, with its white frame and its calibration beside it."""
    rng = np.random.default_rng(0)
    lenslets = int(side / PITCH) + 2
    beads = rng.uniform((-40, 0, 0, 600), (40, lenslets, lenslets, 2500), (lenslets**2 // 60, 4))
    views = render_beads(beads, OPTICS, 15, (lenslets, lenslets), width=0.7).frame()
    lattice = lapepi.Lattice.regular((side / 2, side / 2), PITCH, 0.3)
    white = folder / f"white-{side}.tif"
    raw = folder / f"raw-{side}.tif"
    tifffile.imwrite(white, rng.poisson(100 + 9000 * lenslet_frame(lattice, (side, side))).astype(np.uint16))
    tifffile.imwrite(raw, rng.poisson(100 + lenslet_frame(lattice, (side, side), views + 30)).astype(np.uint16))
    lapepi.save_calibration(lapepi.calibrate(white, optics=OPTICS), raw.with_suffix(".calibration.json"))
    return raw


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command_seconds(*arguments: object) -> float:
    """From the start of Python to the finished file."""
    words = [sys.executable, "-m", "napari_lapepi", *map(str, arguments)]
    return seconds(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL))


def timings(raw: Path, folder: Path, device: str) -> dict[str, tuple[float, float]]:
    """Each feature's seconds in Python, with the libraries loaded, and as a command."""
    field = lapepi.read(raw)
    stack = lapepi.refocus(field, device=device)
    saved = lapepi.write(stack, folder / "stack.lf.tif")
    frame = next(path for path in (field.calibration.white, raw) if path)
    sparse = {"central": 7, "every": 3, "device": device}
    step = ("--overwrite", f"--device={device}")

    def export(name: str) -> tuple[Callable[[], object], list[object]]:
        return lambda: lapepi.write(field, folder / name), ["export", raw, folder / name, "--overwrite"]

    features = {
        "Calibrate": (
            lambda: lapepi.calibrate(frame),
            ["calibrate", frame, folder / "new.calibration.json", "--overwrite"],
        ),
        "Open (`info`)": (lambda: lapepi.read(raw), ["info", raw]),
        "Volume": (lambda: lapepi.deconvolve(field, device=device), ["deconvolve", raw, folder / "a.tif", *step]),
        "Dense views, 3×3 to 7×7": (
            lambda: lapepi.reconstruct(field, **sparse),
            ["reconstruct", raw, folder / "b.tif", "--central=7", "--every=3", *step],
        ),
        "Focal stack": (lambda: lapepi.refocus(field, device=device), ["refocus", raw, folder / "c.tif", *step]),
        "Depth map": (lambda: lapepi.estimate_depth(field, device=device), ["depth", raw, folder / "d.tif", *step]),
        "Views to TIFF": export("views.lf.tif"),
        "Views to OME-Zarr": export("views.ome.zarr"),
        "Views to a movie": (
            lambda: lapepi.write_movie(field, folder / "views.mp4"),
            ["export", raw, folder / "views.mp4", "--overwrite"],
        ),
        "Figure": (
            lambda: lapepi.save_figure(stack, folder / "figure.png"),
            ["figure", saved, folder / "figure.png", "--overwrite"],
        ),
    }
    return {name: (seconds(work), command_seconds(*words)) for name, (work, words) in features.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recordings", nargs="*", type=Path)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        recordings = options.recordings or [simulated(folder, side) for side in SIDES]
        columns = {raw.stem: timings(raw, folder, options.device) for raw in recordings}
    print("| Seconds |", *(f"{name}, Python | {name}, command |" for name in columns))
    print("|---" * (1 + 2 * len(columns)) + "|")
    for feature in next(iter(columns.values())):
        print(f"| {feature} |", *("{:.2f} | {:.1f} |".format(*column[feature]) for column in columns.values()))
    print(f"lapepi --help: {command_seconds('--help'):.1f} s")


if __name__ == "__main__":
    main()
