"""From a `Stack` of pictures to a light field.

`choosing` hands the stack on. `frames` and `lenslets` decode lenslet microscopes; `fourier`, `fourier_lenses` and
`centres` Fourier microscopes; `views` and `arrangement` camera arrays. `corrections` reads white and dark frames, and
`masks` packs the record of which pixels each lens saw.
"""

from .choosing import from_pictures

__all__ = ["from_pictures"]
