"""What exports of all formats share: how a result becomes pictures, and how those become the result again."""

from .restoring import restore

__all__ = ["restore"]
