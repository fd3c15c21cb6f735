"""How a batch reports on each of its inputs."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Outcome:
    """How one input of a batch ended."""

    source: Path
    outputs: dict[str, Path]
    """The files of its results, by the names of their steps."""
    error: str | None = None
    """Why it failed, in words for a user."""
    skipped: bool = False
    """Whether an earlier run of the same job had finished it."""
    notes: tuple[str, ...] = ()
    """How the input was read, and what it became."""

    @property
    def output(self) -> Path:
        """The first of the outputs."""
        return next(iter(self.outputs.values()))
