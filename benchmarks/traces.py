"""The figures of docs/traces.md, on simulated recordings.

    python benchmarks/traces.py accuracy motion
    python benchmarks/traces.py speed [--frames 2000] [--device cpu] [--folder SCRATCH]

`speed` needs an idle machine. It first writes a recording of 4 MB a frame, which a later run finds in `--folder`.
"""

import argparse
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import tifffile
from scipy import optimize

import napari_lapepi as lapepi
from napari_lapepi.simulation.recording import WATER_20X, Recording, simulate_recording
from napari_lapepi.simulation.specimens import lenslet_frame

REACH = np.array([10, 5, 5])
"""µm in z, y and x, within which a cell counts as found."""
FOURIER = lapepi.FourierOptics(
    **WATER_20X.model_dump(include={"magnification", "na", "medium_index", "wavelength"}),
    pitch=1000,
    focal_length=25000,
    fourier_focal_length=60000,
    sensor_pitch=4,
)
PITCH = 19
LENSLETS = 75


def wander(frames: int) -> np.ndarray:
    """(T, 3) µm: a random walk of about two lenslets, with 1 µm of jitter."""
    rng = np.random.default_rng(0)
    drift = np.cumsum(rng.normal(0, 8.5 / np.sqrt(frames), (frames, 3)), axis=0) + rng.normal(0, 1, (frames, 3))
    return drift - drift[0]


def score(recording: Recording, traces: lapepi.Traces) -> str:
    active = recording.dff.any(axis=1)
    distances = np.linalg.norm((recording.positions[active, None] - traces.positions) / REACH, axis=2)
    matched = zip(*optimize.linear_sum_assignment(distances.clip(max=1)), strict=True)
    pairs = [(recording.dff[active][true], traces.dff[found]) for true, found in matched if distances[true, found] < 1]
    counts = f"{len(pairs)} of {active.sum()} found, {len(traces.positions) - len(pairs)} false"
    if not pairs:
        return counts
    worst = np.percentile([np.corrcoef(*pair)[0, 1] for pair in pairs], 10)
    size = np.median([np.polyfit(*pair, 1)[0] for pair in pairs])
    return f"{counts}; correlation of the worst tenth {worst:.3f}; size of dF/F {size:.2f}"


def accuracy(args: argparse.Namespace) -> None:
    cases = {
        "still": {},
        "dense": {"cells": 150},
        "dim": {"photons": 1000},
        "half silent": {"cells": 80, "active": 0.5},
        "bleaching": {"bleaching": 0.5},
        "moving": {"drift": wander(200)},
        "Fourier": {"optics": FOURIER, "views": 3, "shape": (200, 200), "cells": 25, "depth": 25, "photons": 30000},
        "silent": {"active": 0, "bleaching": 0.5, "drift": wander(200)},
    }
    for name, options in cases.items():
        recording = simulate_recording(**options)
        print(f"{name:12}", score(recording, lapepi.extract_traces(recording.field, device=args.device)), flush=True)


def motion(args: argparse.Namespace) -> None:
    drift = wander(200)
    for photons in 8000, 1000:
        measured = lapepi.measure_motion(simulate_recording(photons=photons, drift=drift).field)
        errors = np.abs(measured.shifts - drift).max(axis=0) / WATER_20X.pixel_size
        still = simulate_recording(photons=photons).field
        unharmed = np.array_equal(lapepi.correct_motion(still).data, still.data)
        print(f"{photons} photons: largest error (z, y, x) {errors.round(2)} lenslets; still is unchanged: {unharmed}")


def speed(args: argparse.Namespace) -> None:
    shape = (LENSLETS, LENSLETS)
    recording = simulate_recording(1000, args.frames, views=PITCH, shape=shape, drift=wander(args.frames), lazy=True)
    with tempfile.TemporaryDirectory() as scratch:
        path, white = film(recording.field, args.folder or Path(scratch))
        memory = PeakMemory()
        start = time.perf_counter()
        field = lapepi.read(path, white=white, optics=WATER_20X)
        traces = lapepi.extract_traces(field, device=args.device, lazy=True)
        found = time.perf_counter()
        traces.fluorescence  # noqa: B018
        demixed = time.perf_counter()
        traces.dff  # noqa: B018
        end = time.perf_counter()
    print(f"{args.frames} raw frames of {PITCH * LENSLETS}² pixels, on {traces.settings['device']}:")
    print(f"motion and cells {found - start:.0f} s; demixing {args.frames / (demixed - found):.0f} frames a second;")
    print(f"in all {end - start:.0f} s and {memory.peak / 1e9:.1f} GB; {score(recording, traces)}")


def film(field: lapepi.LightField, folder: Path) -> tuple[Path, Path]:
    """Save a recording as the camera's raw frames, with a white frame."""
    path = folder / f"recording-{field.length('T')}.tif"
    white = folder / "white.tif"
    size = (PITCH * LENSLETS,) * 2
    if not path.exists():
        discs = lenslet_frame(lapepi.Lattice.regular((PITCH // 2, PITCH // 2), PITCH, 0), size, fill=0.96)
        tifffile.imwrite(white, (4000 * discs).astype(np.uint16))
        blocks = (np.asarray(field.data[t : t + 8]) for t in range(0, field.length("T"), 8))
        frames = (views.transpose(2, 0, 3, 1).reshape(size) for block in blocks for views in block)
        tifffile.imwrite(path, frames, shape=(field.length("T"), *size), dtype=np.uint16, metadata={"axes": "TYX"})
    return path, white


class PeakMemory:
    """The most memory that this process has held since, without the pages of mapped files."""

    def __init__(self) -> None:
        self.peak = 0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            memory = psutil.Process().memory_info()
            self.peak = max(self.peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.1)


PARTS = {"accuracy": accuracy, "motion": motion, "speed": speed}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--frames", type=int, default=2000)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
