"""Where in the volume a further cell would explain most of what is left in some pictures."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage

from ..compute.devices import computing
from ..compute.memory import shrinking
from .footprints import Imaging

ORDINARY = 2.0
"""Standard deviations up to which a rise adds nothing to the evidence, so that rare transients stand out."""

MEDIAN_SIZE = 0.6745
"""Of Gaussian noise, in standard deviations."""
_DEPTH_STEP = 1.4
"""Widths of a footprint that it moves in the outermost view, from one plane to the next. Most views move less."""
_LEAST_NOISE = 0.5
"""The measured noise counts as at least this share of what the weights say."""
_PICTURES = 64
"""Are correlated at a time."""
_LEAST_SEEN = 0.1
"""Places are passed over where the pixels in use see less than this share of what they see elsewhere."""


def evidence_in(rises: NDArray) -> NDArray:
    """For (..., n) rises in standard deviations: the height of one rise that would say as much as all of them."""
    return ORDINARY + np.linalg.norm(np.maximum(rises - ORDINARY, 0), axis=-1)


class Search:
    """Correlates pictures with the footprint of a cell at every place on a grid."""

    def __init__(self, imaging: Imaging, weights: NDArray, size: float, device: torch.device) -> None:
        """For cells of a size in µm, and the (K, Y, X) inverse of the noise."""
        self.weights = weights
        self.device = device
        self.size = size
        width = imaging.width(size)  # the grid's steps are about as wide
        self.places = math.ceil(imaging.pixel / width)
        """Across a pixel."""
        self.step = imaging.pixel / self.places
        planes = min(math.ceil(np.ptp(imaging.depths) * imaging.slope / (_DEPTH_STEP * width)) + 1, len(imaging.depths))
        self.depths = np.linspace(imaging.depths[0], imaging.depths[-1], planes)

        within = list(np.ndindex(self.places, self.places))
        self._templates = []  # for each plane: (place within a pixel, K, n, n)
        for z in self.depths:
            balls = np.array([(z, y * self.step, x * self.step, size) for y, x in within])
            reach = math.ceil(imaging.reach(balls[0]) / imaging.pixel)
            around = slice(-reach, reach + 1)
            self._templates.append(imaging.light(balls, (slice(None), around, around)))
        widest = max(template.shape[-1] for template in self._templates)
        self._padded = [fft.next_fast_len(max(n + widest // 2, widest), real=True) for n in weights.shape[1:]]

    def candidates(self, pictures: NDArray, noise: NDArray, threshold: float) -> NDArray[np.float64]:
        """(n, 4) balls at the peaks of the evidence in some pictures, best first. `noise` has pictures of noise."""
        with computing():
            volume = shrinking(lambda count: self._evidence(pictures, noise, count), _PICTURES, self.device)
        peaks = (volume == ndimage.maximum_filter(volume, 3)) & (volume > threshold)
        z, y, x = np.argwhere(peaks)[np.argsort(-volume[peaks])].T
        return np.column_stack([self.depths[z], y * self.step, x * self.step, np.full(len(z), self.size)])

    def _evidence(self, pictures: NDArray, noise: NDArray, count: int) -> NDArray[np.float32]:
        """(Z, Y, X) on the grid, from `count` pictures at a time."""
        squared = [np.square(template) for template in self._templates]
        energies = torch.stack(list(self._correlations(self.weights.reshape(-1, 1), squared)))[:, :, 0]
        seen = energies > _LEAST_SEEN * energies.mean((1, 2, 3), keepdim=True)
        gains = torch.where(seen, energies.rsqrt(), 0)[:, :, None]  # (Z, place, 1, Y, X)
        # Neighbouring pixels share their noise once views are resampled, so its size is measured.
        for plane, products in enumerate(self._correlations(noise, self._templates)):
            sizes = (products * gains[plane]).abs().masked_select(seen[plane, :, None])
            gains[plane] /= torch.fmax(sizes.median() / MEDIAN_SIZE, sizes.new_tensor(_LEAST_NOISE))

        squares = torch.zeros_like(energies)
        for start in range(0, pictures.shape[1], count):
            for plane, products in enumerate(self._correlations(pictures[:, start : start + count], self._templates)):
                squares[plane] += (products * gains[plane]).sub_(ORDINARY).relu_().square_().sum(1)
        return ORDINARY + torch.pixel_shuffle(squares, self.places)[:, 0].sqrt().cpu().numpy()

    def _correlations(self, pictures: NDArray, templates: list[NDArray]) -> Iterator[torch.Tensor]:
        """For each plane, (place, n, Y, X): the products of (pixels, n) pictures with the weighted templates."""
        views, height, width = self.weights.shape
        weighted = torch.from_numpy(pictures * self.weights.reshape(-1, 1)).to(self.device)
        spectra = torch.fft.rfft2(weighted.reshape(views, height, width, -1), self._padded, dim=(1, 2))
        spectra = spectra.permute(1, 2, 0, 3).contiguous()  # (y, x, K, n)
        for template in templates:
            reach = template.shape[-1] // 2
            flipped = torch.from_numpy(template).to(self.device).flip(2, 3)
            filters = torch.fft.rfft2(flipped, self._padded).permute(2, 3, 0, 1).contiguous()  # (y, x, place, K)
            products = torch.fft.irfft2((filters @ spectra).permute(2, 3, 0, 1), self._padded)
            yield products[..., reach : reach + height, reach : reach + width]
