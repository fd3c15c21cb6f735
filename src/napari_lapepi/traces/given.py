"""The cells that users bring: points, a table of points, or a volume of labels."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from ..core.errors import LapepiError
from ..core.files import PathLike
from ..core.lightfield import LightField

MOST_CELLS = 15_000
"""All cells are solved together, in matrices that then take 2 GB each."""

_COLUMN_NAMES = (("z", "y", "x"), ("zum", "yum", "xum"), ("zµm", "yµm", "xµm"))
"""Without case, spaces and punctuation."""
_PIECE = 2.25
"""Diameters. A label that is longer than this is modelled as a row of balls."""


class GivenCells(NamedTuple):
    """Positions are z, y and x in µm, as in `Traces.positions`."""

    positions: NDArray[np.float64]
    """(cells, 3)."""
    pieces: NDArray[np.float64]
    """(pieces, 3): the centres of the balls that the cells are made of."""
    owners: NDArray[np.int_]
    """(pieces,): the cell of which each is a part."""


def read_cells(cells: PathLike | ArrayLike) -> NDArray:
    """(cells, 3) points or (Z, Y, X) labels, from an array or a file."""
    if isinstance(cells, str | Path):
        values = _read_file(Path(cells))
        subject = str(cells)
    else:
        values = np.asarray(cells)
        subject = "cells"
    are_labels = values.ndim == 3 and values.dtype.kind in "ui"
    if not values.size or (are_labels and not values.any()):
        raise LapepiError(f"{subject} holds no cells: add some, or leave it out to have them found.")
    if (len(np.unique(values)) - 1 if are_labels else values.size // 3) > MOST_CELLS:
        raise LapepiError(f"{subject} holds over {MOST_CELLS:,} cells: crop the views, and take them part by part.")
    if are_labels:
        return values
    if values.shape[1:] != (3,) or values.dtype.kind not in "uif":
        raise LapepiError(
            f"{subject} holds {values.dtype} values of shape {values.shape}: "
            "give z, y and x in µm for each cell, or a (Z, Y, X) volume of whole-numbered labels."
        )
    incomplete = np.flatnonzero(~np.isfinite(values).all(axis=1))
    if len(incomplete):
        raise LapepiError(f"Cell {incomplete[0] + 1} of {subject} lacks a number: give its z, y and x, or delete it.")
    return values


def given_cells(values: NDArray, field: LightField, depths: NDArray, diameter: float) -> GivenCells:
    """Place what `read_cells` gave in a volume that spans the views and these depths."""
    spacing = depths[1] - depths[0] if len(depths) > 1 else diameter
    lateral = [field.axis(letter) for letter in "YX"]
    lowest = np.array([depths[0] - spacing / 2, *(axis.values[0] - axis.step / 2 for axis in lateral)])
    highest = np.array([depths[-1] + spacing / 2, *(axis.values[-1] + axis.step / 2 for axis in lateral)])
    if values.ndim == 3:
        _, height, width = (highest - lowest) / values.shape  # of a voxel
        if len(values) != len(depths) or not np.isclose(height, width, rtol=0.05):
            raise LapepiError(
                f"Labels of shape {values.shape} do not span the views and {len(depths)} depths: "
                "draw them on the whole volume from deconvolve, and give that volume's depths."
            )
        return _from_labels(values, lowest, highest, diameter)
    points = values.astype(float)
    outside = np.flatnonzero(((points < lowest) | (points > highest)).any(axis=1))
    if len(outside):
        ranges = ", ".join(
            f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in zip("zyx", lowest, highest, strict=True)
        )
        raise LapepiError(
            f"Cell {outside[0] + 1} at {points[outside[0]].round(1).tolist()} lies outside the volume ({ranges} µm): "
            "give z, y and x in µm, or widen the depths."
        )
    if len(np.unique(points, axis=0)) < len(points):
        raise LapepiError("Two cells have the same position, so nothing could tell them apart: delete one.")
    return GivenCells(points, points, np.arange(len(points)))


def _from_labels(labels: NDArray, lowest: NDArray, highest: NDArray, diameter: float) -> GivenCells:
    voxel = (highest - lowest) / labels.shape
    positions: list[NDArray] = []
    pieces = []
    owners = []
    for _, indices in sorted(ndimage.value_indices(labels, ignore_value=0).items()):
        places = lowest + (np.column_stack(indices) + 0.5) * voxel
        for part in _split(places, _PIECE * diameter):
            pieces.append(part.mean(axis=0))
            owners.append(len(positions))
        positions.append(places.mean(axis=0))
    return GivenCells(np.array(positions), np.array(pieces), np.array(owners))


def _split(places: NDArray, length: float) -> list[NDArray]:
    """Halve (n, 3) places until no part is longer. Depth does not count, for volumes stretch all cells in it."""
    extents = np.ptp(places[:, 1:], axis=0)
    if extents.max() < length:
        return [places]
    along = places[:, 1 + np.argmax(extents)]
    before = along < along.min() + extents.max() / 2
    return _split(places[before], length) + _split(places[~before], length)


def _read_file(path: Path) -> NDArray:
    import tifffile

    try:
        if path.suffix.lower() in (".tif", ".tiff"):
            return tifffile.imread(path)
        return _read_points(path)
    except LapepiError:
        raise
    except (OSError, ValueError, csv.Error) as error:
        raise LapepiError(
            f"Cannot read cells from {path} ({error}): give a CSV with the columns z, y and x, or a TIFF of labels."
        ) from error


def _read_points(path: Path) -> NDArray[np.float64]:
    import pandas as pd  # slow to import

    # Without a header, pandas refuses a row that is too long. Spreadsheets that part by semicolons write 1,5 for 1.5.
    rows = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", header=None, dtype=str).dropna(how="all")
    table = rows[1:].replace(",", ".", regex=True)
    table.columns = [re.sub(r"[\W_]", "", str(name).lower()) for name in rows.iloc[0]]
    napari_columns = tuple(name for name in table.columns if name.startswith("axis"))[-3:]
    for names in (*_COLUMN_NAMES, napari_columns):
        if len(names) == 3 and set(names) <= set(table.columns):
            return table[list(names)].to_numpy(float)
    raise LapepiError(f"{path} lacks the columns z, y and x: name them in its first line, and give them in µm.")
