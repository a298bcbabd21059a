"""Removing dense noise from one tile: the stages in their order."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import (
    Array,
    by_plane,
    like,
    namespace,
    per_tile,
    plane_mean,
    real,
    tile_mean,
    to_numpy,
)
from napari_mnn.solver.batch import Batch, Callbacks, Solution
from napari_mnn.solver.filters import Matrix, averaging, blurred, dct, distances
from napari_mnn.solver.motion import Motion, find_shifts
from napari_mnn.solver.noise.bilateral import joint_bilateral
from napari_mnn.solver.noise.model import Noise, correlation_matrices, power
from napari_mnn.solver.noise.patches import nonlocal_bayes
from napari_mnn.solver.noise.support import residual_structure, with_events
from napari_mnn.solver.noise.variance import fit_variance, noisy_pixels, residual
from napari_mnn.solver.noise.wiener import local_wiener, stationary_wiener
from napari_mnn.solver.summary import Convergence, plane_figures


class Denoised(NamedTuple):
    """`before` and `after` are each plane's noise variance, and its expected squared error."""

    values: Array
    before: Array
    after: Array
    gain: float
    structure: float


@dataclass(frozen=True)
class Denoiser:
    """`gain` and `offset` are in the image's units."""

    strength: float
    gain: float | None
    offset: float | None

    def __call__(self, batch: Batch, callbacks: Callbacks) -> Solution:
        """Denoise one repaired tile."""
        found = self._denoise(batch, callbacks.tick)
        solution = Convergence.direct(batch).solution(
            batch,
            found.values,
            batch.observed & ~batch.held,
            batch.held,
            noise_level=float(found.before.mean()) ** 0.5 * batch.spread,
            gain=found.gain * batch.spread,
            residual_structure=np.array([found.structure]),
        )
        figures = plane_figures(batch, found.values, found.before, found.after)
        return replace(solution, tallies=[replace(solution.tallies[0], planes=figures)])

    def _denoise(self, batch: Batch, tick: Callable[[float], None]) -> Denoised:
        own, source = _distinct(to_numpy(batch.values)[0])
        planes = batch.planes[own]
        repeats = np.setdiff1d(batch.planes[:, 1], planes[:, 1])
        planes[:, 1] -= np.searchsorted(repeats, planes[:, 1])
        found = self._filter(replace(batch[own], planes=planes), tick)
        result, before, after = (array[:, source] for array in found[:3])
        values, held = batch.repaired, batch.held
        result += tile_mean((batch.values - result) * held) / (tile_mean(held) + 1e-12)
        floor = batch.lowest * (1 - 1e-6)  # or rounding would take a zero below zero
        if bool((result < floor).any()):
            result = floor + _nonnegative(result - floor)
        share = min(self.strength, 1)
        result += (1 - share) * (values - result)
        after += (1 - share) ** 2 * (before - after)
        return Denoised(result, before, after, found.gain, found.structure)

    def _filter(self, batch: Batch, tick: Callable[[float], None]) -> Denoised:
        values = batch.repaired
        xp, planes = namespace(values), batch.planes
        motion = Motion(find_shifts(to_numpy(values), planes), values.shape[2:], planes)
        mean = by_plane(plane_mean(values), values)
        mirrored = motion.mirrored(values - mean)
        stack, space = correlation_matrices(batch.lags[0], planes, mirrored.shape[2:])
        stack *= motion.overlap()
        detail = residual(mirrored, stack, space)
        detail /= xp.sqrt(by_plane(plane_mean(real(batch.held)), values) + 1e-3)
        gain, shot = self.gain, 0 * mean
        if gain is not None:
            gain /= float(batch.spread[0])
            shot = gain * (mean + like((batch.centre - (self.offset or 0)) / batch.spread[0], mean))
        level = xp.maximum(by_plane(plane_mean(detail**2), values), shot) + 1e-10
        mean -= like(_noise_in_means(batch, mean, level, stack, space), mean).reshape(mean.shape)
        tick(0.1)

        units = xp.sqrt(level) * max(self.strength, 1)
        guide = stationary_wiener(motion.align(values - mean) / units, stack, space)
        variance, gain = fit_variance(detail**2, guide * units, gain, shot)
        excess = noisy_pixels(motion.undo(detail / xp.sqrt(variance)))
        noise = Noise(variance / level, stack, space)
        first = motion.undo(guide) * units
        white = motion.align(first + (values - mean - first) / xp.sqrt(excess)) / units
        pilot, error = local_wiener(white, noise, guide, planes, first=True)
        tick(0.4)
        # Edges help a busy tile. In a still one the pilot has averaged far more than they can.
        edges = joint_bilateral(white * units, pilot * units, noise.variance * units**2) / units
        pilot += (edges - pilot) * (0.8 / (1 + 0.005 / (float(error.mean()) + 1e-9)))
        first = motion.undo(pilot) * units
        left = batch.values - mean - first
        trust = _reweighed(batch, left, xp.maximum(motion.undo(variance), level / 20))
        white = motion.align(first + trust * left / excess) / units
        result, error = local_wiener(white, noise, pilot, planes, first=False)
        tick(0.7)
        result = nonlocal_bayes(white, noise, result)
        result *= units
        tick(0.85)

        measured = motion.align(first + trust * left)
        variance /= 1 - motion.weights((1 - 1 / excess).clip(0, 0.999) + 0 * values)
        noise = Noise(variance, stack, space)
        result = with_events(measured, result, noise, gain, planes)
        structure = residual_structure(measured - result, noise)
        before = by_plane(plane_mean(noise.variance), values)
        return Denoised(motion.undo(result) + mean, before, error * level, gain, structure)


def _distinct(planes: NDArray[np.float32]) -> tuple[list[int], list[int]]:
    """The planes that repeat no earlier one, and which of those each plane is."""
    seen: dict[bytes, int] = {}
    source = [seen.setdefault(plane.tobytes(), len(seen)) for plane in planes]
    return np.unique(source, return_index=True)[1].tolist(), source


def _nonnegative(light: Array) -> Array:
    """Clip at zero. What that adds is taken from the light nearby: in its plane, else in others."""
    clipped, wanted = light.clip(0, None), blurred(light, 2)
    clipped *= wanted.clip(0, None) / (blurred(clipped, 2) + 1e-20)
    wanted, has = (a.sum(axis=1, keepdims=True) for a in (wanted, blurred(clipped, 2)))
    return clipped * (wanted / (has + 1e-20)).clip(0, 1)


def _reweighed(batch: Batch, error: Array, variance: Array) -> Array:
    """Among many impulses, weights from the noise's own Gaussian, whose tails are the lighter.

    Among few, a value that is not an outlier counts in full.
    """
    xp, held = namespace(error), batch.held
    if bool(xp.all(batch.sparse)):
        return real(held)
    rate, width = by_plane(xp.sum(batch.rates, axis=2), error).clip(1e-6, 0.9), 2.2 * variance
    inlier = xp.exp(-(error * error / width).clip(0, 50)) / xp.sqrt(math.pi * width)
    inlier /= inlier + rate / (1 - rate) / per_tile(batch.span, error)
    return xp.where(~(batch.sparse | batch.keep), inlier * batch.observed, real(held))


def _noise_in_means(
    batch: Batch, mean: Array, level: Array, stack: Matrix, space: list[Matrix]
) -> NDArray[np.float64]:
    """The part of the planes' means that is noise. Left in, it would show the tiles."""
    centre = batch.centre.ravel()
    series = to_numpy(mean).ravel() + (centre - centre[0]) / batch.spread[0]
    basis = dct(len(series))
    coefficients = basis @ series.astype(np.float64)
    noise = 2 * power(basis * np.sqrt(to_numpy(level).ravel()), stack)
    noise *= math.prod(correlation.mean() for correlation in space)
    energy = averaging(distances(len(basis)) <= 4) @ coefficients**2
    coefficients[0] = 0
    return np.asarray(coefficients * noise / np.maximum(energy, noise) @ basis)
