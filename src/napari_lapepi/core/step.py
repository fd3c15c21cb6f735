"""The declaration of a step, from which its command, its form, its script and its place in a batch follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from .result import Result
from .validation import Validated


@dataclass(frozen=True)
class Step:
    """One thing that can be made of a light field. `pipeline.steps.STEPS` lists them all."""

    name: str
    """Its command, and its keyword in a `Job`."""
    function: Callable[..., Result]
    """Takes a light field, each of the settings as a keyword, `lazy` and `progress`.

    With `lazy`, it settles whatever holds for the whole recording, and leaves each time point to be computed when it
    is asked for. It must settle that in the same way each time, since a resumed run and each worker call it anew.
    The first line of its docstring is the command's help.
    """
    settings: type[Validated]
    """Each field is an option of the command and a control of the form, and its docstring is their help."""
    title: str
    """What the window calls it."""
    label: str
    """What a batch calls its result, as in NAME-label.lf.tif."""
    takes: Literal["any views", "measured views"] = "any views"
    """In a job, a step that takes measured views is given the light field from before any were synthesized."""
    gives: Literal["measured views", "dense views", "pictures", "a table"] = "pictures"
    """In a job, later steps work on the views that this one gives."""
    companions: tuple[str, ...] = ()
    """The yes-or-no settings that each ask for a further result, which is the attribute of the same name."""
    streaming: Any = True
    """The value of `lazy` that is fastest when all of the result is to be written."""
