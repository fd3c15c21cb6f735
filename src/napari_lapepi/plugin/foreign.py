"""Light fields from image layers that another plugin or a script has made."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from napari.layers import Image, Layer
from napari.viewer import ViewerModel

from ..calibration.fourier import FourierCalibration
from ..calibration.lenslets.calibration import AppliedCalibration
from ..core.lightfield import LightField
from ..io import Hints
from ..io.reading import read_array
from ..pipeline import Job
from .layers import layers_for
from .links import KEY, Link, Origin, link_of
from .placing import Plane, displaced, own_plane, pixel_width, plane, plane_of, rescale
from .viewer import created, show, zoom_to

_USUAL_AXES = ("", "T", "VU", "TVU", "TCVU")
"""The axes in front of Y and X, by their number, where a layer does not name them."""
_LETTERS = {"time": "T", "frame": "T", "channel": "C", "view": "K"} | {letter.lower(): letter for letter in "TCKVU"}


def likely_axes(layer: Image) -> str:
    """The letters of a layer's axes in front of Y and X: from their labels, or else from their number."""
    letters = [_LETTERS.get(label.strip().lower().removesuffix("s")) for label in layer.axis_labels[:-2]]
    usual = _USUAL_AXES[len(letters)] if len(letters) < len(_USUAL_AXES) else "T" * len(letters)
    if not any(letters):
        return usual
    unnamed = letters.count(None)
    spare = iter("VU" if unnamed == 2 else "K" * unnamed)
    return "".join(letter or next(spare) for letter in letters)


@dataclass(frozen=True)
class Pictures:
    """What is needed of an image layer, taken in the window's thread so that a worker can read it."""

    data: Any
    axes: str
    name: str
    plane: Plane
    """In µm, if the layer has a scale."""
    scaled: bool
    frame_interval: float | None

    @classmethod
    def of(cls, layer: Image, axes: str | None = None) -> Self:
        """`axes` has a letter for each axis, as for `read_array`. Y, X and colour may be left out."""
        axes = likely_axes(layer) if axes is None else axes.upper()
        if "Y" not in axes:
            axes += "YX"
        if layer.rgb and "S" not in axes:
            axes += "S"
        matrix = plane_of(layer)
        # Most readers give a scale in micrometres, and no unit.
        scaled = not np.isclose(pixel_width(matrix), 1) or _in_unit(layer.units[-1], "um") is not None
        matrix[:2] *= _in_unit(layer.units[-1], "um") or 1
        interval = None
        if "T" in axes[: layer.ndim] and (seconds := _in_unit(layer.units[axes.index("T")], "s")):
            interval = seconds * float(layer.scale[axes.index("T")])
        data = layer.data[0] if layer.multiscale else layer.data
        return cls(data, axes, layer.name, matrix, scaled, interval)

    def read(self, hints: Hints) -> LightField:
        """The light field, with the layer's scale and position, so that its exports have them too."""
        size = pixel_width(self.plane) if self.scaled else None
        name = f"{self.name} views"
        field = read_array(self.data, self.axes, hints, name=name, pixel_size=size, frame_interval=self.frame_interval)
        views = self.plane @ on_frame(field, self.frame_shape)
        y, x = views[:2, 2] / pixel_width(views)
        return replace(field, corner=(float(y), float(x)))

    @property
    def frame_shape(self) -> tuple[int, int]:
        """(Y, X) of each picture."""
        return self.data.shape[self.axes.index("Y")], self.data.shape[self.axes.index("X")]

    def layers(self, field: LightField, origin: Origin) -> tuple[list[Layer], float]:
        """The layers of these pictures' light field, and how much the pictures must grow to lie under them."""
        views = self.plane @ on_frame(field, self.frame_shape)
        ratio = field.pixel_size / pixel_width(views) if field.pixel_size else 1.0
        moved = plane(ratio, (0, 0)) @ views @ np.linalg.inv(own_plane(field))
        return created(displaced(layers_for(field, origin), moved)), ratio


def _in_unit(unit: Any, other: str) -> float | None:
    """How many of another unit one of a layer's is, if they measure the same thing."""
    return float((1 * unit).to(other).magnitude) if unit.is_compatible_with(other) else None


def on_frame(field: LightField, picture_shape: tuple[int, ...]) -> Plane:
    """Where the pixels of the central view lie on the pictures that the light field was read from."""
    calibration: Any = field.calibration
    view_shape = np.array(field.view_shape[:2])
    if isinstance(calibration, AppliedCalibration):
        lattice = calibration.lattice
        # The views' rows follow whichever row of lenslets is the most level.
        rows = [lattice.rotation + turn for turn in ((0, 60, 120) if lattice.hexagonal else (0,))]
        angle = np.radians(min(((row + 45) % 90 - 45 for row in rows), key=abs))
        matrix = plane(lattice.pitch / field.geometry.scan, calibration.first_pixel)
        matrix[:2, :2] = matrix[:2, :2] @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        return matrix
    if isinstance(calibration, FourierCalibration):
        centres = np.array(calibration.centres)
        middle = centres[np.linalg.norm(centres - centres.mean(0), axis=1).argmin()]
        return plane(1, middle - (view_shape - 1) / 2)
    # Whole pictures, or a mosaic of them.
    size = (field.geometry.views_per_lenslet or 1) / field.geometry.scan
    return plane(size, (np.array(picture_shape[:2]) - 1 - size * (view_shape - 1)) / 2)


def origin_for(layer: Image, hints: Hints) -> Origin:
    """The origin of the light field that is made of a layer. It has no file, but its job can run on others."""
    link = link_of(layer)
    return Origin(None, Job(read=hints), (link.origin if link else Origin()).specimen)


def supersede(viewer: ViewerModel, source: Image, layers: list[Layer], ratio: float) -> list[Layer]:
    """Show a light field in the place of the layer that it was read from, which stays under it, hidden."""
    link = link_of(layers[-1])
    assert link is not None and link.result is not None
    old = link_of(source) or Link(Origin())
    source.metadata[KEY] = replace(old, origin=replace(old.origin, specimen=link.origin.specimen), superseded=True)
    for layer in viewer.layers:
        its = link_of(layer)
        if its and its.origin.specimen is link.origin.specimen:
            layer.visible = False
            rescale(layer, ratio * (_in_unit(layer.units[-1], "um") or 1), link.result)
    show(viewer, layers)
    zoom_to(viewer, layers[-1])
    return layers
