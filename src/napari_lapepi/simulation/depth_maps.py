"""Random colour pictures with their true depth, for training depth completion."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from .textures import Shape, clouds, log_uniform, outline, texture


def random_rgbd(rng: Generator, shape: Shape, pictures: Sequence[Tensor]) -> tuple[NDArray, NDArray]:
    """A (Y, X, 3) picture and its (Y, X) nearness, both from about 0 to 1, as part of a larger scene."""
    image = np.zeros((*shape, 3))
    depth = np.zeros(shape)
    level = rng.uniform(0.1, 0.4)
    palette = rng.random((3, 3))
    for index in range(rng.integers(2, 5)):  # a backdrop, then objects from far to near
        coverage = _silhouette(rng, shape) if index else np.ones(shape)
        solid = coverage > 0.5
        relief = _relief(rng, shape)
        if index and not solid.all():  # objects are round at their edges
            relief += np.sqrt(np.minimum(ndimage.distance_transform_edt(solid), 16)) * rng.uniform(0, 0.008)
        gap = log_uniform(rng, 0.015, 0.25)
        if index:
            level += gap
        if rng.random() < 0.7:  # otherwise it has the colours of what is behind it
            palette = rng.random((3, 3))
        paint = _paint(rng, shape, palette, pictures)
        shading = np.tanh(np.tensordot(rng.normal(0, 150, 2), np.gradient(relief), 1))
        shadow = ndimage.gaussian_filter(ndimage.shift(coverage, rng.normal(0, 2, 2), order=0), rng.uniform(1, 5))
        image *= 1 - rng.uniform(0, 0.5) * shadow[..., None]
        paint = paint * (1 + rng.uniform(0, 0.4) * shading[..., None])
        image += (paint - image) * coverage[..., None]
        depth = np.where(solid, level + relief, depth)
    return _recorded(rng, image, depth)


def _relief(rng: Generator, shape: Shape) -> NDArray:
    """(Y, X): a slanted surface with waves or creases."""
    from_centre = np.indices(shape) - np.array(shape)[:, None, None] / 2
    size = log_uniform(rng, 15, 120)
    folds = clouds(rng, shape, size, log_uniform(rng, 0.4, 2.5)).numpy()
    if rng.random() < 0.3:
        folds = np.abs(folds)
    waves = folds * size * log_uniform(rng, 5e-5, 1.5e-3)
    return waves + np.tensordot(rng.laplace(0, 8e-4, 2), from_centre, 1)


def _paint(rng: Generator, shape: Shape, palette: NDArray, pictures: Sequence[Tensor]) -> NDArray:
    """(Y, X, 3): two textures in three colours."""
    pattern, grain = (texture(rng, shape, pictures).numpy()[..., None] for _ in range(2))
    paint = palette[0] + (palette[1] - palette[0]) * pattern * rng.random() ** 0.5
    return paint + (palette[2] - 0.5) * grain * rng.random() ** 2


def _recorded(rng: Generator, image: NDArray, depth: NDArray) -> tuple[NDArray, NDArray]:
    """As a depth camera gives them: the picture blurred and noisy, and the depth in steps."""
    if rng.random() < 0.2:
        image = image.mean(2, keepdims=True).repeat(3, 2)
    image = ndimage.shift(image, (*rng.normal(0, 0.4, 2), 0), order=1, mode="nearest")  # the sensors never quite agree
    blur = rng.uniform(0, 0.7)
    image = ndimage.gaussian_filter(image, (blur, blur, 0)) * rng.uniform(0.7, 1.2)
    step = log_uniform(rng, 5e-4, 8e-3)
    noise = rng.normal(0, log_uniform(rng, 0.003, 0.025), image.shape)
    return (image + noise).astype(np.float32), np.rint(depth / step) * step


def _silhouette(rng: Generator, shape: Shape) -> NDArray:
    """An object's coverage: mostly large and smooth, at times as ragged or thin as foliage."""
    if rng.random() < 0.25:
        return outline(rng, shape).numpy()
    y, x = np.indices(shape) - rng.uniform(0, shape)[:, None, None]
    sides = [
        y * np.sin(turn) + x * np.cos(turn) + rng.uniform(0, 20)
        for turn in rng.uniform(0, 2 * np.pi, rng.integers(1, 4))
    ]
    size = log_uniform(rng, 20, 100)
    return np.clip(np.min(sides, 0) + clouds(rng, shape, size).numpy() * size * rng.uniform(0, 0.2) + 0.5, 0, 1)


def random_holes(rng: Generator, depth: NDArray) -> NDArray[np.bool_]:
    """Where a sensor might fail: along some depth edges, as in an occlusion's shadow, and in blobs."""
    edges = ndimage.morphological_gradient(depth, 3) > rng.uniform(0.025, 0.08)
    bands = ndimage.binary_dilation(edges, iterations=int(rng.integers(1, 7)))
    bands = np.roll(bands, rng.integers(-2, 3, 2) * (rng.random() < 0.4), (0, 1))
    patches = (clouds(rng, depth.shape, log_uniform(rng, 8, 30)).numpy() for _ in range(2))
    return (bands & (next(patches) > rng.uniform(-1, 0.5))) | (next(patches) > rng.uniform(0.6, 1.4))
