"""The three kinds of instrument, and how each turns pixels and views into micrometres and angles."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .errors import LapepiError
from .validation import Validated

Wavelength = Annotated[float, Field(ge=200, le=2500)]


class _Instrument(Validated):
    """What all kinds of optics have."""

    magnification: float = Field(ge=0.001, le=1000, title="Magnification")
    """Magnification from the specimen to the microscope's image plane."""
    medium_index: float = Field(1.0, ge=1, le=2, title="Immersion index")
    """Refractive index of the immersion medium."""
    wavelength: Wavelength | tuple[Wavelength, ...] | None = Field(None, title="Wavelength (nm)")
    """Wavelength of the recorded light in nm: one for all channels, or one for each."""

    def wavelength_of(self, channel: int) -> float | None:
        """One channel's wavelength in nm, if it is known."""
        if not isinstance(self.wavelength, tuple):
            return self.wavelength
        if channel >= len(self.wavelength):
            raise LapepiError(
                f"wavelength={self.wavelength} has no value for channel {channel}: give one for each channel."
            )
        return self.wavelength[channel]


class _Microscope(_Instrument):
    """An objective with an array of small lenses behind it."""

    pitch: float = Field(ge=1, le=100_000, title="Lenslet pitch (µm)")
    """Distance between neighbouring lenslets, in µm."""
    focal_length: float = Field(ge=10, le=1_000_000, title="Lenslet focal length (µm)")
    """Focal length of a lenslet, in µm."""
    na: float = Field(gt=0, le=1.8, title="NA")
    """Numerical aperture of the objective."""

    @model_validator(mode="after")
    def _aperture_fits_the_medium(self) -> Self:
        if self.na >= self.medium_index:
            raise ValueError(
                f"NA {self.na:g} is impossible in a medium of index {self.medium_index:g}: "
                "give the immersion index (1.33 for water, 1.52 for oil)."
            )
        return self

    def __str__(self) -> str:
        objective = f"{self.magnification:g}×/{self.na:g} in n = {self.medium_index:g}"
        return f"{objective}; lenslets {self.pitch:g} µm, f = {self.focal_length:g} µm"

    @property
    def largest_sine(self) -> float:
        """The sine of the steepest ray that the objective takes in."""
        return self.na / self.medium_index


class Optics(_Microscope):
    """A microscope with a lenslet array in its image plane, so that each lenslet is one pixel of every view.

    Examples
    --------
    >>> Optics(pitch=125, focal_length=3125, magnification=20, na=0.5, medium_index=1.33, wavelength=520).pixel_size
    6.25
    """

    kind: Literal["lenslet"] = "lenslet"
    sensor_pitch: float | None = Field(None, gt=0, le=1000, title="Camera pixel (µm)")
    """Width of a camera pixel in µm, as seen at the lenslets."""

    @property
    def pixel_size(self) -> float:
        """Micrometres of the specimen for one pixel of a view."""
        return self.pitch / self.magnification

    @property
    def pupil_fill(self) -> float:
        """Diameter of a lenslet's disc over the pitch. Above 1, neighbouring discs overlap."""
        return 2 * self.na * self.focal_length / (self.magnification * self.pitch)

    def sine_between_views(self, views_per_lenslet: float) -> float:
        """How much the sine of the ray angle grows from one view to the next."""
        step_on_sensor = self.pitch / views_per_lenslet
        return self.magnification * step_on_sensor / (self.medium_index * self.focal_length)


class FourierOptics(_Microscope):
    """A microscope with its lenses in an image of the pupil, so that each lens gives one whole view.

    Examples
    --------
    >>> FourierOptics(
    ...     pitch=1000, focal_length=25000, magnification=20, na=0.5, fourier_focal_length=60000, sensor_pitch=4
    ... ).pixel_size
    0.48
    """

    kind: Literal["fourier"] = "fourier"
    fourier_focal_length: float = Field(ge=1000, le=10_000_000, title="Fourier lens (µm)")
    """Focal length of the lens that images the pupil onto the lenses, in µm."""
    sensor_pitch: float = Field(gt=0, le=1000, title="Camera pixel (µm)")
    """Width of a camera pixel, in µm."""

    def __str__(self) -> str:
        return f"Fourier, {super().__str__()}; Fourier lens {self.fourier_focal_length / 1000:g} mm"

    @property
    def pixel_size(self) -> float:
        """Micrometres of the specimen for one pixel of a view."""
        return self.sensor_pitch * self.fourier_focal_length / (self.magnification * self.focal_length)

    def sine_between_views(self, views_per_lenslet: float) -> float:
        """How much the sine of the ray angle grows from one lens to the next."""
        return self.magnification * self.pitch / (self.medium_index * self.fourier_focal_length)


class CameraOptics(_Instrument):
    """An array of cameras, or one camera on a gantry. Depths hold near the plane where the views agree.

    Examples
    --------
    >>> CameraOptics(baseline=10_000, distance=500_000, magnification=0.1, sensor_pitch=5).pixel_size
    50.0
    """

    kind: Literal["cameras"] = "cameras"
    baseline: float = Field(gt=0, title="Baseline (µm)")
    """Distance between neighbouring cameras, in µm."""
    distance: float = Field(gt=0, title="Distance (µm)")
    """Distance from the cameras to the plane where their views agree, in µm."""
    sensor_pitch: float = Field(gt=0, le=1000, title="Camera pixel (µm)")
    """Width of a camera pixel, in µm."""

    def __str__(self) -> str:
        return f"cameras {self.baseline / 1000:g} mm apart and {self.distance / 1000:g} mm away"

    @property
    def pixel_size(self) -> float:
        """Micrometres of the specimen for one pixel of a view."""
        return self.sensor_pitch / self.magnification

    @property
    def largest_sine(self) -> None:
        """Cameras share no pupil. They are evenly spaced in the tangent of their angle, and not in its sine."""
        return None

    def sine_between_views(self, views_per_lenslet: float) -> float:
        """How much the slope of the rays in the specimen's medium grows from one camera to the next."""
        return self.baseline / (self.distance * self.medium_index)


AnyOptics = Optics | FourierOptics | CameraOptics


def optics_from(values: dict[str, Any]) -> AnyOptics:
    """The kind of optics that these keywords describe."""
    if "fourier_focal_length" in values or values.get("kind") == "fourier":
        return FourierOptics(**values)
    if "baseline" in values or values.get("kind") == "cameras":
        return CameraOptics(**values)
    return Optics(**values)
