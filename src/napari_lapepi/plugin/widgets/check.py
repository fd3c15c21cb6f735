"""Checking dense views on the user's own specimen."""

from napari.layers import Layer

from ...core.errors import LapepiError
from ...io.targets import check_not_source
from ...views.evaluation import Evaluation, evaluate
from ..layers import layers_for
from ..links import Origin, origin_of
from ..placing import displaced, displacement
from ..viewer import created, look_at, place_in
from .parts import Group, ask_where_to_save, fold, message
from .step import StepWidget
from .worker import Task

_INTRODUCTION = "Can synthesized views be believed on this specimen? This hides some measured views and rebuilds them."
_CHOSEN_BY_THE_TEST = ("scale", "central", "every")


class CheckFold:
    """The buttons that test the settings of a page's form."""

    def __init__(self, page: StepWidget) -> None:
        self._page = page
        self._evaluation: Evaluation | None = None
        self.start = page.action("Check my data", "Hide some measured views, rebuild them, and compare", self._check)
        self.save = page.action("Save report…", "The scores as CSV or JSON, or a picture of the errors", self._save)
        self._contents = (message(_INTRODUCTION), Group(self.start, self.save, row=True))
        self.native = fold("Check on my data", "Test these settings on your own views", *self._contents)

    def _check(self) -> None:
        page = self._page
        field = page.field()
        source = page.layer.value
        field = field.at(T=place_in(page.viewer, source).t)
        options = {name: value for name, value in page.settings() if name not in _CHOSEN_BY_THE_TEST}
        model = options.pop("model")
        options["uncertainty"] = model == "lapflow"
        origin = Origin(specimen=origin_of(source).specimen)
        moved = displacement(source)

        def work(task: Task) -> tuple[Evaluation, list[Layer], tuple[int, int]]:
            evaluation = evaluate(field, models=[model], progress=task.progress, **options)
            errors = layers_for(evaluation.errors(model), origin)
            doubts = evaluation.results[model].uncertainty
            # Hidden, and on the errors' colour scale, so that switching it on compares the two.
            alike = {"visible": False, "contrast_limits": errors[-1][1]["contrast_limits"]}
            expected = (
                [(data, looks | alike, kind) for data, looks, kind in layers_for(doubts, origin)] if doubts else []
            )
            return evaluation, created(displaced([*expected, *errors], moved)), evaluation.hardest_view

        def done(made: tuple[Evaluation, list[Layer], tuple[int, int]]) -> None:
            self._evaluation, layers, hardest_view = made
            page.add(layers, self._evaluation.verdict(model))
            look_at(page.viewer, layers[-1], *hardest_view)

        page.run(work, done)

    def _save(self) -> None:
        evaluation = self._evaluation
        if evaluation is None:
            raise LapepiError("There is no result yet: press Check my data first.")
        path = ask_where_to_save(self._page, evaluation.truth.name, (".csv", ".json", ".png"))
        if path is None:
            return
        check_not_source(path, self._page.sources())

        def work(task: Task) -> str:
            evaluation.save(path)
            return f"Wrote {path}."

        self._page.run(work, self._page.say, needs_layer=False)
