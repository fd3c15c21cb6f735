"""Write docs/reference.md from the docstrings of the public names: python docs/make_reference.py"""

import inspect
import re
import textwrap
from pathlib import Path

from pydantic import BaseModel

import napari_lapepi as lapepi

INTRODUCTION = """# Python reference

Every public name of `napari_lapepi`, from its docstring; `python docs/make_reference.py` writes this page.
[Python](python.md) shows how they fit together.
"""
SECTION = re.compile(r"^([A-Z]\w+)\n-+\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*)\n((?:    .*\n?|\n)+)", re.MULTILINE)


def one_line(text: str) -> str:
    return " ".join(text.split()).replace("``", "`").replace("|", "\\|")


def table(heading: str, rows: list[tuple[str, str]]) -> str:
    return "\n".join([f"| {heading} | |", "|---|---|", *(f"| `{name}` | {one_line(text)} |" for name, text in rows)])


def signature(name: str, function: object) -> str:
    """Without the types, which an editor shows."""
    whole = inspect.signature(function)
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in whole.parameters.values()]
    call = f"{name}{whole.replace(parameters=parameters, return_annotation=whole.empty)}"
    return "```text\n" + textwrap.fill(call, 110, subsequent_indent="    ") + "\n```"


def members(kind: type) -> list[tuple[str, str]]:
    """A class's own documented fields, properties and methods."""
    rows = []
    if issubclass(kind, BaseModel):
        rows += [(name, field.description) for name, field in kind.model_fields.items() if field.description]
    for name, member in vars(kind).items():
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        is_property = not is_method and hasattr(member, "__get__")
        if not name.startswith("_") and (is_method or is_property) and member.__doc__:
            rows.append((f"{name}()" if is_method else name, member.__doc__.strip().split("\n\n")[0]))
    return rows


def entry(name: str) -> str:
    item = getattr(lapepi, name)
    summary, *rest = SECTION.split(inspect.getdoc(item))
    parts = [f"## {name}"]
    if inspect.isfunction(item):
        parts.append(signature(name, item))
    parts.append(summary.strip().replace("``", "`"))
    for heading, text in zip(rest[::2], rest[1::2], strict=True):
        if heading == "Examples":
            parts.append(f"```pycon\n{text.strip()}\n```")
        else:
            parts.append(table(heading, ENTRY.findall(text)))
    if inspect.isclass(item) and members(item):
        parts.append(table("Has", members(item)))
    return "\n\n".join(parts) + "\n"


def reference() -> str:
    names = sorted(lapepi.__all__, key=lambda name: (name[0].isupper(), name))
    return "\n".join([INTRODUCTION, *map(entry, names)])


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), "utf-8")
