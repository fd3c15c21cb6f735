"""The form for traces, whose cells may come from a points or a labels layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from magicgui import widgets as mg
from napari.layers import Labels, Layer, Points
from numpy.typing import NDArray

from ...core.errors import LapepiError
from ...core.result import Result
from ..placing import displacement
from .parts import Group, LayerBox
from .step import StepWidget


class TracesWidget(StepWidget):
    """The form of the step "traces"."""

    def extras(self) -> tuple[Sequence[Any], Sequence[Any]]:
        self.own_cells = mg.CheckBox(
            text="Use my cells", tooltip="Take the cells from a points or a labels layer, rather than find them"
        )
        self.cells = LayerBox(
            self.viewer, _marks_cells, "Cells", "Points that you have added, moved or deleted, or labels of the volume"
        )
        self._cells = Group(self.cells)
        self._cells.setVisible(False)
        self.own_cells.changed.connect(lambda own: self._cells.setVisible(own))
        return (self.own_cells, self._cells), ()

    def settings(self) -> Any:
        layer = self._chosen_cells()
        if layer is None:
            return self.form.settings()
        indices = layer.data if isinstance(layer, Points) else _centres_of(np.asarray(layer.data))
        return self.form.settings(cells=self._in_micrometres(layer, indices).tolist())

    def report(self, result: Result) -> str:
        _ = getattr(result, "snr", None)  # computed here, in the worker, and kept for the plot
        return super().report(result)

    def _chosen_cells(self) -> Layer | None:
        if not self.own_cells.value:
            return None
        if self.cells.value is None:
            raise LapepiError("There is no 3D points or labels layer: add one over the volume, or untick Use my cells.")
        return self.cells.value

    def _in_micrometres(self, layer: Layer, indices: NDArray) -> NDArray[np.float64]:
        """(cells, 3): the z, y and x that the light field gives to places in a layer."""
        points = np.array([layer.data_to_world(index)[-3:] for index in indices]).reshape(-1, 3)
        back = np.linalg.inv(displacement(self.layer.value))
        points[:, 1:] = points[:, 1:] @ back[:2, :2].T + back[:2, 2]
        return points


def _centres_of(labels: NDArray) -> NDArray[np.float64]:
    """The centre of each label, in ascending order of the labels."""
    where = np.nonzero(labels)
    _, cell, sizes = np.unique(labels[where], return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(cell, along) / sizes for along in where])


def _marks_cells(layer: Layer) -> bool:
    return isinstance(layer, Points | Labels) and layer.ndim >= 3
