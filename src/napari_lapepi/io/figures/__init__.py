"""A figure of any result, for a lab book or a paper."""

from pathlib import Path

from ...core.errors import LapepiError
from ...core.files import PathLike, replacing
from ...core.result import Result
from ..targets import check_not_source

SUFFIXES = (".pdf", ".svg", ".png")

_WIDTH = 10
"""Inches."""
_DOTS_PER_INCH = 200
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # a name with a dollar sign stays text
    "pdf.fonttype": 42,  # so that text can be edited in Illustrator or Inkscape
    "svg.fonttype": "none",
    "image.interpolation": "none",
}


def save_figure(result: Result, path: PathLike, *, time: int = 0) -> Path:
    """Draw a result with a scale bar, in one row for each channel.

    A volume or a focal stack is shown from the top and the side, and with its depth in colour. A depth map gets a
    colour bar. Traces stand beside the volume in which their cells were found. A light field shows its central view
    and its outermost ones.

    Parameters
    ----------
    result
        What any step gives, or a light field.
    path
        NAME.pdf, NAME.svg or NAME.png.
    time
        The time point to draw, counted from 0. Traces show all of them.

    Returns
    -------
    Path
        Of the finished file.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import napari_lapepi as lapepi
    >>> stack = lapepi.refocus(lapepi.sample("beads"), [-5, 0, 5])
    >>> with TemporaryDirectory() as folder:
    ...     lapepi.save_figure(stack, f"{folder}/beads.png").name
    'beads.png'
    """
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise LapepiError(f"Cannot save a figure as {path.name}: end the name in .pdf, .svg or .png.")
    check_not_source(path, result.sources)
    import matplotlib  # slow to import
    from matplotlib.figure import Figure

    from . import drawings

    draw, height = drawings.drawing_for(result)
    if "Y" in result.axes:
        result = result.at(T=time)
    channels = result.length("C")
    with matplotlib.rc_context(_STYLE), replacing(path) as draft:  # type: ignore[arg-type]
        figure = Figure((_WIDTH, height * channels), dpi=_DOTS_PER_INCH, layout="constrained")
        for channel, row in enumerate(figure.subfigures(channels, squeeze=False).ravel()):
            shown = result.at(C=channel)
            row.suptitle(", ".join([shown.name, *shown.channel_names]))
            draw(row, shown)
        figure.savefig(draft, format=path.suffix.lower().removeprefix("."))
    return path
