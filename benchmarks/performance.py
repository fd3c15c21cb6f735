"""Every figure of docs/performance.md. Run it on an idle computer: python run.py benchmark [PART...]"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import tifffile
import torch
from scipy import ndimage

import napari_lapepi as lapepi
from napari_lapepi.calibration.lenslets.calibration import find_calibration
from napari_lapepi.simulation.specimens import lenslet_frame
from napari_lapepi.views.lapepi.network import LapEPINet


def sheets(grid: int, height: int, width: int) -> np.ndarray:
    """16-bit views of two translucent textures at +5 and -3 pixels of disparity."""
    rng = np.random.default_rng(0)
    views = np.zeros((grid, grid, height, width), np.uint16)
    for disparity in (5, -3):
        texture = (ndimage.gaussian_filter(rng.random((height, width)), 1.5) * 20_000).astype(np.uint16)
        for v, u in np.ndindex(grid, grid):
            views[v, u] += np.roll(texture, (-disparity * v, -disparity * u), (0, 1))
    return views


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measured_process(*arguments: object, **environment: str) -> tuple[float, float, str]:
    """Seconds, peak resident megabytes and output of a fresh Python process."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        assert process.returncode == 0
        return time.perf_counter() - start, peak / 1e6, process.stdout.read()


def starting(device: str, folder: Path) -> None:
    code = f"import numpy, napari_lapepi as l; l.reconstruct(numpy.ones((2, 2, 8, 8)), device={device!r})"
    for when in ("the first time", "later"):
        taken, peak, _ = measured_process("-c", code, NUMBA_CACHE_DIR=str(folder / "compiled"))
        print(f"a tiny job from starting Python, {when}: {taken:.1f} s, {peak:.0f} MB")


def speed(device: str, folder: Path) -> None:
    views = sheets(*((3, 192, 256) if device == "cpu" else (5, 768, 1024)))
    network = LapEPINet().to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def plain() -> None:
        field = torch.from_numpy(views.astype(np.float32)).to(device)
        for _ in range(2):
            epis = field.transpose(1, 2).flatten(0, 1)[:, None]
            dense = torch.cat([network(batch) for batch in epis.split(32 if device == "cpu" else 512)])
            field = dense[:, 0].unflatten(0, (len(field), -1)).permute(2, 0, 3, 1)
        field.cpu()

    jobs = {"Table 1, layer by layer": plain} | {
        str(options): lambda options=options: lapepi.reconstruct(views, device=device, **options)
        for options in ({"model": "lapepi"}, {"model": "lapflow"}, {"refine": "always"})
    }
    rounds = [[seconds(job) for job in jobs.values()] for _ in range(8)][1:]
    times = np.median(rounds, 0)
    for name, value in zip(jobs, times, strict=True):
        print(f"{name}: {value:.3f} s, {times[0] / value:.1f}x")


def scaling(device: str, folder: Path) -> None:
    for grid, height, width, frames in ((5, 243, 324, 1), (5, 768, 1024, 1), (3, 192, 256, 3), (3, 192, 256, 30)):
        views = sheets(grid, height, width)
        source = lapepi.write(
            lapepi.LightField(np.broadcast_to(views, (frames, *views.shape)), "TVUYX"), folder / "in.lf.tif"
        )
        taken, peak, _ = measured_process(
            "-m", "napari_lapepi", "reconstruct", source, folder / "out.lf.tif", "--overwrite", "--device", device
        )
        print(f"{frames} frames of {grid}x{grid} views of {width}x{height}: {taken:.1f} s, {peak:.0f} MB")


def browsing(device: str, folder: Path) -> None:
    """At the size of the Stanford crayon wax: 20x20 colour views of 169x113, of which 286 are lit."""
    views = (sheets(20, 113, 169) // 200).astype(np.uint8)[..., None].repeat(3, 4)
    field = lapepi.LightField(views, "VUYXS", lit=np.hypot(*np.indices((20, 20)) - 9.0) <= 9.55)
    dense = lapepi.reconstruct(field, 8, device=device, lazy=True)
    np.asarray(dense.data[73, 73])
    paths = {
        "a step along U": [(73, u) for u in range(74, 90)],
        "a step along V": [(v, 73) for v in range(74, 90)],
        "a jump away": [(v, v) for v in range(35, 131, 6)],
    }
    for name, path in paths.items():
        times = []
        for at in path:
            time.sleep(0.25)  # as between two presses of an arrow key
            times.append(seconds(lambda at=at: np.asarray(dense.data[at])))
        print(f"a new lazy view, {name}: {1000 * statistics.median(times):.0f} ms")
    stack = lapepi.refocus(field, np.linspace(-1.03, 1.03, 16), device=device, lazy=True)
    times = [seconds(lambda z=z: np.asarray(stack.data[z])) for z in range(16)]
    print(f"a focal plane from {field.lit.sum()} views: {1000 * statistics.median(times):.0f} ms")


def opening(device: str, folder: Path) -> None:
    lattice = lapepi.Lattice.regular((1020.3, 1030.6), 15.4, 0.3)
    white = np.random.default_rng(0).poisson(100 + 9000 * lenslet_frame(lattice, (2048, 2048))).astype(np.uint16)
    print(f"calibrating 2048x2048: {seconds(lambda: find_calibration(white)):.2f} s")
    tifffile.imwrite(folder / "white.tif", white)
    series = tifffile.memmap(
        folder / "long.tif", shape=(1200, 2048, 2048), dtype="u2", imagej=True, truncate=True, metadata={"axes": "TYX"}
    )
    series[0] = white
    series.flush()
    code = "import sys, napari_lapepi as l; l.read(sys.argv[1], white=sys.argv[2]).frame()"
    taken, peak, _ = measured_process("-c", code, folder / "long.tif", folder / "white.tif")
    print(f"first views of a 10 GB series, from starting Python: {taken:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (starting, speed, scaling, browsing, opening)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads, {options.device}")
    lapepi.reconstruct(sheets(2, 8, 8), device=options.device)  # so that only `starting` includes compiling
    with TemporaryDirectory() as scratch:
        for name in options.parts or parts:
            parts[name](options.device, Path(scratch))
