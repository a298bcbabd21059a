"""Removing dense noise whose variance is known: a pilot, two Wiener filters, and a last check."""

import math

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import (
    Array,
    by_plane,
    flat,
    like,
    namespace,
    per_tile,
    plane_mean,
    real,
    tile_mean,
    to_numpy,
)
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import (
    across_space,
    averaging,
    bell,
    dct,
    distances,
    own_detail,
    usual,
)
from napari_mnn.solver.local import Frame, Windows
from napari_mnn.solver.noise.patches import filter_alike

PILOT, FINAL = Windows(8, side=8, along=0.75, across=0.5), Windows(8, side=6, along=0.5, across=0.5)

SPOT_WIDTHS = 1.2, 2.5
"""The σ, in pixels, of the brief events that are looked for in what the filters took out."""

SURE = 4
"""Standard deviations from which such an event starts to be put back."""


def remove_noise(batch: Batch, values: Array, variance: Array, weight: Array) -> Array:
    """`weight` is how far each of `values` is measured. Those that mostly are keep their total."""
    xp, planes, held = namespace(values), batch.planes, weight >= 0.5
    mean, level = plane_mean(values)[..., 0], plane_mean(variance)[..., 0]
    mean = by_plane(mean - like(_noise_in_means(batch, mean, level), mean), values)
    units = by_plane(xp.sqrt(level), values)
    measured, white = (batch.values - mean) / units, (values - mean) / units
    relative = variance / units**2
    blur = [like((1 + distances(n) ** 2) ** -3, values) for n in values.shape[2:]]
    pilot, passed = _wiener(white, relative, across_space(blur, white), planes, first=True)
    # Edges help a busy tile. In a still one the pilot has averaged far more than they can.
    edges = _along_edges(white * units, pilot * units, variance) / units
    pilot += (edges - pilot) * (0.7 * passed / (passed + 0.005))
    trust = _reweighed(batch, (measured - pilot) * units, variance, weight)
    white = pilot + trust * (measured - pilot)
    result = filter_alike(white, relative, _wiener(white, relative, pilot, planes, first=False)[0])
    result = _with_events(result, xp.maximum(weight, trust) * (measured - result), relative)
    result = result * units + mean
    return result + tile_mean((batch.values - result) * held) / (tile_mean(held) + 1e-12)


def _reweighed(batch: Batch, error: Array, variance: Array, weight: Array) -> Array:
    """Among many impulses, weights from the noise's own Gaussian, whose tails are the lighter.

    Among few, a value that is not an outlier counts in full.
    """
    xp, held = namespace(error), weight >= 0.5
    if bool(xp.all(batch.sparse)):
        return real(held)
    rate, width = by_plane(xp.sum(batch.rates, axis=2), error).clip(1e-6, 0.9), 2.2 * variance
    inlier = xp.exp(-(error * error / width).clip(0, 50)) / xp.sqrt(math.pi * width)
    inlier /= inlier + rate / (1 - rate) / per_tile(batch.span, error)
    return xp.where(~batch.sparse & (weight < 1), inlier * batch.observed, real(held))


def _with_events(result: Array, removed: Array, variance: Array) -> Array:
    """Put back all that was removed around each spot that noise cannot explain.

    An event in one plane is spread thinly over the components, so the filters lower it. It shows
    in what they removed, or it stands out from what the other planes predict and was lowered.
    """
    xp, space = namespace(result), result.shape[2:]
    own, back = own_detail(result + removed), xp.zeros_like(result)
    for width in SPOT_WIDTHS:
        spot = [like(bell(n, width), own) for n in space]
        noise = xp.sqrt(across_space([matrix * matrix for matrix in spot], variance))
        lost, seen = across_space(spot, removed) / noise, across_space(spot, own) / noise
        lowered = lost * xp.sign(seen) > 1.5
        seen *= seen
        score = xp.maximum(lost * lost, lowered * seen / (usual(seen) / 2).clip(1, math.inf))
        back += across_space(spot, (score / SURE**2 - 1).clip(0, 1))
    return result + removed * (2 * back).clip(0, 1)


def _noise_in_means(batch: Batch, mean: Array, level: Array) -> NDArray[np.float64]:
    """The part of the planes' means that is noise. Left in, it would show the tiles."""
    centre = batch.centre.reshape(mean.shape)
    series = to_numpy(mean) + (centre - centre[:, :1]) / batch.spread[:, None]
    basis = dct(mean.shape[1])
    coefficients = series.astype(np.float64) @ basis.T
    noise = 2 * to_numpy(level) @ basis.T**2 / flat(batch.values).shape[2]
    energy = coefficients**2 @ averaging(distances(len(basis)) <= 4).T
    coefficients[:, 0] = 0
    return np.asarray(coefficients * noise / np.maximum(energy, noise) @ basis)


def _wiener(
    white: Array, variance: Array, guide: Array, planes: NDArray[np.intp], first: bool
) -> tuple[Array, Array]:
    """Shrink with components of the whole tile and of short runs; the sparser counts for more.

    Also returns the share of the noise that the sparser one lets through.
    """
    xp, results, gram = namespace(white), [], flat(guide) @ flat(guide).mT
    windows = PILOT if first else FINAL
    for run in (len(planes), windows.run):
        frame = Frame(guide.shape[2:], gram, planes, windows._replace(run=run))
        coefficients, noise = frame.analyse(white), frame.noise(variance)
        if first:
            noise *= 1 + 4 * frame.scatter()  # well above what noise alone reaches
            energy = xp.maximum(frame.energy_near(coefficients), noise)
        else:
            energy = frame.analyse(guide)
            energy *= energy
            energy += noise
        noise /= energy
        passed = 1 - tile_mean(noise)
        noise *= coefficients
        coefficients -= noise
        results.append((frame.build(coefficients), xp.abs(passed) + 1e-5))
    (long, long_passed), (short, short_passed) = results
    mixed = long + (short - long) / (1 + (short_passed / long_passed) ** 3)
    return mixed, xp.minimum(long_passed, short_passed)


def _along_edges(values: Array, guide: Array, variance: Array) -> Array:
    """Average each value with those in line with it whose guide is within the noise of its own."""
    trust, half_width = 1 / variance, variance / 8
    for axis in range(1, values.ndim):
        source = values * trust
        total, count = source * 1, trust * 1
        for reach in range(1, min(5, values.shape[axis])):
            here = (*[slice(None)] * axis, slice(reach, None))
            there = (*[slice(None)] * axis, slice(-reach))
            weight = half_width[here] + half_width[there]
            weight /= weight + (guide[here] - guide[there]) ** 2
            weight *= weight
            for target, other in ((here, there), (there, here)):
                total[target] += weight * source[other]
                count[target] += weight * trust[other]
        values = total / count
    return values
