"""Entering or changing the optics of a light field, and remembering them for each microscope."""

from typing import Any

from magicgui import widgets as mg
from napari.viewer import ViewerModel
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox

from ... import io
from ...core.errors import LapepiError
from ...core.lightfield import LightField
from ...core.optics import AnyOptics, CameraOptics, FourierOptics, Optics
from .. import microscopes
from ..advice import instrument_of
from ..placing import set_optics
from .form import SettingsForm
from .page import Page
from .parts import Group, ask_for_file, message

_KINDS: dict[str, tuple[str, type[AnyOptics]]] = {
    "lenslet": ("Lenslet microscope", Optics),
    "fourier": ("Fourier microscope", FourierOptics),
    "cameras": ("Camera array", CameraOptics),
}
_OVERLAP = 1.1
"""Discs that are this much wider than their lenslets are more likely a typing error than a microscope."""


class OpticsWidget(Page):
    """The optics of the chosen layer."""

    applied = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self.microscope = mg.ComboBox(
            label="Microscope",
            choices=self._names,
            tooltip="Type a name, and the optics are remembered under it. Choose a name to bring them back.",
        )
        box: QComboBox = self.microscope.native
        box.setEditable(True)
        box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        box.setCompleter(None)
        box.textActivated.connect(lambda name: self.guarded(lambda: self.recall(name)))
        self.kind = mg.ComboBox(
            label="Kind",
            choices=[(title, kind) for kind, (title, _) in _KINDS.items()],
            tooltip="A lenslet microscope has thousands of small discs in a frame, a Fourier one a few large ones.",
        )
        self.forms = {kind: SettingsForm(model, ("kind",), all_basic=True) for kind, (_, model) in _KINDS.items()}
        self.note = message()
        self.load = self.action("From a file…", "Optics from LFDisplay, oLaF or napari-LF", self._load)
        self.forget = self.action("Forget", "Remove this microscope from the list", self._forget)
        self.apply = self.action("Apply", "Give the layer these optics, and so micrometres", self._apply)
        self.kind.changed.connect(self._show_kind)
        for form in self.forms.values():
            form.changed.connect(self._describe)
        self.lay_out(
            Group(self.layer, self.microscope, self.kind),
            *(form.basic for form in self.forms.values()),
            self.note,
            Group(self.load, self.forget, self.apply, row=True),
        )
        self._show_kind()

    def refresh(self) -> None:
        """Show the layer's own optics, and nothing of the previous layer's."""
        self.microscope.native.setCurrentIndex(0)
        for form in self.forms.values():
            form.show_values({})
        if self.layer.value is None:
            return
        field = self.field()
        self.kind.value = instrument_of(field)
        if field.optics:
            self.show_optics(field.optics)

    def show_optics(self, optics: AnyOptics) -> None:
        """Fill in the form."""
        self.kind.value = optics.kind
        self.forms[optics.kind].show_values(dict(optics))

    def recall(self, name: str) -> None:
        """Fill in the form with a remembered microscope."""
        if optics := microscopes.remembered().get(name.strip()):
            self.microscope.native.setCurrentText(name)
            self.show_optics(optics)

    def _names(self, box: Any = None) -> list[str]:
        try:
            return ["", *reversed(microscopes.remembered())]
        except LapepiError:  # reported when a microscope is next to be remembered
            return [""]

    def _show_kind(self) -> None:
        for kind, form in self.forms.items():
            form.basic.setVisible(kind == self.kind.value)
        self._describe()

    def _describe(self) -> None:
        try:
            optics = self.forms[self.kind.value].settings()
        except LapepiError:  # not complete yet
            self.note.value = "With the optics, sizes and depths are in micrometres."
            return
        self.note.value = f"A view's pixel is {optics.pixel_size:.3g} µm."
        if isinstance(optics, Optics):
            self.note.value += f" The discs fill {optics.pupil_fill:.0%} of the pitch."
            if optics.pupil_fill > _OVERLAP:
                self.note.value += " They overlap: check the NA and the focal length."

    def _load(self) -> None:
        if path := ask_for_file(self, "Optics", "Optics (*.txt *.yaml *.yml *.json)"):
            self.show_optics(io.read_optics(path))

    def _forget(self) -> None:
        microscopes.remember(self.microscope.native.currentText().strip(), None)
        self.microscope.reset_choices()

    def _apply(self) -> None:
        optics = self.forms[self.kind.value].settings()
        name = self.microscope.native.currentText().strip()
        if self.layer.value is not None or not name:
            _check_kind(self.field(), optics)
            set_optics(self.viewer, self.layer.value, optics)
            self.say(f"{self.layer.value.name} has these optics now.")
        if name:
            microscopes.remember(name, optics)
            self.microscope.reset_choices()
            self.microscope.value = name
            self.say(f"{self.status.value} They are remembered as {name}.".strip())
        if self.layer.value is not None:
            self.applied.emit()


def _check_kind(field: LightField, optics: AnyOptics) -> None:
    """The formulas of one kind of microscope give wrong micrometres for the other."""
    read_as = getattr(field.calibration, "kind", "cameras")
    if read_as != "cameras" and optics.kind != read_as:
        raise LapepiError(
            f"{field.name} was read as the frame of a {_KINDS[read_as][0]}: choose that kind, "
            "or open it again with its layout or lenslet pitch under More about the data."
        )
