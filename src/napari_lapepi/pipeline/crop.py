"""The part of a recording that a job works on."""

from pydantic import NonNegativeInt

from ..core.lightfield import LightField
from ..core.validation import Validated

_Range = tuple[NonNegativeInt, NonNegativeInt]


class Crop(Validated):
    """A region of the views and a range of time points. Each is (first, stop), counted from 0, without the stop.

    Examples
    --------
    >>> Crop(rows=(10, 50), frames=(0, 100)).slices()
    {'rows': slice(10, 50, None), 'frames': slice(0, 100, None)}
    """

    rows: _Range | None = None
    """Use only these rows of each view's pixels, as in 10:50."""
    columns: _Range | None = None
    """Use only these columns of each view's pixels."""
    frames: _Range | None = None
    """Use only these time points."""

    def slices(self) -> dict[str, slice]:
        """The keywords for `LightField.crop`."""
        return {name: slice(*ends) for name, ends in self if ends}

    def of(self, field: LightField) -> LightField:
        """That part of a light field."""
        return field.crop(**self.slices()) if self.slices() else field
