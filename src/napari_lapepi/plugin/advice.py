"""What a light field is, and what it is good for, in words for its owner."""

from typing import NamedTuple

from ..core.lightfield import LightField

_RECORDING = 50
"""Time points from which cells have a baseline to rise from."""
_SPARSE = 7
"""Up to this many views across, synthesizing more gains the most."""

_INSTRUMENTS = {"lenslet": "A lenslet microscope", "fourier": "A Fourier microscope", "cameras": "A set of views"}


class Advice(NamedTuple):
    """What to do next with a light field."""

    text: str
    step: str
    """The name of the step to offer."""
    needs_optics: bool = False
    """Whether the optics have to be entered before the data gives its best."""


def instrument_of(field: LightField) -> str:
    """The kind of optics that made a light field, as far as is known: "lenslet", "fourier" or "cameras"."""
    if field.optics:
        return field.optics.kind
    if field.geometry.views_per_lenslet:
        return "lenslet"
    return getattr(field.calibration, "kind", "cameras")


def advise(field: LightField) -> Advice:
    """Describe a light field, and choose the step that suits it."""
    instrument = instrument_of(field)
    frames = field.length("T")
    facts = f"{_INSTRUMENTS[instrument]}: {field.lit.sum()} views of {field.length('X')}×{field.length('Y')} pixels"
    if frames > 1:
        facts += f", {frames:,} time points"

    if not field.measured[field.lit].all():
        return Advice(f"{facts}, most of them synthesized. Good for a focal stack without ghosts.", "refocus")
    if instrument == "cameras":
        if max(field.grid) <= _SPARSE or field.geometry.scattered:
            return Advice(f"{facts}. They are sparse: good for dense views.", "reconstruct")
        return Advice(f"{facts}. Good for a focal stack or a depth map.", "refocus")

    uses = "a volume"
    if frames >= _RECORDING:
        uses += " and for cells' traces"
    elif instrument == "fourier" or max(field.grid) <= _SPARSE:
        uses += " and for dense views"
    if field.optics is None:
        return Advice(f"{facts}. Good for {uses}. A volume needs the optics.", "deconvolve", needs_optics=True)
    return Advice(f"{facts}. Good for {uses}.", "deconvolve")
