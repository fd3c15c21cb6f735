"""What every kind of training is told."""

from pathlib import Path

from pydantic import Field

from ..core.validation import Validated

STEPS = {"lapflow": 160_000, "lapepi": 24_000, "completion": 2_000, "adapt": 400}
"""The defaults. They show a network about as many examples as the shipped one saw: for LapFlow, in a GPU's batches."""


class TrainingOptions(Validated):
    data: Path | None = None
    """The folder of real training data."""
    steps: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)
    device: str = "auto"
