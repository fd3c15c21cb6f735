"""Light fields whose every view is known exactly, made without the package's own simulator."""

import numpy as np
from scipy import ndimage


def sheet(grid=(3, 3), shape=(32, 40), disparity=2.0, v_sign=1, seed=0, grain=1.5):
    """A periodic texture, from about 0 to 1, that moves `disparity` pixels to the left with each step of U."""
    spectrum = ndimage.fourier_gaussian(np.fft.fft2(np.random.default_rng(seed).normal(size=shape)), grain)
    v0, u0 = (np.array(grid) - 1) / 2
    shifts = [(-disparity * v_sign * (v - v0), -disparity * (u - u0)) for v, u in np.ndindex(grid)]
    views = np.reshape([np.fft.ifft2(ndimage.fourier_shift(spectrum, shift)).real for shift in shifts], grid + shape)
    return (0.5 + views / (8 * views.std())).clip(0, 1).astype(np.float32)


def counts(views, dtype=np.uint16):
    return np.rint(views * (250 if dtype == np.uint8 else 4000)).astype(dtype)


def error(result, truth, margin=0):
    """Root mean square, without a margin of pixels."""
    inner = slice(margin, -margin or None)
    return float(np.sqrt(np.mean(np.square(np.asarray(result, float) - truth)[:, :, inner, inner])))


def slats(shape=(48, 64)):
    """A row of 7 views of slanted bars, sampled at points. The odd views fall between the even ones' pixels."""
    y, x = np.indices(shape, np.float32)
    phases = [(x + 1.5 * u + 0.23 * y + 0.002 * y**2) * 2 * np.pi / 11.3 for u in range(7)]
    return (0.5 + 0.4 * np.tanh(5 * np.sin([phases]))).astype(np.float32)


def sphere(radius):
    """9×9 views of a hollow, glowing sphere in the focal plane of a 60×/1.2 objective. Its radius is in µm."""
    from napari_lapepi.simulation.specimens import WATER_60X, render_beads

    count = 3000
    height = np.linspace(-1, 1, count)
    around = np.sqrt(1 - height**2) * np.exp(1j * np.pi * (3 - 5**0.5) * np.arange(count))
    across = 15 + around * radius / WATER_60X.pixel_size + 15j
    points = np.c_[radius * height, across.real, across.imag, np.ones(count)]
    return render_beads(points, WATER_60X, 9, (31, 31), width=0.6)
