"""LapFlow's scene network: it finds the geometry of each measured view once, and renders any position from that.

`Scene` is the way in. `LapFlow` holds the trained parts, and training calls the same methods of it.

Throughout this folder a *block* is 2×2 pixels, and its four pixels are its *phases*. The networks work on the
(h, w) blocks of a (Y, X) view. Offsets between views, and shifts in them, are in the order (x, y).
"""

from .network import LapFlow
from .scene import Rendering, Scene

__all__ = ["LapFlow", "Rendering", "Scene"]
