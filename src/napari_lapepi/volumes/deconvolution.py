"""The step that makes volumes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from numpy.typing import NDArray

from ..calibration.survey import as_light_field
from ..compute.devices import choose_device
from ..compute.progress import Progress, no_progress, stages
from ..core.arrays import Array
from ..core.lightfield import LightField
from ..core.step import Step
from ..core.volume import Volume
from .exposure import Contrast
from .settings import DeconvolveSettings

_DEFAULTS = DeconvolveSettings()


def deconvolve(
    field: LightField | Array,
    depths: Sequence[float] | NDArray | None = _DEFAULTS.depths,
    *,
    start: float | None = _DEFAULTS.start,
    stop: float | None = _DEFAULTS.stop,
    planes: int | None = _DEFAULTS.planes,
    flip_z: bool = _DEFAULTS.flip_z,
    psf: Array | LightField | Path | str | None = _DEFAULTS.psf,
    passes: int | None = _DEFAULTS.passes,
    black_level: float | None = _DEFAULTS.black_level,
    contrast: Contrast = _DEFAULTS.contrast,
    device: str = _DEFAULTS.device,
    lazy: bool = False,
    progress: Progress | None = None,
    preview: Callable[[Volume], None] | None = None,
) -> Volume:
    """Make a volume: put the light of the measured views back where it came from.

    Parameters
    ----------
    field
        A light field in any layout. It needs its optics with the wavelength, unless `psf` is given.
    depths
        Evenly spaced and ascending, in µm.
    start, stop, planes
        Or the first depth, the last, and how many there are. By default they span the specimen.
    flip_z
        Reverse the sign of depth, which depends on the relay and the camera.
    psf
        A measured point-spread function: the (Z, Y, X) raw frames of one bead at `depths`, or the file that holds
        them. Without depths, the volume has the bead's, which its parallax shows.
    passes
        More passes through the views give a sharper and noisier volume. By default they end when only noise is left
        to fit in the clearest frame, and all frames get as many.
    black_level
        The camera's counts without light. By default it is measured.
    contrast
        "fluorescence", "absorption" for a specimen that is dark on a bright field, or "auto" to see which it is.
    device
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    lazy
        Compute only each channel's clearest frame now, and the others when they are asked for.
    progress
        Called with (done, total). Raise `Cancelled` from it to stop.
    preview
        Called after each pass through a channel's clearest frame, with the (Z, Y, X) volume of that frame so far.

    Returns
    -------
    Volume
        (Z, Y, X) float32 in the camera's counts, with time and channels in front and colour behind. It covers the
        views' field in voxels of `pixel_size`. Its `residual` and `notes` say how far to trust it.

    Examples
    --------
    >>> import napari_lapepi as lapepi
    >>> volume = lapepi.deconvolve(lapepi.sample("beads"), start=-10, stop=10, planes=5)
    >>> volume.data.shape, volume.depths
    ((5, 192, 240), (-10.0, -5.0, 0.0, 5.0, 10.0))
    """
    settings = DeconvolveSettings(
        depths=depths,
        start=start,
        stop=stop,
        planes=planes,
        flip_z=flip_z,
        psf=psf if isinstance(psf, Path | str) else None,
        passes=passes,
        black_level=black_level,
        contrast=contrast,
        device=device,
    )
    progress = progress or no_progress
    field = as_light_field(field)
    where = choose_device(settings.device)
    from .layout import layout_of  # these load PyTorch
    from .recording import Recording

    recording = Recording(field, layout_of(field, settings, psf, where), settings, where)
    settling, following = stages(progress, 2, 0 if lazy else field.length("T") - 1)  # in frames, with the operator
    recording.settle(settling, preview)
    return recording.result(lazy, following)


DECONVOLVE = Step("deconvolve", deconvolve, DeconvolveSettings, title="Volume", label="volume", takes="measured views")
