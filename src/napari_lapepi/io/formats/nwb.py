"""Cells' activity in Neurodata Without Borders (NWB), through the extra `nwb`."""

import json
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from ...core.errors import LapepiError
from ...core.files import replacing
from ...core.result import Result
from ...core.traces import Traces, as_traces

if TYPE_CHECKING:
    from pynwb import NWBFile
    from pynwb.ophys import PlaneSegmentation

_DESCRIPTION = "lapepi"
"""The name of the description among the file's scratch data."""
_UNKNOWN = float("nan")
"""For what NWB requires and a recording does not state."""


def files_of(path: Path) -> tuple[Path]:
    """All is in one file."""
    return (path,)


def check_installed() -> None:
    """Raise a `LapepiError` unless NWB files can be written."""
    try:
        import pynwb  # noqa: F401
    except ImportError as error:
        raise LapepiError("Writing NWB needs the extra nwb: run 'pip install pynwb'.") from error


def write(result: Result, path: Path, description: dict[str, Any]) -> None:
    """Store the cells, their fluorescence and dF/F, and the drift, in the processing module "ophys"."""
    traces = as_traces(result, path)
    check_installed()
    from pynwb import NWBHDF5IO

    file = _new_file(traces)
    _add_activity(file, traces)
    file.add_scratch(json.dumps(description), name=_DESCRIPTION, description="How napari-lapepi made this, as JSON.")
    with replacing(path) as draft, NWBHDF5IO(draft, "w") as output:
        output.write(file)


def read_description(path: Path) -> dict[str, Any] | None:
    """What `write` stored, or None if it did not write this file."""
    import h5py  # slow to import

    try:
        with h5py.File(path) as file:
            return json.loads(file["scratch"][_DESCRIPTION][()])
    except (OSError, KeyError, ValueError):
        return None


def load(path: Path) -> Result:
    """The traces that `write` stored. Reading needs no extra."""
    import h5py

    description = read_description(path)
    if description is None:
        raise LapepiError(f"{path} is no export of traces by napari-lapepi: open other NWB files with pynwb.")
    with h5py.File(path) as file:
        series = file["processing/ophys/Fluorescence"]
        data = np.stack([series[f"channel_{channel}/data"][()] for channel in range(len(series))], axis=1)
    lengths = dict(zip("TCN", data.shape, strict=True))
    return Result.described(data.reshape([lengths[axis] for axis in description["axes"]]), description)


def _new_file(traces: Traces) -> "NWBFile":
    from pynwb import NWBFile

    saved = [source.stat().st_mtime for source in traces.sources if source.exists()]
    start = datetime.fromtimestamp(min(saved)) if saved else datetime.now()
    return NWBFile(
        session_description=f"{traces.name}: cells' activity from a light-field microscope.",
        identifier=str(uuid4()),
        session_start_time=start.astimezone(),
        notes="The start time is when the recording's file was saved or, without a file, when this one was.",
    )


def _add_activity(file: "NWBFile", traces: Traces) -> None:
    from pynwb import TimeSeries
    from pynwb.ophys import DfOverF, Fluorescence, ImageSegmentation

    module = file.create_processing_module(name="ophys", description="Cells and their activity, from napari-lapepi.")
    segmentation = module.add(ImageSegmentation())
    fluorescence = module.add(Fluorescence())
    dff = module.add(DfOverF())
    device = file.create_device(name="microscope", description="A light-field microscope.")
    timing = {
        "rate": 1 / traces.frame_interval if traces.frame_interval else _UNKNOWN,
        "starting_time": traces.first_frame * float(traces.frame_interval or 0),
    }
    baseline = f"F0 is a smooth curve through the resting frames, with a window of {traces.baseline_window:g} s."
    for channel in range(traces.length("C")):
        one = traces.at(C=channel)
        name = f"channel_{channel}"
        table = segmentation.create_plane_segmentation(
            name=name,
            description="The cells. Each mask is the voxel at a cell's centre.",
            imaging_plane=_imaged_volume(file, one, name, device),
        )
        _add_cells(table, one)
        for group, values, unit, meaning in (
            (fluorescence, one.fluorescence, "counts", "F, without background or black level."),
            (dff, one.dff, "n.a.", f"(F - F0) / F0. {baseline}"),
        ):
            cells = table.create_roi_table_region(description="All cells.", region=list(range(one.length("N"))))
            group.create_roi_response_series(
                name=name, data=values.T, unit=unit, rois=cells, description=meaning, **timing
            )
    if traces.motion is not None:
        for name, series, unit, meaning in (
            ("drift", traces.shifts, "micrometers", "The drift that was removed, as z, y and x."),
            ("motion_failed", traces.failed, "n.a.", "True where the drift could not be measured."),
        ):
            module.add(TimeSeries(name=name, data=series, unit=unit, description=meaning, **timing))


def _origin(traces: Traces) -> np.ndarray:
    """(z, y, x) in µm of the first voxel of the masks, whose indices cannot be negative."""
    return np.floor(traces.positions.min(axis=0, initial=0))


def _imaged_volume(file: "NWBFile", traces: Traces, name: str, device: Any) -> Any:
    from pynwb.ophys import OpticalChannel

    label = traces.channel_names[0] if traces.channel_names else name
    return file.create_imaging_plane(
        name=name,
        description="The volume, in voxels of 1 µm.",
        optical_channel=OpticalChannel(name=name, description=label, emission_lambda=_UNKNOWN),
        device=device,
        excitation_lambda=_UNKNOWN,
        indicator="unknown",
        location="unknown",
        grid_spacing=(1.0, 1.0, 1.0),
        grid_spacing_unit="micrometers",
        origin_coords=_origin(traces)[::-1],
        origin_coords_unit="micrometers",
        reference_frame="x and y from the centre of the views' first pixel, and z from the focal plane.",
    )


def _add_cells(table: "PlaneSegmentation", traces: Traces) -> None:
    voxels = np.rint(traces.positions - _origin(traces)).astype(int)
    for cell, (z, y, x) in zip(traces.axis("N").values, voxels, strict=True):
        table.add_roi(voxel_mask=[(x, y, z, 1.0)], id=int(cell))
    for axis, values in zip("zyx", traces.positions.T, strict=True):
        table.add_column(name=f"{axis}_um", description=f"The cell's {axis} in µm.", data=values)
    for name, values, meaning in (
        ("snr", traces.snr, "The largest rise above the baseline, in standard deviations of the noise."),
        ("separability", traces.separability, "The share of the footprint that nothing else imitates."),
    ):
        table.add_column(name=name, description=meaning, data=values)
