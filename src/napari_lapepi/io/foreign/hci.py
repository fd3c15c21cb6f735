"""The parameters.cfg of the HCI light field benchmark."""

from configparser import ConfigParser

from ...core.errors import LapepiError
from .keyed import number

NAME = "parameters.cfg"


def parse_grid(text: str) -> tuple[int, int]:
    parser = ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    parser.read_file(line.strip() for line in text.splitlines())
    values = {
        key: value
        for name in parser.sections()
        if name.strip().lower() == "extrinsics"
        for key, value in parser[name].items()
    }
    rows, columns = (number(values, key) for key in ("num_cams_y", "num_cams_x"))
    if rows % 1 or columns % 1 or not (1 <= rows <= 10_000 and 1 <= columns <= 10_000):
        raise LapepiError(f"{columns:g} by {rows:g} cameras are impossible: correct num_cams_x and num_cams_y.")
    return int(rows), int(columns)
