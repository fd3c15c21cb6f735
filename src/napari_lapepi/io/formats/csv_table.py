"""Cells' activity as CSV tables.

NAME.csv has a row for each frame, and NAME.cells.csv a row for each cell. NAME.csv.json has the description. It is
written last, so that it stands only beside whole tables.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import LapepiError
from ...core.files import replacing
from ...core.result import Result
from ...core.traces import Traces, as_traces


def files_of(path: Path) -> tuple[Path, Path, Path]:
    """The table of frames, the table of cells, and the description."""
    return path, path.with_suffix(f".cells{path.suffix}"), path.with_name(f"{path.name}.json")


def write(result: Result, path: Path, description: dict[str, Any]) -> None:
    """Replace the three files, once all of the new ones are whole."""
    traces = as_traces(result, path)
    frames_path, cells_path, description_path = files_of(path)
    with (
        replacing(description_path) as description_draft,
        replacing(cells_path) as cells_draft,
        replacing(frames_path) as frames_draft,
    ):
        _write_columns(frames_draft, _frame_columns(traces))
        _write_columns(cells_draft, _cell_columns(traces))
        description_draft.write_text(json.dumps(description), encoding="utf-8")


def read_description(path: Path) -> dict[str, Any] | None:
    """What `write` stored, or None unless all three files are there."""
    if not all(part.is_file() for part in files_of(path)):
        return None
    try:
        return json.loads(files_of(path)[-1].read_bytes())
    except ValueError:
        return None


def load(path: Path) -> Result:
    """The traces that `write` stored."""
    import pandas as pd  # slow to import

    description = read_description(path)
    if description is None:
        companions = " and ".join(part.name for part in files_of(path)[1:])
        raise LapepiError(f"{path} is no whole export of traces: keep {companions} beside it.")
    cells = len(description["positions"])
    channels = len(description["separability"]) if "C" in description["axes"] else 1
    names = [f"F_{cell}{suffix}" for suffix in _suffixes(channels) for cell in range(1, cells + 1)]
    try:
        data = pd.read_csv(path, usecols=["frame", *names])[names].to_numpy(np.float32)
    except ValueError as error:
        raise LapepiError(f"{path} was changed after its export ({error}): export it again.") from error
    lengths = {"T": len(data), "C": channels, "N": cells}
    return Result.described(data.reshape([lengths[axis] for axis in description["axes"]]), description)


def _frame_columns(traces: Traces) -> dict[str, NDArray]:
    columns: dict[str, NDArray] = {"frame": traces.first_frame + np.arange(traces.length("T"))}
    if traces.frame_interval:
        columns["time_s"] = traces.times
    for prefix, values in ("dff", traces.dff), ("F", traces.fluorescence):
        for suffix, channel in _by_channel(traces, values):
            columns |= {f"{prefix}_{cell}{suffix}": trace for cell, trace in enumerate(channel, 1)}
    if traces.motion is not None:
        columns |= {f"drift_{axis}_um": shifts for axis, shifts in zip("zyx", traces.shifts.T, strict=True)}
        columns["motion_failed"] = traces.failed
    return columns


def _cell_columns(traces: Traces) -> dict[str, NDArray]:
    columns = {"cell": traces.axis("N").values}
    columns |= {f"{axis}_um": values for axis, values in zip("zyx", traces.positions.T, strict=True)}
    for name, values in ("snr", traces.snr), ("separability", traces.separability):
        columns |= {f"{name}{suffix}": channel for suffix, channel in _by_channel(traces, values)}
    return columns


def _suffixes(channels: int) -> list[str]:
    """What ends the columns' names for each channel. Numbers, since users' names could be read as formulas."""
    if channels == 1:
        return [""]
    return [f"_ch{channel}" for channel in range(channels)]


def _by_channel(traces: Traces, values: NDArray) -> list[tuple[str, NDArray]]:
    channels = list(values) if "C" in traces.axes else [values]
    return list(zip(_suffixes(len(channels)), channels, strict=True))


def _write_columns(path: Path, columns: dict[str, NDArray]) -> None:
    """Nine digits give every float32 back exactly."""
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, fmt="%.9g", delimiter=",", header=",".join(columns), comments="")
