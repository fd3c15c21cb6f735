"""The speed and memory figures of docs/reconstruct.md. Run it on an idle computer.

python benchmarks/views.py [PART...] [--device cuda] [--cases FOLDER]
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import torch
from scipy import ndimage

import napari_lapepi as lapepi
from napari_lapepi.views.lapepi.network import LapEPINet

RUNS = 3
"""Each time is the median of so many runs, after one to warm up."""


def sheets(grid: int, height: int, width: int) -> np.ndarray:
    """16-bit views of two translucent textures at +5 and -3 pixels of disparity."""
    rng = np.random.default_rng(0)
    views = np.zeros((grid, grid, height, width), np.uint16)
    for disparity in (5, -3):
        texture = (ndimage.gaussian_filter(rng.random((height, width)), 1.5) * 20_000).astype(np.uint16)
        for v, u in np.ndindex(grid, grid):
            views[v, u] += np.roll(texture, (-disparity * v, -disparity * u), (0, 1))
    return views


def real_scenes(folder: Path) -> dict[str, np.ndarray]:
    """3×3 of the 9×9 views in each .npz file that has so many, of 60 pixels or more."""
    scenes = {}
    for path in sorted(folder.glob("*.npz")):
        views = np.load(path).get("views")
        if views is not None and views.shape[:2] == (9, 9) and min(views.shape[2:]) >= 60:
            scenes[path.stem] = np.ascontiguousarray(views[1:8:3, 1:8:3])
    return scenes


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def usual_seconds(job: Callable[[], object]) -> float:
    job()
    return statistics.median(seconds(job) for _ in range(RUNS))


def measured_command(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak resident megabytes of a `lapepi` command."""
    start = time.perf_counter()
    peak = 0
    command = [sys.executable, "-m", "napari_lapepi", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e6


@torch.inference_mode()
def layer_by_layer(network: LapEPINet, views: np.ndarray, device: str) -> None:
    """The paper's network as its Table 1 reads, along the rows and then the columns."""
    field = torch.from_numpy(views.astype(np.float32)).to(device)
    for _ in range(2):
        epis = field.transpose(1, 2).flatten(0, 1)[:, None]
        dense = torch.cat([network(batch) for batch in epis.split(32 if device == "cpu" else 512)])
        field = dense[:, 0].unflatten(0, (len(field), -1)).permute(2, 0, 3, 1)
    field.cpu()


def speed(options: argparse.Namespace) -> None:
    """Scale 3, from array to array, beside Table 1."""
    if options.cases:
        scenes = real_scenes(options.cases)
    elif options.device == "cpu":
        scenes = {"3x3 of 256x192": sheets(3, 192, 256)}
    else:
        scenes = {"3x3 of 256x192": sheets(3, 192, 256), "5x5 of 1024x768": sheets(5, 768, 1024)}
    network = LapEPINet().to(options.device, memory_format=torch.channels_last)
    variants = [{"model": "linear"}, {"model": "lapepi"}, {"refine": "never"}, {}, {"refine": "always"}]
    ratios = {str(variant or "default"): [] for variant in variants}
    for scene, views in scenes.items():
        table_1 = usual_seconds(partial(layer_by_layer, network, views, options.device))
        print(f"{scene}, Table 1: {table_1:.3f} s")
        for name, variant in zip(ratios, variants, strict=True):
            taken = usual_seconds(partial(lapepi.reconstruct, views, device=options.device, **variant))
            ratios[name].append(table_1 / taken)
            print(f"{scene}, {name}: {taken:.3f} s")
    for name, values in ratios.items():
        print(f"{name}: {statistics.geometric_mean(values):.1f} times the speed of Table 1")


def scaling(options: argparse.Namespace) -> None:
    """The command, from starting Python to the finished TIFF."""
    for grid, height, width, frames in ((5, 243, 324, 1), (5, 768, 1024, 1), (3, 192, 256, 3), (3, 192, 256, 30)):
        views = sheets(grid, height, width)
        recording = lapepi.LightField(np.broadcast_to(views, (frames, *views.shape)), "TVUYX")
        with TemporaryDirectory() as folder:
            source = lapepi.write(recording, Path(folder, "in.lf.tif"))
            output = Path(folder, "out.lf.tif")
            taken, peak = measured_command("reconstruct", source, output, "--device", options.device)
        print(f"{frames} frames of {grid}x{grid} views of {width}x{height}: {taken:.1f} s, {peak:.0f} MB")


def browsing(options: argparse.Namespace) -> None:
    """At the size of the Stanford crayon wax: 20×20 colour views of 169×113, in a round pupil."""
    views = (sheets(20, 113, 169) // 200).astype(np.uint8)[..., None].repeat(3, 4)
    field = lapepi.LightField(views, "VUYXS", lit=np.hypot(*np.indices((20, 20)) - 9.0) <= 9.55)
    dense = lapepi.reconstruct(field, 8, device=options.device, lazy=True)
    np.asarray(dense.data[73, 73])
    paths = {
        "a step along U": [(73, u) for u in range(74, 90)],
        "a step along V": [(v, 73) for v in range(74, 90)],
        "a jump away": [(v, 141 - v + v % 16) for v in range(35, 115, 9)],
    }
    for name, path in paths.items():
        times = [seconds(dense.data[place].compute) for place in path]
        print(f"a new lazy view, {name}: {1000 * statistics.median(times):.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, scaling, browsing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cases", type=Path, help="real light fields to time, as for benchmarks/quality.py")
    chosen = parser.parse_args()
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads, {chosen.device}")
    for part in chosen.parts or parts:
        parts[part](chosen)
