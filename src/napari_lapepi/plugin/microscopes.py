"""The optics of the user's microscopes, remembered by name."""

import json
from pathlib import Path

from platformdirs import user_config_path

from ..core.files import check_version, replacing, writing
from ..core.optics import AnyOptics, optics_from
from ..io.problems import reading

FORMAT_VERSION = 1


def store() -> Path:
    """The file in the user's configuration folder that holds the microscopes."""
    return user_config_path("napari-lapepi", appauthor=False) / "microscopes.json"


def remembered() -> dict[str, AnyOptics]:
    """Each microscope's optics by its name. The one that was used last comes last."""
    path = store()
    if not path.exists():
        return {}
    with reading(path):
        stored = json.loads(path.read_bytes())
        check_version(stored["format_version"], FORMAT_VERSION)
        return {name: optics_from(values) for name, values in stored["microscopes"].items()}


def remember(name: str, optics: AnyOptics | None) -> None:
    """Keep a microscope's optics for later sessions or, with None, forget it."""
    microscopes = remembered()
    microscopes.pop(name, None)
    if optics:
        microscopes[name] = optics
    values = {name: optics.model_dump(mode="json") for name, optics in microscopes.items()}
    path = store()
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, "microscopes": values}, indent=2) + "\n")
