"""Wave optics of a lenslet microscope: diffraction, aliasing and the curved epipolar lines of a high NA.

Lengths are in lenslets, which are the pixels of a view. Pupil positions run from -1 to 1. The two axes are
treated apart, as if the pupil were square, which makes a view two small convolutions of the volume.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

VOXELS = 3
"""Voxels across one lenslet."""
_SAMPLES = 6 * VOXELS


@dataclass(frozen=True)
class Microscope:
    bandwidth: float = 4.0
    """Pupil radius in cycles a lenslet, pitch × NA / (magnification × wavelength). Diffraction shows below about 5."""
    sine: float = 0.6
    """Sine of the steepest ray: NA / immersion index."""
    view_width: float = 0.15
    """The part of the pupil that one camera pixel collects."""
    blur: float = 0.1
    """Further Gaussian blur, for aberrations and for instruments that oversample."""

    def render(self, volume: Tensor, depths: Tensor, vs: Tensor, us: Tensor, margin: int) -> Tensor:
        """Image a (Z, Y, X) volume of emitters, to (V, U, Y / VOXELS - 2 margin, X / VOXELS - 2 margin) views.

        A plane's depth is its shift in a view at the pupil's rim, by the small-angle rule.
        """
        planes = len(depths)
        across = self._spread(depths, us, margin)[:, :, None]
        rows = []
        for down in self._spread(depths, vs, margin):
            slab = F.conv2d(volume[None], down[:, None, :, None], stride=(VOXELS, 1), groups=planes)
            rows.append(F.conv2d(slab, across, stride=(1, VOXELS))[0])
        return torch.stack(rows)

    def render_at(
        self, volume: Tensor, depths: Tensor, pupil: Tensor, margin: int, shifts: Tensor, gains: Tensor
    ) -> Tensor:
        """Like `render`, for views at any (K, 2) places in the pupil, to (K, Y, X).

        Each view is moved by its (K, 2) `shifts`, in lenslets, and sees the planes with its (K, Z) `gains`.
        """
        down = self._spread(depths, pupil[:, 0], margin, shifts[:, 0]) * gains[..., None]
        across = self._spread(depths, pupil[:, 1], margin, shifts[:, 1])
        views = torch.zeros(())
        for plane, rows, columns in zip(volume, down.unbind(1), across.unbind(1), strict=True):
            views = views + _banded(rows, plane.shape[0]) @ plane @ _banded(columns, plane.shape[1]).mT
        return views

    def _spread(self, depths: Tensor, positions: Tensor, margin: int, shifts: Tensor | None = None) -> Tensor:
        """(position, Z, voxel): how much of a point, at each distance from a lenslet, reaches that view's pixel."""
        length = 2 * margin + 1
        frequency = torch.fft.fftfreq(length * _SAMPLES, 1 / _SAMPLES)
        pupil = frequency / self.bandwidth
        cosine = (1 - (self.sine * pupil.clamp(-1, 1)) ** 2).sqrt()
        phase = depths[:, None] * self.bandwidth * cosine / self.sine**2 - frequency * (length - 1 / _SAMPLES) / 2
        wave = torch.polar((pupil.abs() <= 1).float(), 2 * torch.pi * phase)
        # A lenslet is a square window, so each of its pixels accepts a sinc of directions.
        rays = positions[:, None] + torch.tensor([-1 / 3, 0, 1 / 3]) * self.view_width
        accepted = torch.sinc(frequency - rays[..., None] * self.bandwidth)
        intensity = torch.view_as_real(torch.fft.ifft(wave[:, None] * accepted[:, None])).square().sum((2, 4))
        softening = torch.exp(-2 * (torch.pi * self.blur * frequency) ** 2)
        if shifts is not None:
            softening = softening * torch.exp(2j * torch.pi * shifts[:, None, None] * frequency)
        intensity = torch.fft.ifft(torch.fft.fft(intensity) * softening).real.clamp(min=0)
        spread = intensity.unflatten(-1, (length * VOXELS, -1)).sum(-1)
        return spread / spread.sum(-1, keepdim=True)


def _banded(taps: Tensor, voxels: int) -> Tensor:
    """The (K, lenslet, voxel) matrices that apply (K, tap) filters at every lenslet where they fit."""
    room = voxels - taps.shape[1]
    return F.pad(taps, (room, room)).unfold(1, voxels, VOXELS).flip(1)
