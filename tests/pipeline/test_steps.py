import inspect

import pytest

import napari_lapepi as lapepi
from napari_lapepi.pipeline.steps import STEPS


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_steps_function_and_its_settings_agree(step):
    parameters = inspect.signature(step.function).parameters
    for name, default in step.settings():
        assert parameters[name].default in (default, None), name
        assert step.settings.model_fields[name].description, name
    assert {"lazy", "progress"} <= set(parameters)
    assert getattr(lapepi, step.function.__name__) is step.function


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_no_option_of_a_step_clashes_with_one_for_reading_or_cropping(step):
    assert not set(step.settings.model_fields) & {*lapepi.Hints.model_fields, *lapepi.Crop.model_fields}
