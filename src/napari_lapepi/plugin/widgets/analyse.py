"""The page on which a step is chosen and run. It says what the data is good for, and offers that step."""

from magicgui import widgets as mg
from napari.viewer import ViewerModel
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ...pipeline.steps import DEFAULT_STEP, STEPS
from ..advice import advise
from ..links import origin_of
from .dense_views import DenseViewsWidget
from .depth import DepthWidget
from .page import Page
from .parts import Group, button, message
from .step import StepWidget
from .traces import TracesWidget

_WITH_EXTRAS = {"reconstruct": DenseViewsWidget, "depth": DepthWidget, "traces": TracesWidget}
"""The steps whose forms have more than their settings. No other step needs to be listed."""


class AnalyseWidget(Page):
    """A list of the steps, above the form of the chosen one. Each form is made when it is first chosen."""

    optics_wanted = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self._forms: dict[str, StepWidget] = {}
        self._advised: object = None
        self.advice = message()
        self.enter_optics = button("Enter the optics…", "Describe the microscope", self.optics_wanted.emit)
        self.choice = mg.ComboBox(
            label="Make",
            choices=[(step.title, name) for name, step in STEPS.items()],
            value=DEFAULT_STEP.name,
            tooltip="What to make of the light field",
        )
        self.choice.native.setStyleSheet("font-weight: bold")
        self._holder = QWidget()
        QVBoxLayout(self._holder).setContentsMargins(0, 0, 0, 0)
        self.choice.changed.connect(self.form_of)
        self.lay_out(self.advice, self.enter_optics, Group(self.choice), self._holder)
        self.status.visible = False

    def form_of(self, name: str) -> StepWidget:
        """Show a step's form, and return it."""
        if name not in self._forms:
            self._forms[name] = _WITH_EXTRAS.get(name, StepWidget)(self.viewer, STEPS[name])
            layout = self._holder.layout()
            assert layout is not None
            layout.addWidget(self._forms[name])
        self.choice.value = name
        for other, form in self._forms.items():
            form.setVisible(other == name)
        return self._forms[name]

    def refresh(self) -> None:
        if self.layer.value is None:
            self.advice.value = "Open a light field first, or try File > Open Sample."
            self.enter_optics.visible = False
            return
        advice = advise(self.field())
        self.advice.value = advice.text
        self.enter_optics.visible = advice.needs_optics
        specimen = origin_of(self.layer.value).specimen
        if specimen is not self._advised:  # after that, the choice is the user's
            self._advised = specimen
            self.form_of(advice.step if advice.step in STEPS else self.choice.value)

    def showEvent(self, event: object) -> None:
        self.guarded(self.refresh)  # the optics may have changed
        self.form_of(self.choice.value)
