"""The controls of `Settings`. They offer only what the chosen model and weights can do."""

from collections.abc import Callable
from typing import Any

from magicgui import widgets as mg

from ...core.errors import LapepiError
from ...views import Settings
from ...views.settings import MAX_LEVELS, MAX_SCALE, pyramid_of
from ...weights import read_header
from .parts import file_field, group, optional, path_in
from .step import device_box

_HELP = {name: field.description for name, field in Settings.model_fields.items()}
_MODELS = [("LapFlow (best)", "lapflow"), ("LapEPI-net (the paper's)", "lapepi"), ("Linear blend", "linear")]


class SettingsForm:
    def __init__(self, layer: mg.ComboBox, changed: Callable[[], None]) -> None:
        self._offers: dict[str, list[tuple[str, int]]] = {}
        self.central = optional("all", label="Central views", max=10_000, tooltip=_HELP["central"])
        self.every = mg.SpinBox(label="Use every", min=1, value=1, tooltip=_HELP["every"])
        self.scale = mg.SpinBox(
            label="Angular scale", min=1, max=MAX_SCALE, value=3, tooltip="N views become (N - 1) × scale + 1."
        )
        self.model = mg.ComboBox(label="Model", choices=_MODELS, tooltip=_HELP["model"])
        self.scale_v = optional(
            "the same", label="Scale along V", max=MAX_SCALE, tooltip="Another angular scale for the rows of views."
        )
        self.levels = mg.ComboBox(label="Pyramid levels", choices=self._choices("levels"), tooltip=_HELP["levels"])
        self.refine = mg.ComboBox(label="Refine", choices=["auto", "never", "always"], tooltip=_HELP["refine"])
        self.gap = mg.ComboBox(label="Gap", choices=self._choices("gap"), tooltip=f"{_HELP['gap']} The weights fix it.")
        self.prefilters = mg.ComboBox(
            label="Pre-filters (px)",
            choices=self._choices("prefilters"),
            tooltip=f"{_HELP['prefilters']} The weights fix them.",
        )
        self.weights = file_field("Weights", _HELP["weights"], "*.safetensors")
        self.dead_views = mg.LineEdit(label="Dead views", tooltip=f"{_HELP['dead_views']} For example: 1,2 3,0")
        self.device = device_box()
        self.uncertainty = mg.CheckBox(text="Uncertainty map", tooltip=_HELP["uncertainty"])
        self.basic = group(layer, self.central, self.every, self.scale, self.model)
        self.expert = group(
            self.scale_v,
            self.levels,
            self.gap,
            self.prefilters,
            self.refine,
            self.weights,
            self.dead_views,
            self.device,
            self.uncertainty,
        )
        self.model.changed.connect(self._offer)
        self.weights.changed.connect(self._offer)
        self._offer()
        self.basic.changed.connect(lambda: changed())
        self.expert.changed.connect(lambda: changed())

    def settings(self) -> Settings:
        model = self.model.value
        return Settings(
            scale=(self.scale_v.value or self.scale.value, self.scale.value),
            central=self.central.value or None,
            every=self.every.value,
            model=model,
            levels=self.levels.value or None,
            refine=self.refine.value if model == "lapflow" else None,
            weights=None if model == "linear" else path_in(self.weights),
            dead_views=self.dead_views.value,
            device=self.device.value,
            uncertainty=self.uncertainty.value and model == "lapflow",
        )

    def _choices(self, name: str) -> Callable[[Any], list[tuple[str, int]]]:
        """napari resets every box's choices whenever the layers change, so they have to come from a function."""
        return lambda box: self._offers.get(name, [("", 0)])

    def _offer(self) -> None:
        model = self.model.value
        texts = {"levels": "none", "gap": "none", "prefilters": "none"}
        if model == "lapepi":
            try:
                served = pyramid_of(read_header(model, path_in(self.weights)))
                texts = {
                    "levels": str(served["levels"]),
                    "gap": str(served["gap"]),
                    "prefilters": ", ".join(map(str, served["prefilters"])) or "none",
                }
            except LapepiError:  # shown by the widget, when it next asks for the settings
                texts = dict.fromkeys(texts, "unknown")
        elif model == "lapflow":
            texts = {"levels": "automatic", "gap": "2", "prefilters": "learned"}
        for name, text in texts.items():
            free = [(str(n), n) for n in range(1, MAX_LEVELS + 1)] if (model, name) == ("lapflow", "levels") else []
            self._offers[name] = [(text, 0), *free]
            getattr(self, name).reset_choices()
            getattr(self, name).enabled = bool(free)
        self.uncertainty.enabled = self.refine.enabled = model == "lapflow"
        self.weights.enabled = model != "linear"
