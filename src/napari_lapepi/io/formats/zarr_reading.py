"""Reading Zarr folders: our exports, other programs' OME-Zarr 0.4 and 0.5, and plain arrays."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ...core.errors import LapepiError
from ..problems import FileProblem, reading
from ..stack import Stack
from .axes import choose, micrometres, names_if_complete, seconds, stack_along
from .ome_zarr import KEY, PlaneFiles

_MARKS = (".zgroup", ".zarray", "zarr.json")
_LETTERS = {"t": "T", "time": "T", "c": "C", "channel": "C", "s": "S", "rgb": "S", "y": "Y", "x": "X"}
_UNNAMED_AXES = {2: "YX", 3: "ZYX", 4: "ZZYX", 5: "TZZYX", 6: "TCZZYX"}
"""What the axes of a plain array are taken for. Two before the picture are a grid of views."""


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _MARKS)


def open_zarr(folder: Path, choice: int | None) -> Stack:
    import zarr  # slow to import

    images = [(node.path or folder.name, node) for node in _images(zarr.open(str(folder), mode="r"))]
    if not images:
        raise LapepiError("It is a Zarr without a picture: choose another.")
    image = choose(folder, images, choice)
    if isinstance(image, zarr.Array):
        return _plain_array(folder, image)
    stack = _ome_image(folder, image)
    description = image.attrs.get(KEY)
    if description and description["format_version"] > 1:  # earlier exports left out chunks of zeros
        stack = _from_plane_files(stack, folder / image.path, image["0"])
    return replace(stack, description=description)


def _ome_attributes(node: Any) -> dict[str, Any]:
    attributes = dict(node.attrs)
    return attributes.get("ome", attributes)  # version 0.5 nests them


def _images(node: Any) -> Iterator[Any]:
    """The OME images and plain arrays in a group, such as the wells of a plate, without their labels."""
    if hasattr(node, "shape"):
        if node.ndim >= 2:
            yield node
    elif "multiscales" in _ome_attributes(node):
        yield node
    else:
        for name, member in sorted(node.members(), key=lambda item: (len(item[0]), item[0])):
            if name != "labels":
                yield from _images(member)


def _plain_array(folder: Path, array: Any) -> Stack:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    axes = "".join(_LETTERS.get(str(name).lower(), "Z") for name in names)
    if "Y" not in axes or "X" not in axes:
        if array.ndim not in _UNNAMED_AXES:
            raise LapepiError(f"Its {array.ndim} axes have no names: save it as OME-Zarr.")
        axes = _UNNAMED_AXES[array.ndim]
    return stack_along(folder, axes, array.shape, array.dtype, array.__getitem__)


def _ome_image(folder: Path, group: Any) -> Stack:
    from yaozarrs import v04  # its multiscales are those of version 0.5 too

    attributes = _ome_attributes(group)
    stated = attributes["multiscales"][0]
    if stated.get("version") in ("0.1", "0.2", "0.3"):  # these have no sizes
        array = group[stated["datasets"][0]["path"]]
        axes = "".join(stated.get("axes", "tczyx")).upper()
        return stack_along(folder, axes, array.shape, array.dtype, array.__getitem__)
    multiscale = v04.Multiscale.model_validate(stated | {"version": "0.4"})
    array = group[multiscale.datasets[0].path]
    axes = "".join(_LETTERS.get(axis.name.lower(), _LETTERS.get(str(axis.type), "Z")) for axis in multiscale.axes)
    if "Y" not in axes or "X" not in axes:
        axes = axes[:-2] + "YX"
    stack = stack_along(folder, axes, array.shape, array.dtype, array.__getitem__)
    labels = [channel.get("label") for channel in attributes.get("omero", {}).get("channels", [])]
    return replace(stack, channel_names=names_if_complete(labels, stack.channels), **_sizes(multiscale, axes))


def _sizes(multiscale: Any, axes: str) -> dict[str, Any]:
    steps = dict.fromkeys("TZYX", 1.0)
    origins = dict.fromkeys("ZYX", 0.0)
    transforms = [*multiscale.datasets[0].coordinateTransformations, *(multiscale.coordinateTransformations or ())]
    for transform in transforms:
        for letter, factor in zip(axes, getattr(transform, "scale", ()), strict=False):
            steps[letter] = steps.get(letter, 1.0) * factor
        origins |= dict(zip(axes, getattr(transform, "translation", ()), strict=False))
    units = {letter: axis.unit for letter, axis in zip(axes, multiscale.axes, strict=True)}
    interval = seconds(steps["T"], units.get("T"))
    return {
        "pixel_size": micrometres(steps["X"], units["X"]),
        "frame_interval": interval,
        "timed": interval is not None,
        "z_spacing": micrometres(steps["Z"], units.get("Z")),
        "origin": tuple(origins[letter] / (steps[letter] or 1.0) for letter in "ZYX"),
    }


def _from_plane_files(stack: Stack, folder: Path, array: Any) -> Stack:
    """This also refuses a chunk that is absent, for which Zarr would give zeros."""
    if array.chunks != (1, 1, 1, *stack.plane_shape):  # another program has stored it anew, in its own way
        return stack
    files = PlaneFiles(folder / "0", array)
    read = files.read if files.are_plain() else stack.plane

    def plane(t: int, c: int, z: int) -> NDArray:
        path = files.path(t, c, z)
        if not path.exists():
            chunk = path.relative_to(folder)
            raise FileProblem(stack.path, f"It lacks its file {chunk}, of time point {t}: copy or export it again.")
        with reading(stack.path):
            return read(t, c, z)

    return replace(stack, plane=plane)
