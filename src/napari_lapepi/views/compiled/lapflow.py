"""`LapFlow`, put together from compiled parts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..lapflow import CONDITIONS, LapFlow
from . import resampling
from .alignment import CompiledAligner
from .blending import CompiledBlender
from .kernels import array_of
from .refiner import CompiledRefiner
from .triage import CompiledForecaster


class CompiledLapFlow(LapFlow):
    """It keeps the weights that the plain network has when it is made."""

    def __init__(self, plain: LapFlow) -> None:
        super().__init__(**plain.config)
        aligner, blender, refiner = (plain.config[f"{part}_width"] for part in ("aligner", "blender", "refiner"))
        self.aligner: CompiledAligner = CompiledAligner(aligner, CONDITIONS)
        self.blender: CompiledBlender = CompiledBlender(blender, aligner, CONDITIONS)
        self.refiner: CompiledRefiner | None = CompiledRefiner(refiner) if refiner else None
        self.forecaster: CompiledForecaster | None = CompiledForecaster(blender) if refiner else None
        self.load_state_dict(plain.state_dict())
        self.requires_grad_(False)
        for part in (self.aligner, self.blender, self.refiner, self.forecaster):
            if part:
                part.pack()

    @staticmethod
    def shrink(images: Tensor, rows: bool = True, columns: bool = True) -> Tensor:
        return torch.from_numpy(resampling.shrink(array_of(images), rows, columns))

    @staticmethod
    def enlarge(images: Tensor, shape: Sequence[int]) -> Tensor:
        return torch.from_numpy(resampling.enlarge(array_of(images), shape))
