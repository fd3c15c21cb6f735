"""The linear model: a plain cross-fade of the nearest views, against which the networks are scored."""

from collections.abc import Sequence

from torch import Tensor

from .interface import Rendered
from .rows import cross_fade


class CrossFade:
    """A `RowModel` that moves nothing."""

    reach: int | None = 1

    def __call__(self, views: Tensor, places: Sequence[float], step: tuple[float, float]) -> Rendered:
        return Rendered(cross_fade(views, places))
