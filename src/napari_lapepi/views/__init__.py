"""View synthesis: dense light fields from sparse views.

`synthesis` has the public functions. They make a `plan`, which the `engine` runs one `frame` at a time. A `band` of
its views goes to the device, to the `interface` that all `models` share. `linear`, `lapepi` and `lapflow_rows` work
along `rows` of views, by the `routes` that the `layout` allows; `lapflow` works on all neighbours at once.
"""

from .plan import Plan
from .settings import Settings
from .synthesis import RECONSTRUCT, reconstruct, synthesize_view

__all__ = ["RECONSTRUCT", "Plan", "Settings", "reconstruct", "synthesize_view"]
