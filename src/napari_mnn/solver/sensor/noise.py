"""The noise and the blur of an instrument, from patches × planes × space with NaN in the gaps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.neighbours import moved, space_axes
from napari_mnn.solver.robust import nan_median
from napari_mnn.solver.sensor.instrument import LAGS

Floats = NDArray[Any]

RARE = 0.01
"""The share of cells in which faults may lie without counting as noise."""

BRIGHT = 0.1
"""This share of cells, beside the brightest, is left out: the specimen's detail shows there."""

NEAR, PIECE, LEAST = LAGS[1] - 1, 12, 0.12
"""Correlation is read at these lags, in pieces this long. Less than the last may be the scene's."""

QUIET = 0.4
"""The share of places, those with the least detail, in which it is read."""

PROMINENT, FEWEST_PEAKS, SHARPEST = 8, 10, 0.5
"""Blur is read from enough peaks of this many σ, and no optics are sampled more coarsely."""


def _cells(patches: Floats, axes: list[int]) -> tuple[Floats, Floats]:
    """The mean and the mixed difference of cells two long on each axis, in the noise's units."""
    mean, difference = patches, patches
    for axis in axes:
        pairs = [np.arange(first, patches.shape[axis] // 2 * 2, 2) for first in (0, 1)]
        (a, b), (c, d) = ([x.take(at, axis) for at in pairs] for x in (mean, difference))
        mean, difference = (a + b) / 2, (c - d) / 2**0.5
    return mean, difference


def photon_transfer(patches: Floats) -> tuple[dict[str, float], Floats]:
    """Fit the noise's variance as a line in the light, within each plane (Foi et al. 2008).

    The slope is the gain. A cell's own mean stands for its light, which is exact for photon counts
    and needs no contrast: any common, one-sided bursts give a gain of about their size.

    Returns the level, gain and tail of the noise, and the gain that each plane supports.
    """
    axes = [axis for axis in (1, patches.ndim - 1) if patches.shape[axis] > 1]
    light, difference = _cells(patches, axes)
    around = [moved(light, axis, lag) for axis in space_axes(light) for lag in (-1, 1)]
    light, square, beside = (
        a.swapaxes(0, 1).reshape(a.shape[1], -1)
        for a in (light, difference**2, np.fmax.reduce(around or [0 * light]))
    )
    known = np.isfinite(square)
    if not (axes and known.any()):
        return {"level": 0.0, "gain": 0.0, "tail": 1.0}, np.zeros(patches.shape[1])
    beside = np.nan_to_num(beside - nan_median(light, 1)[:, None])
    known &= beside <= np.quantile(beside[known], 1 - BRIGHT)
    light, square = np.nan_to_num(light), np.nan_to_num(square)
    used = known & (square <= np.quantile(square[known], 1 - RARE))
    for _ in range(3):
        weight = used / (used.sum(axis=1, keepdims=True) + 1e-6)
        centre, level = (np.vecdot(weight, a)[:, None] for a in (light, square))
        lever = used * (light - centre)
        rise, run = np.vecdot(lever, square).clip(0), np.vecdot(lever, lever) + 1e-30
        gain = max(0.0, float(np.vdot(lever, square) / run.sum()))
        variance = np.maximum(level + gain * (light - centre), level / 4)
        used = known & (square <= 4**2 * variance)
    tail = np.quantile(square[known] / (variance[known] + 1e-30), 1 - RARE) ** 0.5 / 2.576
    gains = (rise / run).clip(np.median(rise / run)).clip(0, gain)
    figures = {"level": float(square[used].mean() ** 0.5), "gain": gain, "tail": float(tail)}
    return figures, gains.take(np.arange(patches.shape[1]) // 2, mode="clip")


def correlations(patches: Floats) -> Floats:
    """Axes × the first lags: the correlation of the noise, less that of whole lines."""
    found = np.zeros((patches.ndim - 1, NEAR))
    for axis, row in enumerate(found, 1):
        lines = _lines(patches, axis, PIECE, QUIET)
        if lines.shape[1] > NEAR + 2:
            lags = range(1, min(10, lines.shape[1]))
            alike = np.array([_product(lines[:, lag:], lines[:, :-lag]) for lag in lags])
            alike /= _product(lines, lines) + 1e-30
            far = np.clip(alike[NEAR + 1 :].mean(), 0, 0.99)  # along the stack, the still scene
            near = np.minimum.accumulate((alike[:NEAR] - far) / (1 - far)).clip(0, 0.99)
            row[:] = near * (near[0] > LEAST) * (near > LEAST / 6)
    return found


def line_correlations(planes: Floats) -> list[float]:
    """For each spatial axis: the share of the noise that the far ends of a line have in common."""
    found = []
    for axis in range(2, planes.ndim + 1):
        lines = np.nan_to_num(_lines(planes[None], axis, planes.shape[axis - 1]))
        third = lines.shape[1] // 3
        if planes.ndim < 3 or len(planes) < 3 or third < PIECE or not lines.any():
            found.append(0.0)
            continue
        shared = lines[:, :third].mean(axis=1) * lines[:, -third:].mean(axis=1)
        sure = shared.mean() - 3 * shared.std() / len(shared) ** 0.5
        found.append(float(np.clip(sure / np.mean(lines**2), 0, 0.9)))
    return found


def _lines(patches: Floats, axis: int, length: int, quiet: float = 1) -> Floats:
    """Pieces along `axis` of the second differences along the others.

    They come from the share `quiet` of places with the least detail, the busiest scaled down.
    """
    from scipy.ndimage import uniform_filter

    for other in range(1, patches.ndim):
        patches = np.diff(patches, min(2, patches.shape[other] - 1) * (other != axis), other)
    length = min(length, patches.shape[axis])
    lines = np.moveaxis(patches, axis, -1)[..., : patches.shape[axis] // length * length]
    lines = lines.reshape(*lines.shape[:-1], -1, length)
    energy = np.nansum(lines**2, axis=-1) / (np.isfinite(lines).sum(axis=-1) + 1e-6)
    if not (used := energy > 0).any():
        return np.empty((0, length))
    size = (1, *[7] * (energy.ndim - 2), 1)
    around = uniform_filter(energy, size)[used] / uniform_filter(1.0 * used, size)[used]
    used[used] = around <= np.quantile(around, quiet)
    lines, energy = lines[used], energy[used, None]
    return np.asarray(lines / np.sqrt(energy.clip(np.quantile(energy, 0.8))))


def _product(a: Floats, b: Floats) -> float:
    """The mean product, which stays near zero if few pairs are known."""
    products = a * b
    return float(np.nansum(products) / (np.isfinite(products).sum() + 100))


def blur(patches: Floats, noise: float) -> float | None:
    """The σ of the peaks that appear quickly, last two planes and light the pixels beside them.

    No fault does all that. In geometric mean, a Gaussian's neighbours are exp(-1 / 2σ²) as high.
    """
    lasting = np.minimum(patches[:, 2:-1], patches[:, 3:]) - patches[:, :-3]
    axes = [axis for axis in range(2, patches.ndim) if patches.shape[axis] > 6]
    if not axes:
        return None
    ring = [moved(lasting, axis, lag) for axis in axes for lag in (-3, 3)]
    base = sum(ring) / len(ring)
    top = lasting - base
    sides = np.array([[moved(lasting, axis, lag) - base for lag in (-1, 1)] for axis in axes])
    peak = (top > PROMINENT * noise) & (top > sides.max(axis=(0, 1)))
    peak &= np.ptp(ring, axis=0) < top / 4
    ratio = np.sqrt((sides[:, :, peak] / top[peak]).clip(0).prod(axis=1)).min(axis=0)
    ratio = ratio[ratio * top[peak] > 3 * noise]
    if len(ratio) < FEWEST_PEAKS:
        return None
    return max(SHARPEST, float(-2 * np.log(np.median(ratio))) ** -0.5)
