"""oLaF's YAML, which holds the optics but not the position of the grid."""

import yaml

from ...core.errors import LapepiError
from ...core.optics import Optics
from .keyed import folded, number, optics_from


def parse_optics(text: str) -> Optics:
    values = folded(yaml.safe_load(text.expandtabs()))
    if (
        number({"plenoptic": 1} | values, "plenoptic") != 1
        or str(values.get("focus", "single")).strip().lower() != "single"
    ):
        raise LapepiError(
            "It describes a defocused or multi-focus lenslet array, and depths are known only for "
            "'plenoptic: 1' with 'focus: single': open the frames without this file."
        )
    return optics_from(values, ("lensPitch", "fm", "M", "NA", "n"))
