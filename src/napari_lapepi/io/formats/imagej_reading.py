"""What ImageJ's header says about a TIFF: sizes, times, signed counts and, in our exports, the description."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import RESUNIT, TiffFile

from ..stack import Stack
from .axes import micrometres, seconds
from .imagej import INFO_KEY, INT16_SHIFT, SOFTWARE, stored_type

_SOFTWARE_OF_VERSION_1 = "tifffile.py"


def with_imagej_header(stack: Stack, file: TiffFile) -> Stack:
    header = file.imagej_metadata or {}
    page = file.pages.first
    unit = header.get("unit")
    # Micro-Manager writes "unit=um" here, beside a resolution in pixels a centimetre.
    if page.resolution[0] and (page.resolutionunit != RESUNIT.CENTIMETER or unit == "cm"):
        stack = replace(stack, pixel_size=micrometres(1 / page.resolution[0], unit))
    interval = seconds(header.get("finterval"), header.get("tunit", "s"))
    z, y, x = (0.0 - float(header.get(f"{axis}origin", 0)) for axis in "zyx")
    stack = replace(
        stack,
        frame_interval=interval,
        timed=interval is not None,
        z_spacing=micrometres(header.get("spacing"), header.get("zunit", unit)),
        origin=(z, y, x),
    )
    is_signed = (header.get("cf"), header.get("c0"), header.get("c1")) == (0, -INT16_SHIFT, 1)
    if is_signed and stack.dtype == np.uint16:
        stack = _converted(stack, np.dtype(np.int16), shift=INT16_SHIFT)
    for line in str(header.get("Info", "")).splitlines():
        if line.startswith(INFO_KEY):
            return _as_export(stack, json.loads(line.removeprefix(INFO_KEY)), page.software, unit)
    return stack


def _as_export(stack: Stack, description: dict[str, Any], software: str, unit: str | None) -> Stack:
    if description.get("unit") == "µm" and stack.z_spacing is None:  # ImageJ leaves out a spacing of 1
        stack = replace(stack, z_spacing=micrometres(1, unit))
    if software != (_SOFTWARE_OF_VERSION_1 if description["format_version"] == 1 else SOFTWARE):
        return replace(stack, description=_without_measurements(description))
    dtype = np.dtype(description["dtype"])
    if stack.dtype == stored_type(dtype) and dtype != np.float64:  # the digits of float64 are gone
        stack = _converted(stack, dtype)
    return replace(stack, description=description)


def _without_measurements(description: dict[str, Any]) -> dict[str, Any]:
    """Another program may have subtracted from the pixels or mirrored them, so these are to be measured again."""
    if "geometry" not in description:
        return description
    geometry = description["geometry"]
    is_square = np.isin(geometry.get("basis") or 0, (-1, 0, 1)).all()
    return description | {"black_level": None, "geometry": geometry | {"basis": None} if is_square else geometry}


def _converted(stack: Stack, dtype: np.dtype, shift: int = 0) -> Stack:
    if dtype == stack.dtype:
        return stack

    def plane(t: int, c: int, z: int) -> np.ndarray:
        return (stack.plane(t, c, z) - shift).astype(dtype)  # unsigned counts wrap round to the signed ones

    return replace(stack, plane=plane, dtype=dtype)
