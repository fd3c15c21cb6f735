"""Exports without pictures. A table is written from top to bottom, so its numbers are first gathered in a .npy file."""

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from ...core.result import Result
from ..exports.pieces import pieces
from . import csv_table, nwb

FORMATS = {".csv": csv_table, ".nwb": nwb}
"""Each has `write`, `load`, `read_description` and `files_of`."""


class TableWriter:
    """Counts each time point as one plane."""

    def __init__(self, result: Result, job: str | None) -> None:
        self.result = result
        self.job = job

    def create(self, draft: Path) -> None:
        open_memmap(draft, "w+", self.result.data.dtype, self.result.data.shape).flush()

    def fill(self, draft: Path, frames: range) -> Generator[int, None, None]:
        numbers = open_memmap(draft, "r+")
        timed = "T" in self.result.axes
        for place, values in pieces(self.result, frames, cut_axes=1 if timed else 0):
            numbers[place] = values
            yield len(values) if timed else 1
        numbers.flush()

    def finish(self, draft: Path, path: Path) -> None:
        whole = replace(self.result, data=np.load(draft))
        FORMATS[path.suffix.lower()].write(whole, path, whole.description() | {"job": self.job})
        draft.unlink()
