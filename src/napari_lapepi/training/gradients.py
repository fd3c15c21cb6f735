"""The gradients of a loss over batches of one shape, which a CUDA GPU replays as a recorded graph.

LapFlow's steps are thousands of small operations. Started one by one, they would leave a GPU idle most of the time.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

_LARGEST_NORM = 5.0
_REHEARSALS = 2
"""Runs before the recording, in which the libraries choose their routines and take their memory."""


class Gradients:
    """Sets the gradients of a network's parameters for ``loss(*batch)``: clipped, and None where it has no part."""

    def __init__(self, network: nn.Module, loss: Callable[..., Tensor]) -> None:
        self._parameters = list(network.parameters())
        self._loss = loss
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Sequence[Tensor]) -> Tensor:
        """Returns the loss."""
        loss, gradients = self._replay(batch) if batch[0].is_cuda else self._compute(batch)
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        return loss

    def _compute(self, batch: Sequence[Tensor]) -> tuple[Tensor, list[Tensor | None]]:
        loss = self._loss(*batch)
        gradients = torch.autograd.grad(loss, self._parameters, allow_unused=True)
        used = [gradient.flatten() for gradient in gradients if gradient is not None]
        joined = torch.cat(used).nan_to_num_(0, 0, 0)
        joined *= (_LARGEST_NORM / joined.norm()).clamp(max=1)
        clipped = iter(joined.split([len(gradient) for gradient in used]))
        return loss.detach(), [
            None if gradient is None else next(clipped).view(gradient.shape) for gradient in gradients
        ]

    def _replay(self, batch: Sequence[Tensor]) -> tuple[Tensor, list[Tensor | None]]:
        if self._graph is None:
            self._batch = [part.clone() for part in batch]
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(_REHEARSALS):
                    self._compute(self._batch)
            torch.cuda.current_stream().wait_stream(stream)
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=stream):
                self._result = self._compute(self._batch)
        for recorded, part in zip(self._batch, batch, strict=True):
            recorded.copy_(part)
        self._graph.replay()
        return self._result
