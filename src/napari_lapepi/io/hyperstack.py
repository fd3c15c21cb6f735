"""What every export is made of: planes along time, Z and channels, with a description. And the way back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import LapepiError
from ..lazy import assemble
from ..lightfield import FORMAT_VERSION, LightField
from ..results import DepthMap, FocalStack
from . import mosaics
from .stack import Stack, only_axes

Export = LightField | FocalStack | DepthMap

_COLOURS = ("red", "green", "blue", "alpha")


@dataclass(frozen=True)
class Hyperstack:
    description: dict[str, Any]
    frames: int
    channels: int
    labels: list[str]
    """One for each Z plane."""
    shape: tuple[int, int]
    dtype: np.dtype
    blocks: Callable[[int], Iterator[tuple[int, int, NDArray]]]
    """Gives one time point as (channel, first Z, planes), a few (Z, Y, X, sample) planes at a time."""
    samples: tuple[str, ...] = ("",)
    """The names of a pixel's values: its colours, or a depth map's quantities."""
    pixel_size: float | None = None
    spacing: float | None = None
    """Micrometres between Z planes."""
    origin: float = 0.0
    """Micrometres at the first Z plane."""

    @property
    def channel_labels(self) -> list[str]:
        """One for each sample of each channel."""
        names = self.description["channel_names"] or [
            f"channel {c}" * (self.channels > 1) for c in range(self.channels)
        ]
        return [f"{name} {sample}".strip() for name in names for sample in self.samples]


def hyperstack_of(item: Export, layout: str = "stack") -> Hyperstack:
    data = np.stack(list(item.maps().values()), -1, dtype=np.float32) if isinstance(item, DepthMap) else item.data
    sizes = dict(zip(item.axes, data.shape, strict=False))
    channels, shape = sizes.get("C", 1), (sizes["Y"], sizes["X"])
    samples = tuple(item.maps()) if isinstance(item, DepthMap) else _COLOURS[: sizes["S"]] if "S" in sizes else ("",)
    details: dict[str, Any] = {"pixel_size": item.pixel_size}
    parts: list[tuple[int, ...]] = [()]
    labels = [""]
    if isinstance(item, FocalStack):
        parts, labels = [(z,) for z in range(sizes["Z"])], [f"z={depth:+.4g} {item.unit}" for depth in item.depths]
        details |= {"spacing": item.spacing, "origin": item.depths[0]} if item.unit == "µm" else {}
    elif isinstance(item, LightField) and layout == "stack":
        states = np.select([item.missing, ~item.lit, item.measured], ["missing", "dark", "measured"], "synthesized")
        parts, labels = (
            [(v,) for v in range(sizes["V"])],
            [f"v={v} u={u} {states[v, u]}" for v, u in np.ndindex(item.grid)],
        )
    elif isinstance(item, LightField):
        if layout == "lenslet-mosaic" and (item.grid[0] != item.grid[1] or item.grid[0] % 2 == 0):
            raise LapepiError(
                f"Programs that read lenslet mosaics expect N×N views with N odd, not {item.grid[0]}×{item.grid[1]}: "
                f"keep the central {min(item.grid) - 1 + min(item.grid) % 2}."
            )
        shape = (shape[0] * item.grid[0], shape[1] * item.grid[1])
        details["pixel_size"] = item.pixel_size and item.pixel_size / (
            item.grid[1] if layout == "lenslet-mosaic" else 1
        )

    def blocks(t: int) -> Iterator[tuple[int, int, NDArray]]:
        for number, part in enumerate(parts):
            for c in range(channels):
                block = np.asarray(data[(t,) * ("T" in sizes) + (c,) * ("C" in sizes) + part])
                block = mosaics.join(block, layout) if layout != "stack" else block
                yield c, number * len(labels) // len(parts), block.reshape(-1, *shape, len(samples))

    description = item.description() | {
        "kind": type(item).__name__,
        "layout": layout,
        "dtype": data.dtype.name,
        "samples": len(samples),
    }
    return Hyperstack(description, sizes.get("T", 1), channels, labels, shape, data.dtype, blocks, samples, **details)


def restore(stack: Stack) -> Export:
    """The light field, focal stack or depth map that an export holds."""
    assert stack.description is not None
    notes = dict(stack.description)
    if notes["format_version"] > FORMAT_VERSION:
        raise LapepiError("It was written by a later release: upgrade napari-lapepi.")
    axes, layout, kind = notes["axes"], notes["layout"], notes["kind"]
    dtype = np.dtype(np.float32 if notes["dtype"] == "float64" and stack.dtype != np.float64 else notes["dtype"])
    split = notes["samples"] if len(stack.plane_shape) == 2 else 1  # samples that are stored as channels
    grid = tuple(notes["grid"]) if kind == "LightField" else (len(notes.get("depths", [0])),)
    frames, channels = stack.frames, stack.channels // split
    if (
        stack.pages != (np.prod(grid) if layout == "stack" else 1)
        or stack.channels % split
        or (frames > 1 and "T" not in axes)
        or (channels > 1 and "C" not in axes)
    ):
        raise LapepiError("Its planes were changed after it was exported: open the original, or give grid=(V, U).")

    def plane(t: int, c: int, z: int) -> NDArray:
        if split == 1:
            return stack.plane(t, c, z).astype(dtype, copy=False)
        return np.stack([stack.plane(t, c * split + k, z) for k in range(split)], -1).astype(dtype, copy=False)

    shape = stack.plane_shape + (split,) * (split > 1)
    if layout != "stack":
        shape = (shape[0] // grid[0], shape[1] // grid[-1], *shape[2:])
        data = assemble(
            lambda at: mosaics.split(plane(at[0], at[1], 0), (grid[0], grid[-1]), layout),
            (frames, channels),
            grid + shape,
            dtype,
        )
    else:
        data = assemble(
            lambda at: plane(at[0], at[1], int(np.ravel_multi_index(at[2:], grid))),
            (frames, channels, *grid),
            shape,
            dtype,
        )
    data = only_axes(data[:, :, 0] if kind == "DepthMap" else data, axes)
    if kind == "LightField":
        return LightField.described(data, notes)
    shared = {name: notes[name] for name in ("axes", "name", "pixel_size", "frame_interval", "settings")}
    shared["channel_names"] = tuple(notes["channel_names"])
    if kind == "FocalStack":
        return FocalStack(data=data, depths=tuple(notes["depths"]), unit=notes["unit"], **shared)
    maps = dict(zip(notes["maps"], np.moveaxis(np.asarray(data), -1, 0), strict=True))
    return DepthMap(**(maps | {"inferred": maps["inferred"] > 0}), **shared)
