"""A figure of any result, for a lab book or a paper."""

from collections.abc import Sequence
from pathlib import Path

from ...core.errors import LapepiError
from ...core.files import PathLike, replacing
from ...core.result import Result
from ..targets import check_not_source

SUFFIXES = (".pdf", ".svg", ".png")

_WIDTH = 10
"""Inches."""
_LEFT_MARGIN = 0.06
"""The share of the width for the depth axis of a side view, which the automatic layout does not see."""
_DOTS_PER_INCH = 200
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # a name with a dollar sign stays text
    "pdf.fonttype": 42,  # so that text can be edited in Illustrator or Inkscape
    "svg.fonttype": "none",
    "image.interpolation": "none",
}


def save_figure(result: Result | Sequence[Result], path: PathLike, *, time: int = 0) -> Path:
    """Draw a result with a scale bar, in one row for each channel.

    A volume or a focal stack is shown from the top and the side, and with its depth in colour. A depth map gets a
    colour bar. Traces stand beside the volume in which their cells were found. A light field shows its central view
    and its outermost ones.

    Parameters
    ----------
    result
        What any step gives, or a light field. Several are drawn one below the other.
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
    results = [result] if isinstance(result, Result) else list(result)
    check_not_source(path, [source for each in results for source in each.sources])
    import matplotlib  # slow to import
    from matplotlib.figure import Figure

    from .drawings import drawing_for

    pictures = [each.at(T=time) if "Y" in each.axes else each for each in results]
    rows = [each.at(C=channel) for each in pictures for channel in range(each.length("C"))]
    drawings, heights = zip(*map(drawing_for, rows), strict=True)
    with matplotlib.rc_context(_STYLE), replacing(path) as draft:  # type: ignore[arg-type]
        figure = Figure((_WIDTH, sum(heights)), dpi=_DOTS_PER_INCH)
        figure.set_layout_engine("constrained", rect=(_LEFT_MARGIN, 0, 1 - _LEFT_MARGIN, 1))
        places = figure.subfigures(len(rows), squeeze=False, height_ratios=heights).ravel()
        for place, draw, row in zip(places, drawings, rows, strict=True):
            place.suptitle(", ".join([row.name, *row.channel_names]))
            draw(place, row)
        figure.savefig(draft, format=path.suffix.lower().removeprefix("."))
    return path
