"""Checking the reconstruction on the user's own views."""

from collections.abc import Callable
from typing import Any

import napari

from ...core.errors import LapepiError
from ...views import Settings
from ...views.evaluation import Evaluation, evaluate
from ..layers import heat_layers, is_source
from ..viewer import look_at
from .parts import ask_where_to_save, group, message
from .step import Step


class CheckWidget(Step):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer)
        self.settings: Callable[[], Settings] = Settings
        """The panel points this at the Reconstruct step, so that its model is the one that is checked."""
        self._result: Evaluation | None = None
        self.start = self.action("Check my data", "Hide some measured views, rebuild them, and compare", self._check)
        self.save = self.action("Save report…", "The scores as CSV or JSON, or a picture of the errors", self._save)
        intro = message(
            "Can synthesized views be believed on this specimen? This hides some measured views and rebuilds them."
        )
        self.lay_out(intro, group(self.layer), group(self.start, self.save, row=True))

    def accepts(self, layer: Any) -> bool:
        return is_source(layer)

    def _check(self) -> None:
        field, chosen = self.field(), self.settings()
        options = chosen.model_dump(exclude={"scale", "central", "every"})
        options["uncertainty"] = chosen.model == "lapflow"

        def done(result: Evaluation) -> None:
            self._result, errors = result, result.errors(chosen.model)
            doubts = result.results[chosen.model].uncertainty
            self.add(
                [*(heat_layers(doubts, False, errors) if doubts else ()), *heat_layers(errors)],
                result.verdict(chosen.model),
            )
            look_at(self._viewer, self._viewer.layers[-1], *result.hardest_view)

        self.run(lambda progress: evaluate(field, models=[chosen.model], progress=progress, **options), done)

    def _save(self) -> None:
        if self._result is None:
            raise LapepiError("There is no result yet: press Check my data first.")
        if path := ask_where_to_save(self, self._result.truth.name, (".csv", ".json", ".png")):
            self._result.save(path)
            self.say(f"Wrote {path}.")
