"""oLaF's YAML, which holds the optics but not the position of the grid."""

import re

import yaml

from ...core.errors import LapepiError
from ...core.optics import Optics
from .keyed import folded, number, optics_from

_KEYS = {
    "pitch": "lensPitch",
    "focal_length": "fm",
    "magnification": "M",
    "na": "NA",
    "medium_index": "n",
    "wavelength": "WaveLength",
    "sensor_pitch": "pixelPitch",
}
_NANOMETRES = 1000
"""oLaF gives every length in µm, the wavelength too."""


def parse_optics(text: str) -> Optics:
    plain = re.sub(r"[^\S\n]", " ", text)  # YAML takes no tab or no-break space for a space
    values = {"plenoptic": 1, "focus": "single"} | folded(yaml.safe_load(plain))
    if number(values, "plenoptic") != 1 or str(values["focus"]).strip().lower() != "single":
        raise LapepiError(
            "It describes a defocused or multi-focus lenslet array, and depths are known only for "
            "'plenoptic: 1' with 'focus: single': open the frames without this file."
        )
    return optics_from(values, _KEYS, wavelength_unit=_NANOMETRES)
