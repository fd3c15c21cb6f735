"""`Blender`, compiled."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..blending import Blender, channels_of
from ..filters import TINY
from ..neighbours import SPANS, Neighbours
from .convolution import Convolution
from .filter_banks import FilterBank
from .functions import cos_of_turns, grey, inside, lerp, log, sample_finely, softsign
from .kernels import (
    Floats,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Floats5,
    array_of,
    empty,
    helper,
    kernel,
    planes_of,
    state_of,
)
from .lanes import LANES, Lanes, ramp, registers
from .memory import load, store
from .resampling import enlarge, enlarge_state, halve, halve_state, oversample, smooth, surround
from .winograd import Winograd


class CompiledBlender(Blender):
    def pack(self) -> None:
        self._embed, self._filters = {}, {}
        for span in SPANS:
            of_differences, of_geometry = channels_of(slice(*span))
            self._embed[span] = Convolution(self.embed.weight[:, of_differences + of_geometry], self.embed.bias, 2)
            fine, middle, coarse = (layer.get_parameter("weight")[:, of_differences] for layer in self.filters)
            # Each filter lies in the lane of its gain.
            banks = fine, torch.cat([middle, 0 * coarse]), torch.cat([0 * middle, coarse])
            self._filters[span] = [FilterBank(bank) for bank in banks]
        self._body = [Winograd(layer) for layer in self.body]
        fine_gains = self.fine_gains.weight.permute(2, 3, 1, 0).flatten(0, 2)
        self._fine_gains = Convolution(fine_gains, self.fine_gains.get_parameter("bias").repeat(4))
        self._recall, self._coarse_gains = Convolution.of(self.recall), Convolution.of(self.coarse_gains)

    def remember(self, state: Tensor, condition: Tensor, shape: Sequence[int]) -> Tensor:
        shift, _ = self.condition(condition).chunk(2, 1)
        return planes_of(enlarge_state(self._recall(state_of(state), shift=shift.numpy()), shape))

    def forward(
        self,
        views: Tensor,
        disparity: Tensor,
        drift: Tensor,
        memory: Tensor,
        *,
        around: Neighbours,
        condition: Tensor,
        guide: Tensor | None,
        uncertainty: bool,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        count, length, colours, *shape = views.shape
        span, pixels, kinds = (around.span.start, around.span.stop), array_of(views), 2 * length + 2
        blend, contrast, weights = empty(count, colours, *shape), empty(count, *shape), guide_of(guide, colours)
        band, (padded, evidence) = empty(count, colours, kinds, *shape), _bordered(count, kinds + length + 4, *shape)

        place = array_of(around.offsets), array_of(around.present), around.near, array_of(disparity), array_of(drift)
        _differences(pixels, oversample(pixels), *place, blend, band, evidence[:, kinds:])
        _contrast(blend, smooth(blend), weights, around.near, band, contrast)
        contrast = smooth(contrast)
        _normalize(band, weights, contrast, surround(contrast), evidence)

        state = self._embed[span](padded, planar=True, add=state_of(memory), relu=True)
        del padded, evidence
        for layer in self._body[:-1]:
            state = layer(state, residual=True)
        state = self._body[-1](state, residual=True, gain=self.condition(condition).chunk(2, 1)[1].numpy())

        coarse_gains, bands = self._coarse_gains(state), (band, middle := halve(band), halve(middle))
        gains = self._fine_gains(state), coarse_gains, halve_state(coarse_gains)
        view = np.zeros_like(bands[-1][:, :, 0])
        for band, filters, band_gains in reversed(list(zip(bands, self._filters[span], gains, strict=True))):
            view = enlarge(view, band.shape[3:])
            filters.add(band, band_gains, view)
        view += blend

        scale = torch.from_numpy(contrast[:, None])
        state = state[..., : self.embed.out_channels]
        doubt = self.expected_error(planes_of(state), scale) if uncertainty else scale
        return torch.from_numpy(view), doubt, planes_of(halve_state(state)), scale


def guide_of(guide: Tensor | None, colours: int) -> Floats:
    return np.full(colours, 1 / colours, np.float32) if guide is None or colours == 1 else guide.numpy()


def _bordered(count: int, channels: int, height: int, width: int) -> tuple[Floats, Floats]:
    """Planes in zeros that make their size even and add a pixel on every side; then the planes alone."""
    whole = empty(count, channels, height + height % 2 + 2, width + width % 2 + 2)
    whole[:, :, 0] = whole[:, :, height + 1 :] = whole[..., 0] = whole[..., width + 1 :] = 0
    return whole, whole[:, :, 1 : height + 1, 1 : width + 1]


@helper
def _outwards(row: Lanes, step: int, near: int) -> Lanes:
    """The step-th difference between neighbours in a row, taken from the near view outwards."""
    return row[step] - row[step + 1] if step < near else row[step + 1] - row[step]


@kernel
def _differences(
    views: Floats5,
    fine: Floats5,
    offsets: Floats2,
    present: Floats2,
    near: int,
    disparity: Floats4,
    drift: Floats4,
    blend: Floats4,
    differences: Floats5,
    geometry: Floats4,
) -> None:
    """All differences and geometric features but the last of each."""
    count, length, colours, height, width = views.shape
    given, first, second, seen = registers(4), registers(4), registers(4), registers(4)
    far = near + 1
    for n, y, colour in np.ndindex(count, height, colours):
        share = -offsets[n, near]
        for x in range(0, width, LANES):
            best, other = load(disparity, (n, 0, y, x)), load(disparity, (n, 1, y, x))
            for view in range(length):
                row, column = y - offsets[n, view] * load(drift, (n, 0, y, x)), ramp(x) - offsets[n, view] * best
                given[view], seen[view] = load(views, (n, view, colour, y, x)), inside(column, width) * present[n, view]
                first[view] = sample_finely(fine, n, view, colour, row, column)
                if near <= view <= far:
                    second[view] = sample_finely(fine, n, view, colour, row, ramp(x) - offsets[n, view] * other)
                if colour == 0:
                    store(geometry, (n, 1 + view, y, x), cos_of_turns(column) * seen[view])
            if colour == 0:
                store(geometry, (n, 0, y, x), seen[near] - seen[far])
                store(geometry, (n, length + 1, y, x), softsign(0.5 * best))
                store(geometry, (n, length + 2, y, x), softsign(0.5 * (other - best)))

            of_near, of_far = (seen[near] + 1e-3) * (1 - share), (seen[far] + 1e-3) * share
            faded = lerp(first[near], first[far], of_far / (of_near + of_far))
            store(blend, (n, colour, y, x), faded)
            for step in range(length - 1):
                counted = 1.0 if step == near else seen[step + (step > near)]
                store(differences, (n, colour, step, y, x), _outwards(first, step, near) * counted)
                store(differences, (n, colour, length + 2 + step, y, x), _outwards(given, step, near))
            store(differences, (n, colour, length - 1, y, x), lerp(second[near], second[far], share) - faded)
            store(differences, (n, colour, length, y, x), second[far] - second[near])
            store(differences, (n, colour, length + 1, y, x), lerp(given[near], given[far], share) - faded)


@kernel
def _contrast(
    blend: Floats4, blurred: Floats4, guide: Floats1, near: int, differences: Floats5, result: Floats3
) -> None:
    """The last difference, and the size of all."""
    count, colours, kinds, height, width = differences.shape
    for n, y in np.ndindex(count, height):
        for x in range(0, width, LANES):
            contrast = TINY
            for colour in range(colours):
                faded = load(blend, (n, colour, y, x))
                store(differences, (n, colour, kinds - 1, y, x), faded - load(blurred, (n, colour, y, x)))
                contrast += abs(faded) * (1e-4 / colours)
            for kind in range(kinds):
                contrast += abs(grey(differences, guide, n, kind, y, x)) * (1.1 if kind in (near, kinds - 1) else 0.1)
            store(result, (n, y, x), contrast)


@kernel
def _normalize(differences: Floats5, guide: Floats1, contrast: Floats3, surround: Floats3, evidence: Floats4) -> None:
    for n, y in np.ndindex(contrast.shape[:2]):
        for x in range(0, contrast.shape[2], LANES):
            scale = load(contrast, (n, y, x))
            for kind in range(differences.shape[2]):
                value = grey(differences, guide, n, kind, y, x)
                store(evidence, (n, kind, y, x), 3 * value / (abs(value) + 0.5 * scale))
            store(evidence, (n, evidence.shape[1] - 1, y, x), log(scale / load(surround, (n, y, x))))
