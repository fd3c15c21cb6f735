"""Large, simple masks as short text, which a light field carries along and its exports store."""

import base64
import math
import zlib

import numpy as np

from ...core.arrays import Mask
from ...core.errors import LapepiError

_MOST_PIXELS = 4_000_000_000
"""Far above any time point that fits in memory. A damaged export must not ask for more."""


def pack(mask: Mask) -> str:
    """The shape as in "3,3,64,64", a colon, and the bits, deflated and in base 64."""
    bits = base64.b64encode(zlib.compress(np.packbits(mask).tobytes()))
    return f"{','.join(map(str, mask.shape))}:{bits.decode()}"


def unpack(text: str) -> Mask:
    try:
        lengths, bits = text.split(":")
        shape = tuple(map(int, lengths.split(",")))
        count = min(math.prod(shape), _MOST_PIXELS)
        packed = zlib.decompressobj().decompress(base64.b64decode(bits), count // 8 + 1)
        return np.unpackbits(np.frombuffer(packed, np.uint8))[:count].view(bool).reshape(shape)
    except (ValueError, zlib.error) as error:
        raise LapepiError("The export's record of the pixels that were seen is damaged: export it again.") from error
