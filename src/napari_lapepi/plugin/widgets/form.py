"""A form for any settings model: a control for each field, with its title as the label and its docstring as help."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from magicgui import widgets as mg
from psygnal import Signal
from pydantic.fields import FieldInfo

from ...core.validation import Validated
from .parts import Group, file_field, path_in

_AUTOMATIC = "automatic"
_DEVICES = ["auto", "cpu", "cuda", "mps"]
"""Finding the real ones loads PyTorch, which takes seconds. So one that is absent is refused when the work starts."""
_LARGEST = 1_000_000
"""The limit of a box for a whole number whose field states none."""


class SettingsForm:
    """The controls of a settings model, in two groups: `basic` holds those that the model marks so."""

    changed = Signal()

    def __init__(self, model: type[Validated], without: Collection[str] = (), all_basic: bool = False) -> None:
        self.model = model
        self.controls: dict[str, Any] = {}
        self.basic = Group()
        self.expert = Group()
        for name, field in model.model_fields.items():
            if name in without:
                continue
            control = _control(model, name)
            control.changed.connect(lambda: self.changed.emit())
            self.controls[name] = control
            (self.basic if all_basic or _is_basic(field) else self.expert).add(control)
        self.show_values({})

    def __getitem__(self, name: str) -> Any:
        return self.controls[name]

    def settings(self, **others: Any) -> Any:
        """What the controls say, validated. Fields that were left alone are not passed, so the model chooses."""
        values = {}
        for name in self.controls:
            value = self._value(name)
            if value is not None and value != self.model.model_fields[name].default:
                values[name] = value
        return self.model(**(values | others))

    def _value(self, name: str) -> Any:
        control = self.controls[name]
        if isinstance(control, mg.FileEdit):
            path = path_in(control)
            return path and path.absolute()
        if isinstance(control, mg.LineEdit):
            text = control.value.strip()
            return self.model.parsed(name, text) if text else None
        return control.value

    def show_values(self, values: dict[str, Any]) -> None:
        """Put these values into their controls, and the defaults into all others."""
        with self.changed.blocked():
            for name, control in self.controls.items():
                field = self.model.model_fields[name]
                value = values.get(name, None if field.is_required() else field.get_default(call_default_factory=True))
                if isinstance(control, mg.FileEdit):
                    control.line_edit.value = str(value) if isinstance(value, str | Path) else ""
                elif isinstance(control, mg.LineEdit):
                    control.value = _typed(value)
                elif value is not None or isinstance(control, mg.ComboBox):
                    control.value = value
        self.changed.emit()


def _is_basic(field: FieldInfo) -> bool:
    extra = field.json_schema_extra
    return field.is_required() or (isinstance(extra, dict) and bool(extra.get("basic")))


def _control(model: type[Validated], name: str) -> Any:
    """The control that suits a field's type. What no box or list can hold is typed as text."""
    field = model.model_fields[name]
    label = field.title or name.replace("_", " ").capitalize()
    tooltip = " ".join((field.description or label).split())
    kinds = model.types_of(name)
    optional = field.default is None
    if Path in kinds:
        return file_field(label, tooltip)

    annotation: Any = str
    options: dict[str, Any] = {"tooltip": tooltip}
    if choices := _choices(name, kinds, optional):
        options["choices"] = choices
    elif kinds == [bool]:
        annotation = bool
    elif kinds == [int] and isinstance(field.default, int):
        annotation = int
        options |= _limits(field)
    control = mg.create_widget(annotation=annotation, name=name, label=label, options=options)
    if isinstance(control, mg.LineEdit) and optional:
        control.native.setPlaceholderText(_AUTOMATIC)
    return control


def _choices(name: str, kinds: list[Any], optional: bool) -> list[tuple[str, Any]]:
    """The entries of a drop-down list, for a field that has few values."""
    if name == "device":
        return [(device, device) for device in _DEVICES]
    if kinds == [bool] and optional:
        return [(_AUTOMATIC, None), ("yes", True), ("no", False)]
    if not all(get_origin(kind) is Literal for kind in kinds):
        return []
    choices = [(str(value), value) for kind in kinds for value in get_args(kind)]
    return [(_AUTOMATIC, None), *choices] if optional else choices


def _limits(field: FieldInfo) -> dict[str, int]:
    limits = {"min": -_LARGEST, "max": _LARGEST}
    for constraint in field.metadata:
        limits["min"] = getattr(constraint, "ge", limits["min"])
        limits["max"] = getattr(constraint, "le", limits["max"])
    return limits


def _typed(value: Any) -> str:
    """A value as a user would type it."""
    if value is None:
        return ""
    if isinstance(value, tuple | list):
        return ", ".join(map(_typed, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)
