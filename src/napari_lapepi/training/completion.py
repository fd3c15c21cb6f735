"""Training depth completion with the joint loss of Atapour-Abarghouei et al., Eq. 5.13."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft, ndimage
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Adam, Optimizer

from ..core.errors import LapepiError
from ..depth.candidates import CANDIDATES, FEATURES, PICTURE_FEATURES, guesses
from ..depth.networks import Completer, EncoderDecoder
from ..simulation.depth_maps import random_holes, random_rgbd
from ..simulation.textures import clouds
from .loop import Stage, descend
from .optimizer import Soap
from .patches import Pool

RgbD = tuple[NDArray, NDArray]
"""A (Y, X, 3) picture and its (Y, X) depth with NaN in the holes, both from about 0 to 1."""

_SHAPE = (64, 64)
_BATCH = 8
_EPOCHS = 20
_PENALTY = 10.0
"""The weight of the critics' gradient penalty."""
_PREDICTED_HOLES = 0.4
"""The share of samples whose holes the hole predictor places. Random ones let it fill other sensors' holes too."""


@dataclass(frozen=True)
class LossWeights:
    """The defaults are the best row of Table 5.1. `dct` weighs that term within the reconstruction loss.

    `choice` is our addition, without which the generator settles on one guess and stops learning.
    """

    reconstruction: float = 100.0
    adversarial: float = 0.01
    feature: float = 0.01
    domain: float = 0.01
    dct: float = 1.0
    choice: float = 1.0


class Ensemble(nn.Module):
    """The generator, and the three networks that only serve its training."""

    def __init__(self) -> None:
        super().__init__()
        self.generator = Completer()
        self.hole_predictor = EncoderDecoder(4, 1, (8, 16, 24))
        self.image_critic = _critic()
        self.domain_critic = _critic()


def stages(
    networks: Ensemble, real: Sequence[RgbD], pictures: Sequence[Tensor], steps: int, seed: int, weights: LossWeights
) -> list[Stage]:
    """First the hole predictor learns from real maps, then the generator from simulated ones with such holes."""
    if not real:
        raise LapepiError(
            "Depth completion learns its holes from real maps: give a folder with kinect/ or microscope/."
        )
    device = next(networks.parameters()).device
    optimizers: dict[str, Optimizer] = {
        "holes": Adam(networks.hole_predictor.parameters(), 3e-3),
        "generator": Soap(networks.generator.parameters(), 2.5e-3),
        "image": Adam(networks.image_critic.parameters(), 1e-4, betas=(0.5, 0.9)),
        "domain": Adam(networks.domain_critic.parameters(), 1e-4, betas=(0.5, 0.9)),
    }

    def learn_holes(rng: Generator, index: int) -> float:
        crops = [_real_crop(rng, real) for _ in range(_BATCH)]
        clues = torch.stack([_hole_clues(*crop) for crop in crops]).to(device)
        holes = torch.from_numpy(np.isnan([depth for _, depth in crops])).float().to(device)
        return descend(
            optimizers["holes"], F.binary_cross_entropy_with_logits(networks.hole_predictor(clues)[:, 0], holes)
        )

    def synthetic(rng: Generator) -> Tensor:
        image, truth = random_rgbd(rng, _SHAPE, pictures)
        holes = random_holes(rng, truth)
        if rng.random() < _PREDICTED_HOLES:
            with torch.no_grad():
                odds = networks.hole_predictor(_hole_clues(image, truth)[None].to(device))[0, 0].cpu()
            odds = (odds + clouds(rng, _SHAPE, 10) * odds.std()).numpy()
            holes = odds > np.quantile(odds, rng.uniform(0.65, 0.9))
        holes[0, 0] = False
        with_holes = guesses(image, np.where(holes, np.nan, truth))
        whole = guesses(image, truth)
        # Without holes only the first features differ from zero.
        return torch.from_numpy(np.concatenate([*with_holes, whole[1][:PICTURE_FEATURES], [truth, holes]])).half()

    source = Pool(synthetic, steps + 1, (seed, 1))
    target = Pool(
        lambda rng: torch.from_numpy(np.concatenate(guesses(*_real_crop(rng, real)))).half(), steps // 10 + 1, (seed, 2)
    )

    def learn_completion(rng: Generator, index: int) -> float:
        batch = torch.stack([source.draw(rng) for _ in range(_BATCH)]).to(device).float()
        candidates, features, whole, truth, holes = batch.split([CANDIDATES, FEATURES, PICTURE_FEATURES, 1, 1], 1)
        result, bottleneck, choices = networks.generator(candidates, features)
        reconstruction = ((result - truth).abs() * holes).mean() + weights.dct * _dct(result - truth).abs().mean()
        loss = weights.reconstruction * reconstruction + weights.choice * _choice_loss(
            choices, candidates, truth, holes
        )
        if weights.feature:
            complete = networks.generator.body.encode(F.pad(whole, (0, 0, 0, 0, 0, FEATURES - PICTURE_FEATURES)))[-1]
            loss = loss + weights.feature * (bottleneck - complete).abs().mean()
        # A critic has to be ahead of the generator, so it gets more rounds at the start.
        rounds = 25 if index < 100 else 5
        if weights.adversarial:
            _train_critic(rng, networks.image_critic, optimizers["image"], truth, result, rounds)
            loss = loss - weights.adversarial * networks.image_critic(result).mean()
        if weights.domain and index * _EPOCHS // steps % 4 == 2:  # more often leaves artefacts
            measured = torch.stack([target.draw(rng) for _ in range(_BATCH // 2)]).to(device).float()
            adapted = networks.generator(*measured.split([CANDIDATES, FEATURES], 1))[0]
            _train_critic(rng, networks.domain_critic, optimizers["domain"], result, adapted, rounds)
            loss = loss - weights.domain * networks.domain_critic(adapted).mean()
        descend(optimizers["generator"], loss)
        return reconstruction.item() * weights.reconstruction

    return [
        Stage("hole prediction", steps // 10, learn_holes, [optimizers["holes"]]),
        Stage(
            "depth completion", steps, learn_completion, [optimizers[name] for name in ("generator", "image", "domain")]
        ),
    ]


def _choice_loss(choices: Tensor, candidates: Tensor, truth: Tensor, holes: Tensor) -> Tensor:
    """Cross-entropy against the guesses that are right, which also teaches those that have no weight yet."""
    right = (-3 * torch.log1p((candidates - truth).abs() / 0.004)).softmax(1)
    stakes = holes * (0.2 + 20 * (candidates[:, 1:2] - truth).abs()).clamp(max=2)
    return -((choices * right).sum(1, keepdim=True) * stakes).mean()


def _critic() -> nn.Module:
    """Fully convolutional, and without batch normalisation, which the gradient penalty rules out."""
    layers = [(nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2)) for a, b in ((1, 8), (8, 16), (16, 32))]
    return nn.Sequential(*(part for layer in layers for part in layer), nn.Conv2d(32, 1, 3), nn.AdaptiveAvgPool2d(1))


def _train_critic(
    rng: Generator, critic: nn.Module, optimizer: Optimizer, real: Tensor, fake: Tensor, rounds: int
) -> None:
    """Wasserstein loss with gradient penalty (Eq. 5.8), each round on another pair of samples."""
    for _ in range(rounds):
        good, bad = (maps.detach()[rng.integers(len(maps), size=2)] for maps in (real, fake))
        shares = torch.from_numpy(rng.random((2, 1, 1, 1), np.float32)).to(good.device)
        between = torch.lerp(good, bad, shares).requires_grad_()
        (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        scores = critic(torch.cat([bad, good]))
        descend(optimizer, scores[:2].mean() - scores[2:].mean() + _PENALTY * penalty)


@cache
def _dct_matrix(length: int, device: torch.device) -> Tensor:
    return torch.from_numpy(fft.dct(np.eye(length, dtype=np.float32), axis=0, norm="ortho")).to(device)


def _dct(maps: Tensor) -> Tensor:
    return _dct_matrix(maps.shape[2], maps.device) @ maps @ _dct_matrix(maps.shape[3], maps.device).T


def _hole_clues(image: NDArray, depth: NDArray) -> Tensor:
    """The picture, and roughly where the depth jumps: blurred, so that a filled hole does not give itself away."""
    nearest = depth[tuple(ndimage.distance_transform_edt(np.isnan(depth), return_distances=False, return_indices=True))]
    jumps = ndimage.gaussian_filter((ndimage.morphological_gradient(nearest, 3) > 0.04) * 3.0, 2)
    return torch.from_numpy(np.concatenate([np.moveaxis(image, -1, 0) - 0.5, jumps[None]], dtype=np.float32))


def _real_crop(rng: Generator, real: Sequence[RgbD]) -> RgbD:
    """A window with some known depth. Larger maps are drawn more often."""
    sides = np.sqrt([depth.size for _, depth in real])
    while True:
        image, depth = real[rng.choice(len(real), p=sides / sides.sum())]
        lacking = [(0, max(wanted - n, 0)) for wanted, n in zip(_SHAPE, depth.shape, strict=True)]
        image = np.pad(image, [*lacking, (0, 0)], "symmetric")
        depth = np.pad(depth, lacking, "symmetric")
        top = rng.integers(depth.shape[0] - _SHAPE[0] + 1)
        left = rng.integers(depth.shape[1] - _SHAPE[1] + 1)
        window = np.s_[top : top + _SHAPE[0], left : left + _SHAPE[1]]
        if np.isfinite(depth[window]).any():
            return image[window], depth[window]
