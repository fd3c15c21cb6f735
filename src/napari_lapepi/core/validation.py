"""The base of all settings objects: immutable, strict about names, and failing with one plain sentence."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import LapepiError

_SEPARATORS = re.compile(r"[\s,;:x×()]+", re.IGNORECASE)


class Validated(BaseModel):
    """Settings that are checked when they are made. A field's docstring is its help in commands and forms."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise LapepiError(self._in_words(error)) from None

    @classmethod
    def _in_words(cls, error: ValidationError) -> str:
        problem = error.errors()[0]
        name = problem["loc"][0] if problem["loc"] else ""
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        if problem["type"] == "extra_forbidden":
            return f"There is no setting {name!r}: choose from {', '.join(cls.model_fields)}."
        if problem["type"] == "missing" and len(problem["loc"]) == 1:
            missing = [str(other["loc"][0]) for other in error.errors() if other["type"] == "missing"]
            if len(missing) > 1:
                return f"{', '.join(missing[:-1])} and {missing[-1]} are missing: give a value for each."
            return f"{name} is missing: give a value for it."
        rule = "it has too few values" if problem["type"] == "missing" else problem["msg"]
        return f"{name}={problem['input']!r} is not valid: {rule[0].lower()}{rule[1:]}."

    def updated(self, **changes: Any) -> Self:
        """A validated copy with some values changed."""
        return type(self)(**(dict(self) | changes))

    def chosen(self) -> dict[str, Any]:
        """The values that differ from the defaults, as plain JSON types."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @classmethod
    def flag(cls, name: str) -> str:
        """A field's name on the command line, without the dashes in front."""
        extra = cls.model_fields[name].json_schema_extra
        if isinstance(extra, dict) and "flag" in extra:
            return str(extra["flag"])
        return name.replace("_", "-")

    @classmethod
    def types_of(cls, name: str) -> list[Any]:
        """The types that a field may have, but for None."""
        return list(_alternatives(cls.model_fields[name].annotation))

    @classmethod
    def takes_a_file(cls, name: str) -> bool:
        """Whether there is such a field, and it may name a file."""
        return name in cls.model_fields and Path in cls.types_of(name)

    @classmethod
    def parsed(cls, name: str, text: Any) -> Any:
        """A field's value from what a user typed, such as 3x3, 10:50 or JSON. The model converts and checks it."""
        if not isinstance(text, str):
            return text
        kinds = cls.types_of(name)
        if text.startswith(("{", "[")) and not (Path in kinds and os.path.exists(text)):  # noqa: PTH110 (it may be long)
            try:
                return json.loads(text)
            except json.JSONDecodeError as error:
                raise LapepiError(f"{name}={text} is neither a file nor valid JSON ({error}): mend it.") from error
        members = next((get_args(kind) for kind in kinds if get_origin(kind) is tuple), ())
        if Path in kinds or not members or get_origin(members[0]) is tuple:
            return text
        try:
            numbers = [int(part) if part.isdecimal() else float(part) for part in _SEPARATORS.split(text) if part]
        except ValueError:
            raise LapepiError(f"{name}={text} is not valid: write it as numbers, as in 3x3 or 5,13.") from None
        always_a_list = ... in members and len(kinds) == 1
        return numbers[0] if len(numbers) == 1 and not always_a_list else numbers


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The members of a union, without their constraints."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif origin not in (None, tuple, list, dict, Literal):
        for member in get_args(annotation):
            yield from _alternatives(member)
    elif annotation is not type(None):
        yield annotation
