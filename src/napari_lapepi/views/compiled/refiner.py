"""`Refiner`, compiled."""

import numpy as np
import torch
from torch import Tensor

from ..alignment import CANDIDATES
from ..filters import OVERSAMPLING, TINY, grey_of
from ..refiner import DIFFERENCES, NEIGHBOURS, Refiner, Tiles, candidates_of
from .alignment import choose
from .blending import guide_of
from .convolution import Convolution
from .functions import cos_of_turns, grey, inside, log, sample_finely, softsign
from .hourglass import CompiledHourglass
from .kernels import Floats1, Floats2, Floats3, Floats4, Floats5, array_of, empty, helper, kernel
from .lanes import LANES, Lanes, ramp, registers
from .memory import gather, load, store
from .resampling import oversample, smooth, surround

_SAMPLED = DIFFERENCES - NEIGHBOURS


class CompiledRefiner(Refiner):
    def pack(self) -> None:
        self._matches, self._choices = Convolution.of(self.matches), Convolution.of(self.choices)
        self._samples, self._gains = Convolution.of(self.samples), Convolution.of(self.gains)
        self._aligning, self._mixing = CompiledHourglass(self.aligning), CompiledHourglass(self.mixing)

    def change(self, tiles: Tiles, guide: Tensor | None = None, half: torch.dtype | None = None) -> Tensor:
        count, colours, *shape = tiles.draft.shape
        draft, motion = array_of(tiles.draft), array_of(tiles.motion)
        place = array_of(tiles.offsets), array_of(tiles.present), tiles.left.float().numpy()
        shift, gain, later_shift, later_gain = (part.numpy() for part in self.conditions(tiles))
        fine, candidates = oversample(array_of(tiles.views)), array_of(candidates_of(tiles.motion))
        fine_grey = fine if colours == 1 else oversample(array_of(grey_of(tiles.views, guide)))[:, :, None]

        evidence, contrast = empty(count, self.matches.in_features, *shape), empty(count, *shape)
        grey_draft = array_of(grey_of(tiles.draft[:, None], guide))
        _look(fine_grey, *place, grey_draft, candidates, motion, evidence, contrast)
        contrast = smooth(smooth(contrast))
        _match(tiles.views.shape[4], *place, candidates, contrast, evidence)
        state = self._aligning(self._matches(evidence, planar=True, shift=shift, relu=True, gain=gain))

        differences = empty(count, colours, DIFFERENCES, *shape)
        features = empty(count, self.samples.in_features, *shape)
        _realign(fine, *place, draft, self._choices(state), candidates, motion, differences, features)
        _normalize(differences, guide_of(guide, colours), contrast, surround(contrast), features)
        state = self._samples(features, planar=True, shift=later_shift, add=state, gain=later_gain)
        change = empty(*draft.shape)
        _mix(self._gains(self._mixing(state)), differences, change)
        return torch.from_numpy(change)


@helper
def _squash(value: Lanes) -> Lanes:
    return value / (1 + 0.25 * abs(value))


@helper
def _neighbour(draft: Floats4, n: int, colour: int, y: int, x: int, which: int) -> Lanes:
    """One of the eight pixels around, less the pixel itself."""
    down, right = divmod(which + (which >= 4), 3)
    row = min(max(y + down - 1, 0), draft.shape[2] - 1)
    return load(draft, (n, colour, row, x + right - 1)) - load(draft, (n, colour, y, x))


@kernel
def _look(
    fine: Floats5,
    offsets: Floats2,
    present: Floats2,
    left: Floats1,
    draft: Floats4,
    candidates: Floats4,
    motion: Floats4,
    evidence: Floats4,
    contrast: Floats3,
) -> None:
    """The grey differences that `_match` turns into evidence, each in its place there, and their size."""
    for n, y in np.ndindex(contrast.shape[:2]):
        for x in range(0, contrast.shape[2], LANES):
            drafted = load(draft, (n, 0, y, x))
            size = 1e-4 * abs(drafted) + TINY
            for view in range(4):
                row = y - offsets[n, view] * load(motion, (n, 2, y, x))
                for k in range(CANDIDATES):
                    column, difference = ramp(x + left[n]) - offsets[n, view] * load(candidates, (n, k, y, x)), 0.0
                    if present[n, view]:
                        seen = inside(column, fine.shape[4] // OVERSAMPLING)
                        difference = (sample_finely(fine, n, view, 0, row, column) - drafted) * seen
                    store(evidence, (n, view * CANDIDATES + k, y, x), difference)
                    if k == 0 and 1 <= view <= 2:
                        size += 0.5 * abs(difference)
            for which in range(NEIGHBOURS):
                difference = _neighbour(draft, n, 0, y, x, which)
                store(evidence, (n, 7 * CANDIDATES + which, y, x), difference)
                size += abs(difference) * (0.5 / NEIGHBOURS)
            store(contrast, (n, y, x), size)


@kernel
def _match(
    width: int,
    offsets: Floats2,
    present: Floats2,
    left: Floats1,
    candidates: Floats4,
    contrast: Floats3,
    evidence: Floats4,
) -> None:
    differences, seen = registers(4), registers(4)
    for n, y in np.ndindex(contrast.shape[:2]):
        for x in range(0, contrast.shape[2], LANES):
            scale, best = 1 / load(contrast, (n, y, x)), load(candidates, (n, 0, y, x))
            for k in range(CANDIDATES):
                for view in range(4):
                    column = ramp(x + left[n]) - offsets[n, view] * load(candidates, (n, k, y, x))
                    seen[view] = inside(column, width) * present[n, view]
                    differences[view] = scale * load(evidence, (n, view * CANDIDATES + k, y, x))
                    store(evidence, (n, view * CANDIDATES + k, y, x), _squash(differences[view]))
                for view in range(3):
                    size = abs(differences[view + 1] - differences[view])
                    mismatch = 3 * (size / (size + 0.7) - 0.4) * seen[view] * seen[view + 1]
                    store(evidence, (n, (4 + view) * CANDIDATES + k, y, x), mismatch)
            last = 7 * CANDIDATES + NEIGHBOURS
            for channel in range(7 * CANDIDATES, last):
                store(evidence, (n, channel, y, x), _squash(scale * load(evidence, (n, channel, y, x))))
            for index, k in enumerate((1, CANDIDATES - 2, CANDIDATES - 1)):
                store(evidence, (n, last + index, y, x), softsign(0.5 * (load(candidates, (n, k, y, x)) - best)))
            store(evidence, (n, last + 3, y, x), softsign(0.5 * best))


@kernel
def _realign(
    fine: Floats5,
    offsets: Floats2,
    present: Floats2,
    left: Floats1,
    draft: Floats4,
    choices: Floats4,
    candidates: Floats4,
    motion: Floats4,
    differences: Floats5,
    features: Floats4,
) -> None:
    """The differences at the two chosen disparities, and the features that tell of their geometry."""
    count, colours, height, width = draft.shape
    weights, disparities = registers(CANDIDATES), registers(2)
    for n, y in np.ndindex(count, height):
        for x in range(0, width, LANES):
            for which in range(2):
                nudge = gather(choices, (n, y, ramp(x), 2 * CANDIDATES + which))
                disparities[which] = choose(choices, which * CANDIDATES, candidates, n, y, x, weights) + nudge
            drift = load(motion, (n, 2, y, x)) + 0.25 * gather(choices, (n, y, ramp(x), 2 * CANDIDATES + 2))
            for kind in range(_SAMPLED):  # each view at both disparities, then the middle two to either side
                beside = kind >= 8
                view, which = (kind // 2 - 3, 0) if beside else (kind // 2, kind % 2)
                column = ramp(x + left[n]) - offsets[n, view] * disparities[which] + (kind % 2 - 0.5) * beside
                seen = inside(column, fine.shape[4] // OVERSAMPLING) * present[n, view]
                for colour in range(colours):
                    value = sample_finely(fine, n, view, colour, y - offsets[n, view] * drift, column)
                    difference = (value - load(draft, (n, colour, y, x))) * seen * (2 - beside)
                    store(differences, (n, colour, kind, y, x), difference)
                if not (beside or which):
                    store(features, (n, DIFFERENCES + view, y, x), cos_of_turns(column) * seen)
                    store(features, (n, DIFFERENCES + 4 + view, y, x), cos_of_turns(column - 0.25) * seen)
                    store(features, (n, DIFFERENCES + 8 + view, y, x), seen - 1)
            for colour, which in np.ndindex(colours, NEIGHBOURS):
                store(differences, (n, colour, _SAMPLED + which, y, x), _neighbour(draft, n, colour, y, x, which))
            store(features, (n, DIFFERENCES + 12, y, x), softsign(disparities[0] - disparities[1]))
            store(features, (n, DIFFERENCES + 13, y, x), softsign(2 * drift))


@kernel
def _normalize(differences: Floats5, guide: Floats1, contrast: Floats3, surround: Floats3, features: Floats4) -> None:
    for n, y in np.ndindex(contrast.shape[:2]):
        for x in range(0, contrast.shape[2], LANES):
            scale = 1 / load(contrast, (n, y, x))
            for kind in range(DIFFERENCES):
                store(features, (n, kind, y, x), _squash(scale * grey(differences, guide, n, kind, y, x)))
            store(features, (n, DIFFERENCES + 14, y, x), log(1 / (scale * load(surround, (n, y, x)))))


@kernel
def _mix(gains: Floats4, differences: Floats5, change: Floats4) -> None:
    for n, colour, y in np.ndindex(change.shape[:3]):
        for x in range(0, change.shape[3], LANES):
            mixed = 0.0
            for kind in range(DIFFERENCES):
                mixed += gather(gains, (n, y, ramp(x), kind)) * load(differences, (n, colour, kind, y, x))
            store(change, (n, colour, y, x), 0.5 * mixed)
