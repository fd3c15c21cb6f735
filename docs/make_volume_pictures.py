"""Make the pictures of docs/volumes.md, given a folder with the public recordings that the page credits."""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import napari_lapepi as lapepi

WIDTH = 300
"""Pixels of each panel."""
GAP = 6
GAMMA = 0.7

BEADS = lapepi.Optics(pitch=125, focal_length=3125, magnification=22.222, na=0.5, medium_index=1.33, wavelength=520)
CELL = lapepi.Optics(pitch=97.5, focal_length=3500, magnification=100, na=1.4, medium_index=1.518, wavelength=525)
"""These two recordings come without their optics. These values fit their frames, so the scales are approximate."""


def panel(picture: NDArray, brightest: float, height: float, title: str) -> Image.Image:
    grey = (255 * np.clip(picture / brightest, 0, 1) ** GAMMA).astype(np.uint8)
    image = Image.fromarray(grey).resize((WIDTH, round(height)), Image.Resampling.BICUBIC)
    ImageDraw.Draw(image).text((5, 3), title, fill=255, font_size=13)
    return image


def column(result: lapepi.FocalStack | lapepi.Volume, title: str, cut: bool) -> list[Image.Image]:
    """From the top and from the side, on one scale: the brightest voxels, or cuts through the middle."""
    data = np.asarray(result.data)
    planes, rows, columns = data.shape
    top = data[np.abs(result.depths).argmin()] if cut else data.max(0)
    side = data[:, rows // 2] if cut else data.max(1)
    darkest = data.min()
    brightest = np.percentile(top, 99.7) - darkest
    side_height = WIDTH * planes * result.spacing / (columns * result.pixel_size)
    return [
        panel(top - darkest, brightest, WIDTH * rows / columns, title),
        panel(side - darkest, brightest, side_height, "from the side"),
    ]


def save(path: Path, field: lapepi.LightField, start: float, stop: float, cuts: list[bool]) -> None:
    volume = lapepi.deconvolve(field, start=start, stop=stop)
    print(volume, *volume.notes, sep="\n    ")
    columns = [column(lapepi.refocus(field, volume.depths), "focal stack", cuts[0])]
    columns += [column(volume, "volume, cut" if cut else "volume", cut) for cut in cuts]
    top, side = columns[0]
    sheet = Image.new("L", (len(columns) * (WIDTH + GAP) - GAP, top.height + GAP + side.height), 255)
    for index, (top, side) in enumerate(columns):
        sheet.paste(top, (index * (WIDTH + GAP), 0))
        sheet.paste(side, (index * (WIDTH + GAP), top.height + GAP))
    sheet.save(path, quality=88)


if __name__ == "__main__":
    raw = Path(sys.argv[1])
    out = Path(__file__).parent / "volumes"
    out.mkdir(exist_ok=True)
    save(out / "vesicle.webp", lapepi.read(raw / "guv"), -20, 20, [True, False])
    beads = lapepi.read(raw / "beads/img_beads.tif", white=raw / "beads/img_bg.tif", optics=BEADS)
    save(out / "beads.webp", beads.crop(slice(15, 45), slice(20, 60)), -80, 80, [False])
    cell = lapepi.read(raw / "mito/mito.tif", lenslet_pitch=15, optics=CELL)
    save(out / "mitochondria.webp", cell, -3, 6, [False])
