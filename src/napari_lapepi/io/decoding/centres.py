"""Reading the centres of a Fourier microscope's lenses from a table."""

import csv
import math
from pathlib import Path

from ...core.errors import LapepiError
from ...core.geometry import Point
from ..problems import read_text, reading

_HEADINGS = (("y", "x"), ("row", "column"), ("row", "col"), ("ym", "xm"))
"""What the columns of y and x are called: by hand, or by ImageJ. napari numbers its axes instead."""


def read_centres(path: Path) -> tuple[Point, ...]:
    """The (y, x) in each row of a CSV file. Without headings, it has just those two columns, in that order."""
    with reading(path):
        rows = _rows(read_text(path))
        if not rows:
            raise LapepiError("It is empty: give the y and x of one lens in each row.")
        has_headings = any(cell[:1].isalpha() for cell in rows[0])
        if not has_headings and len(rows[0]) != 2:
            raise LapepiError(f"It has {len(rows[0])} columns and no headings: head two of them with y and x.")
        y, x = _columns(rows.pop(0)) if has_headings else (0, 1)
        return tuple((_number(row, y), _number(row, x)) for row in rows)


def _rows(text: str) -> list[list[str]]:
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    delimiter = next((mark for mark in ";\t," if any(mark in line for line in lines)), None)
    rows = csv.reader(lines, delimiter=delimiter) if delimiter else map(str.split, lines)
    return [[cell.strip().lower() for cell in row] for row in rows if "".join(row).strip()]


def _columns(headings: list[str]) -> tuple[int, int]:
    names = [heading.partition("(")[0].strip().removesuffix("_px") for heading in headings]
    for y, x in _HEADINGS:
        if y in names and x in names:
            return names.index(y), names.index(x)
    axes = [index for index, name in enumerate(names) if name.startswith("axis-")]
    if len(axes) < 2:
        raise LapepiError(f"Its headings are {', '.join(headings)}: head the two columns with y and x.")
    return axes[-2], axes[-1]


def _number(row: list[str], column: int) -> float:
    try:
        value = float(row[column].replace(",", "."))
    except (IndexError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise LapepiError(f"The row {', '.join(row)!r} lacks a number for y or x: correct it or remove it.")
    return value
