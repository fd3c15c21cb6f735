"""The figures of docs/volumes.md, on simulated frames. Each part runs in a process of its own, for its peak memory."""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

import napari_lapepi as lapepi
from napari_lapepi.simulation.wave_optics import fourier_views, lenslet_frame

WATER = lapepi.Optics(pitch=125, focal_length=3125, magnification=22.222, na=0.5, medium_index=1.33, wavelength=520)
PITCH = 19
DEPTHS = np.linspace(-60, 60, 25)
FOURIER = lapepi.FourierOptics(
    pitch=1000,
    focal_length=25000,
    magnification=20,
    na=0.5,
    medium_index=1.33,
    wavelength=520,
    fourier_focal_length=60000,
    sensor_pitch=4,
)
BLACK = 100


@cache
def bead_tile() -> NDArray:
    """The photons of 60 beads under 25 × 25 lenslets."""
    beads = np.random.default_rng(0).uniform((-55, -70, -70, 1e5), (55, 70, 70, 4e5), (60, 4))
    return lenslet_frame(beads, WATER, PITCH, 25 * PITCH)


def bead_frames(side: int, count: int = 1) -> NDArray[np.uint16]:
    """(count, side, side) frames of such tiles, each with its own noise."""
    rng = np.random.default_rng(0)
    tile = bead_tile()
    clean = np.pad(tile, (0, max(side - len(tile), 0)), mode="wrap")[:side, :side]
    return np.stack([(rng.poisson(clean) + BLACK).astype(np.uint16) for _ in range(count)])


def opened(frames: NDArray, folder: str, **hints: object) -> lapepi.LightField:
    """Save (T, Y, X) frames as a microscope would, and read them."""
    path = Path(folder) / f"frames-{len(frames)}-{frames.shape[-1]}.tif"
    tifffile.imwrite(path, frames, imagej=True, metadata={"axes": "TYX"})
    return lapepi.read(path, **hints)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def stream(field: lapepi.LightField, depths: NDArray, device: str, passes: int | None = None) -> tuple[float, float]:
    """The seconds until the first volume is there, and those for each later one. Volumes are dropped as they come."""
    start = time.perf_counter()
    volume = lapepi.deconvolve(field, depths, passes=passes, device=device, lazy=True)
    first = time.perf_counter() - start
    later = 0.0
    if "T" in volume.axes:
        # One frame was computed already, and is used again only where a batch is one frame.
        computed = field.length("T") - (volume.data.chunksize[0] == 1)
        later = sum(timed(block.compute) for block in volume.data.blocks) / computed
    print(f"    {volume}. {volume.notes[0]}")
    return first, later


def textbook_seconds(side: int) -> float:
    """Eight iterations on the CPU, with one FFT convolution for each plane and pixel under a lenslet, from a sample."""
    size = [fft.next_fast_len(side + 7 * PITCH, real=True)] * 2
    plane = np.ones((side, side), np.float32)
    kernel = np.ones((7 * PITCH, 7 * PITCH), np.float32)

    def convolve() -> None:
        fft.irfft2(fft.rfft2(plane, size, workers=-1) * fft.rfft2(kernel, size, workers=-1), size, workers=-1)

    projections = 1 + 2 * 8
    return float(np.median([timed(convolve) for _ in range(20)])) * projections * len(DEPTHS) * PITCH**2


def speed(folder: str, device: str) -> None:
    """A 2-megapixel frame to 25 planes, against the textbook algorithm. The first includes loading PyTorch."""
    side = 75 * PITCH
    field = opened(bead_frames(side, 9 if device == "cpu" else 64), folder, lenslet_pitch=PITCH, optics=WATER)
    textbook = textbook_seconds(side)
    first, later = stream(field, DEPTHS, device)
    print(f"    textbook {textbook:.0f} s; first {first:.2f} s ({textbook / first:,.0f}×)", end="")
    print(f", then {later:.3f} s a frame ({textbook / later:,.0f}×)")


def large(folder: str, device: str) -> None:
    """A 2052 × 2052 frame to 101 planes, over 200 µm and over 500 µm."""
    field = opened(bead_frames(108 * PITCH, 2 if device == "cpu" else 24), folder, lenslet_pitch=PITCH, optics=WATER)
    for deepest in 100, 250:
        first, later = stream(field, np.linspace(-deepest, deepest, 101), device)
        print(f"    ±{deepest} µm: first {first:.2f} s, then {later:.3f} s a frame")


def scaling(folder: str, device: str) -> None:
    """Ten times the frames, and ten times the pixels, at six passes."""

    def seconds(lenslets: int, count: int) -> float:
        field = opened(bead_frames(lenslets * PITCH, count), folder, lenslet_pitch=PITCH, optics=WATER)
        return timed(lambda: stream(field, DEPTHS, device, passes=6))

    seconds(25, 2)  # loads the libraries
    few = seconds(50, 3)
    memory = peak_gigabytes()
    many = seconds(50, 30)
    print(f"    ten times the frames: {many / few:.1f} times as long, {memory:.2f} to {peak_gigabytes():.2f} GB")
    print(f"    ten times the pixels: {seconds(158, 3) / few:.1f} times as long")


def fourier(folder: str, device: str) -> None:
    """Seven lenses on 800 × 800 pixels to 21 planes, against 50 Richardson–Lucy iterations with the true PSF."""
    rng = np.random.default_rng(0)
    depths = np.linspace(-30, 30, 21)
    truth = filaments(rng, (len(depths), 151, 151))
    psf = np.stack([fourier_frame(depth) for depth in depths])
    clean = sum(signal.fftconvolve(spread, plane, "same") for spread, plane in zip(psf, truth, strict=True))
    photons = rng.poisson(np.maximum(clean, 0) * 3000 / clean.max())
    tifffile.imwrite(Path(folder) / "white.tif", (3000 * fourier_discs() + BLACK).astype(np.uint16))
    field = opened((photons[None] + BLACK).astype(np.uint16), folder, white=Path(folder) / "white.tif", optics=FOURIER)

    richardson_lucy(photons, psf[:2], 1, device)  # loads the libraries, for both
    start = time.perf_counter()
    plain = richardson_lucy(photons, psf, 50, device)
    baseline = time.perf_counter() - start
    print(f"    50 plain iterations: correlation {correlation(plain, truth):.3f} in {baseline:.2f} s")
    for name, bead in ("optics", None), ("bead stack", psf):
        start = time.perf_counter()
        volume = lapepi.deconvolve(field, depths, psf=bead, device=device)
        seconds = time.perf_counter() - start
        print(f"    from the {name}: {correlation(volume.data, truth):.3f} in {seconds:.2f} s", end="")
        print(f", {baseline / seconds:.1f} times as fast. {volume.notes[0]}")


def fourier_lenses() -> tuple[NDArray, NDArray]:
    """The (7, 2) lenses' centres in pixels of the frame, and in pitches from the axis."""
    angles = np.arange(6) * np.pi / 3
    pitch = FOURIER.pitch / FOURIER.sensor_pitch
    offsets = np.rint(pitch * np.vstack([(0, 0), np.stack([np.sin(angles), np.cos(angles)], 1)]))
    return offsets.astype(int) + 400, offsets / pitch


def fourier_discs() -> NDArray:
    rows, columns = np.indices((800, 800))
    return np.any([np.hypot(rows - y, columns - x) < 120 for y, x in fourier_lenses()[0]], axis=0)


def fourier_frame(depth: float) -> NDArray[np.float32]:
    """The raw frame of one photon from the axis."""
    centres, lenses = fourier_lenses()
    frame = np.zeros((800, 800), np.float32)
    for (y, x), view in zip(centres, fourier_views([(depth, 0, 0, 1)], FOURIER, lenses, 161), strict=True):
        frame[y - 80 : y + 81, x - 80 : x + 81] += view
    return frame


def filaments(rng: np.random.Generator, shape: tuple[int, int, int]) -> NDArray:
    """Eight bent filaments and forty beads."""
    volume = np.zeros(shape)
    along = np.linspace(0, 1, 400)[:, None]
    for start, bend, end in rng.uniform(0.05, 0.95, (8, 3, 3)) * shape:
        path = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        volume[tuple(path.astype(int).T)] = 1
    volume[tuple((rng.uniform(0.05, 0.95, (40, 3)) * shape).astype(int).T)] = 8
    return ndimage.gaussian_filter(volume, (0.5, 1.5, 1.5))


def richardson_lucy(frame: NDArray, psf: NDArray, iterations: int, device: str) -> NDArray:
    """The plain algorithm on the raw frame, as labs run it, but with the PSF's spectra kept and summed over depth."""
    import torch

    spectra = torch.fft.rfft2(torch.fft.ifftshift(torch.from_numpy(psf).to(device), dim=(1, 2)))
    conjugates = spectra.conj_physical()
    counts = torch.from_numpy(frame.astype(np.float32)).to(device)
    in_field = torch.zeros(psf.shape, device=device)
    in_field[:, 275:526, 275:526] = 1
    volume = in_field * counts.sum() / in_field.sum()
    for _ in range(iterations):
        projection = torch.fft.irfft2((torch.fft.rfft2(volume) * spectra).sum(0))
        ratio = counts / projection.clamp(min=1e-3)
        volume *= torch.fft.irfft2(torch.fft.rfft2(ratio) * conjugates).clamp_(min=0)
    return volume[:, 275:526, 275:526].cpu().numpy()


def correlation(volume: NDArray, truth: NDArray) -> float:
    """With the truth in the middle of the volume, at the best shift of up to a voxel."""
    size = truth.shape[-1]
    starts = (volume.shape[-1] - size) // 2 + np.arange(-1, 2)
    parts = (volume[:, y : y + size, x : x + size] for y in starts for x in starts)
    return max(np.corrcoef(part.ravel(), truth.ravel())[0, 1] for part in parts)


def beads(folder: str, device: str) -> None:
    """One bead at each depth: its summed intensity over its counts in the views, and its error in depth."""
    rng = np.random.default_rng(0)
    sums = []
    misses = []
    for depth in DEPTHS[::2]:
        frame = lenslet_frame([(depth, *rng.uniform(-10, 10, 2), 2e5)], WATER, PITCH, 25 * PITCH)
        field = opened((rng.poisson(frame[None]) + BLACK).astype(np.uint16), folder, lenslet_pitch=PITCH, optics=WATER)
        profile = lapepi.deconvolve(field, DEPTHS, device=device).data.sum((1, 2))
        sums.append(profile.sum() / frame.sum())
        misses.append(abs(profile @ DEPTHS / profile.sum() - depth))
    print(f"    sums from {min(sums):.3f} to {max(sums):.3f}; depths within {max(misses):.1f} µm")


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


PARTS = {part.__name__: part for part in (speed, large, scaling, fourier, beads)}


def run(name: str, device: str) -> None:
    print(f"{name}: {PARTS[name].__doc__}")
    with TemporaryDirectory() as folder:
        PARTS[name](folder, device)
    print(f"    peak memory {peak_gigabytes():.2f} GB")
    if device.startswith("cuda"):
        import torch

        print(f"    and {torch.cuda.max_memory_allocated(device) / 1e9:.2f} GB on {torch.cuda.get_device_name(device)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        process = multiprocessing.get_context("spawn").Process(target=run, args=(name, arguments.device))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(process.exitcode)
