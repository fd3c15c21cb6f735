"""The base of all settings objects: immutable, strict about names, and failing with one plain sentence."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import LapepiError


class Validated(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"][:1]))
            if problem["type"] == "value_error":
                message = str(problem["ctx"]["error"])
            elif problem["type"] == "extra_forbidden":
                message = f"There is no setting {name!r}: choose from {', '.join(type(self).model_fields)}."
            elif problem["type"] == "missing":
                message = f"{name} is missing: give a value for it."
            else:
                message = f"{name}={problem['input']!r} is not valid: {problem['msg'][0].lower()}{problem['msg'][1:]}."
            raise LapepiError(message) from None

    def updated(self, **changes: Any) -> Self:
        """A validated copy with some values changed."""
        return type(self)(**(dict(self) | changes))

    def chosen(self) -> dict[str, Any]:
        """The values that differ from the defaults, as plain JSON types."""
        return self.model_dump(mode="json", exclude_defaults=True)
