"""Bringing the descriptions that earlier releases stored up to today's format."""

from collections.abc import Mapping
from typing import Any

from ...core.files import check_version
from ...core.result import FORMAT_VERSION


def upgraded(description: Mapping[str, Any]) -> dict[str, Any]:
    """A description of any format version, in today's terms."""
    check_version(description["format_version"], FORMAT_VERSION)
    if description["format_version"] == 1:
        return _from_version_1(description)
    return dict(description)


def _from_version_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 knew three kinds of result and no crops, and left a depth map's last axis without a name."""
    new = {**old, "format_version": 2, "corner": [0, 0], "first_frame": 0}
    if old["kind"] == "LightField":
        return new | {"page_shape": old["grid"], "black_level": None}
    if old["kind"] == "FocalStack":
        return new | {"page_shape": [len(old["depths"])]}
    return new | {"page_shape": [], "axes": old["axes"] + "Q"}
