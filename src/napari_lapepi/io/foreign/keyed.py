"""What the readers of small settings files share: forgiving keys, and numbers with clear errors."""

import math
from collections.abc import Mapping
from typing import Any

from ...core.errors import LapepiError
from ...core.optics import Optics

_OPTIONAL = ("wavelength", "sensor_pitch")


def folded(values: Any) -> dict[str, Any]:
    """A mapping with its keys trimmed and in lower case."""
    if not isinstance(values, Mapping):
        raise LapepiError("It does not hold names with values: check that it is the right file.")
    return {str(key).strip().lower(): value for key, value in values.items()}


def number(values: Mapping[str, Any], key: str) -> float:
    if key.lower() not in values:
        raise LapepiError(f"It has no value for {key!r}: add one.")
    value = values[key.lower()]
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        shown = repr(value) if isinstance(value, str | float) else "not a single value"
        raise LapepiError(f"{key} is {shown}: write it as a number, with a decimal point and no unit.")
    return result


def optics_from(values: Mapping[str, Any], keys: Mapping[str, str], wavelength_unit: float = 1.0) -> Optics:
    """`keys` has the file's name for each field of `Optics`, and `wavelength_unit` is the file's, in nm.

    A wavelength or a sensor pitch may be absent or zero.
    """
    fields: dict[str, Any] = {}
    for name, key in keys.items():
        if name not in _OPTIONAL:
            fields[name] = number(values, key)
        elif values.get(key.lower()) not in (None, ""):
            fields[name] = number(values, key) or None
    if fields.get("wavelength"):
        fields["wavelength"] = round(fields["wavelength"] * wavelength_unit, 6)
    return Optics(**fields)
