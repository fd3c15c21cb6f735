"""The result that has a depth for each pixel."""

from dataclasses import dataclass

from .arrays import Array
from .result import Quantity, Result

_QUANTITIES = (
    Quantity("disparity", "px", "depth"),
    Quantity("confidence", role="share"),
    Quantity("inferred", role="flag"),
    Quantity("depth", "µm", "depth"),
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DepthMap(Result):
    """The depth of each pixel of the central view. `data` is (Y, X, Q), and holds the maps below along Q."""

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return _QUANTITIES[: self.length("Q")]

    @property
    def disparity(self) -> Array:
        """(Y, X): pixels that a point moves to the left with each step of U; NaN where unknown."""
        return self.data[..., 0]

    @property
    def confidence(self) -> Array:
        """(Y, X): from 0 to 1."""
        return self.data[..., 1]

    @property
    def inferred(self) -> Array:
        """(Y, X): True where depth completion supplied the value, rather than the views."""
        return self.data[..., 2] > 0

    @property
    def depth(self) -> Array | None:
        """(Y, X): micrometres from the focal plane, where the optics are known."""
        return self.data[..., 3] if self.length("Q") == len(_QUANTITIES) else None
