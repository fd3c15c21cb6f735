"""The parameters.cfg of the HCI light field benchmark."""

from configparser import ConfigParser

from ...core.errors import LapepiError
from .keyed import number

NAME = "parameters.cfg"

_MOST_CAMERAS = 10_000
"""Along one axis."""


def parse_grid(text: str) -> tuple[int, int]:
    parser = ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    parser.read_file(line.strip() for line in text.splitlines())
    values: dict[str, str] = {}
    for name in parser.sections():
        if name.strip().lower() == "extrinsics":
            values |= {key: value.strip("\"'") for key, value in parser[name].items()}
    rows = number(values, "num_cams_y")
    columns = number(values, "num_cams_x")
    if not all(count.is_integer() and 1 <= count <= _MOST_CAMERAS for count in (rows, columns)):
        raise LapepiError(f"{columns:g} by {rows:g} cameras are impossible: correct num_cams_x and num_cams_y.")
    return int(rows), int(columns)
