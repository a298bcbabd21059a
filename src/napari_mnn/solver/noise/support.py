"""What was removed, against what noise can explain: the multiresolution support."""

import math
from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, by_plane, like, namespace, plane_mean, real, to_numpy
from napari_mnn.solver.filters import (
    Matrix,
    across_space,
    along_stack,
    averaging,
    bell,
    blurred,
    plane_distances,
    usual,
)
from napari_mnn.solver.noise.model import Noise
from napari_mnn.solver.noise.variance import unpredicted

WIDTHS, CELL, DURATIONS = (1.2, 2.5), 4, (1, 5)
"""The σ in pixels of the events that are sought, and of a footprint; and their length in planes."""

SURE, AGAIN, PLAIN = 4, 2.5, 4.5
"""Standard deviations by which an event stands out: anywhere, in the footprint of others, and to
be put back as it was measured, since nothing says what shape the smallest and briefest have."""

LOWERED = 1.5
"""An event that the filters let through must have been lowered by this many."""

PIXELS_PER_PREDICTOR = 64
"""Pooled pixels are far from independent, so a regression on more planes would fit the event."""


def with_events(
    measured: Array, result: Array, noise: Noise, gain: float, planes: NDArray[np.intp]
) -> Array:
    """Put back what a filter took from rare events (Starck et al. 1995).

    They are first sought as round spots. Those found show the footprint of their source, as in
    Buchanan et al. 2018, with which its fainter events are found and all are fitted in full.
    """
    xp, apart, removed = namespace(result), plane_distances(planes), measured - result
    measured = measured - by_plane(plane_mean(measured), measured)
    before, anywhere = removed * 1, xp.ones_like(result[:, :1])
    squares = xp.minimum(removed * removed, 64 * noise.variance)
    skew = xp.sum(squares * xp.sqrt(squares) * xp.sign(removed)) / (xp.sum(squares) + 1e-20)
    gain = max(gain, float(skew))  # the size of a photon also shows in the third cumulant
    for width in WIDTHS:
        _Search(anywhere, width, noise, gain).take(measured, removed, apart, SURE, LOWERED)
    back = before - removed
    fit, energy = (
        xp.sum(back * a / noise.variance, axis=1, keepdims=True) for a in (removed, back)
    )
    if bool(xp.any(energy > 0)):
        sharper = 1 + blurred(fit, 0.7) / (blurred(energy, 0.7) + 0.5)
        footprints = xp.sqrt(energy) * sharper.clip(0, None)
        _Search(footprints, CELL, noise, gain).take(measured, removed, apart, AGAIN, 0)
    return result + (before - removed)


def residual_structure(removed: Array, noise: Noise) -> float:
    """The energy of `removed` in spots, over that of the noise itself."""
    white = removed / namespace(removed).sqrt(noise.variance)
    spots = [_spots(n, WIDTHS[0]) for n in removed.shape[2:]]
    pooled = across_space([like(spot, white) for spot in spots], white)
    expected = np.prod(
        [np.mean(np.vecdot(s @ c, s)) for s, c in zip(spots, noise.space, strict=True)]
    )
    return float((pooled * pooled).mean()) / float(expected)


class _Search:
    """Matched filters: `shape`, seen through a bell of `width` pixels at each place."""

    def __init__(self, shape: Array, width: float, noise: Noise, gain: float) -> None:
        spots = [_spots(n, width) for n in shape.shape[2:]]
        self._shape, self._width = shape, width
        self._pool = [like(spot, shape) for spot in spots]
        self._spread = [like(averaging(spot.T), shape) for spot in spots]
        pooled = Noise(noise.variance * shape**2, noise.stack, noise.space).filtered(spots)
        share = like(reduce(np.multiply.outer, map(np.diag, pooled.space)), shape)
        # A footprint with less energy than one value's noise counts for little.
        variance = pooled.variance * share + by_plane(plane_mean(noise.variance), shape)
        self._noise = Noise(variance, noise.stack, pooled.space)
        cubes, squares = (across_space([m**k for m in self._pool], shape**k) for k in (3, 2))
        self._photon = gain * cubes / (squares + 1e-9)

    def take(
        self, measured: Array, removed: Array, apart: Matrix, sure: float, lowered_by: float
    ) -> None:
        """Take the events out of `removed`, in place."""
        shape, width = self._shape, 0.85 * self._width
        seen = across_space(self._pool, shape * measured)
        for duration in DURATIONS:
            during = averaging(apart <= duration // 2)
            around = averaging((apart > duration) & (apart <= 10 * duration))
            lost = self._surprise(during, across_space(self._pool, shape * removed))
            contrasts = [(during - around) * around.any(axis=1, keepdims=True)]
            if smallest := (self._width, duration) == (WIDTHS[0], 1):
                # A mean of the planes around is no background where the scene changes quickly.
                most = math.prod(seen.shape[2:]) / PIXELS_PER_PREDICTOR
                contrasts.append(unpredicted(seen, self._noise.stack, most))
            score = lost**2
            for contrast in contrasts:
                stands = self._surprise(contrast, seen)
                lowered = lost * namespace(lost).sign(stands) > lowered_by
                stands = lowered * stands**2 / (usual(stands**2) / 2).clip(1, None)
                score = namespace(lost).maximum(score, stands)
            hit = np.flatnonzero(during @ to_numpy(plane_mean(real(score > sure**2))).ravel())
            if hit.size:
                rows = during[hit]
                height = blurred(shape * along_stack(rows, removed), width)
                height *= shape / (blurred(shape**2, width) + 0.01)
                removed[:, hit] -= height * self._support(score / sure**2, rows)
                if smallest:
                    removed[:, hit] *= 1 - self._support(score / PLAIN**2, rows)

    def _support(self, score: Array, rows: Matrix) -> Array:
        """From 0 to 1: the surroundings of each place whose `score` is above 1."""
        found = along_stack(1.0 * (rows > 0), (2 * (score - 1)).clip(0, 1))
        return (10 * across_space(self._spread, found)).clip(0, 1)

    def _surprise(self, rows: Matrix, pooled: Array) -> Array:
        """In standard deviations, with the longer upper tail of photons (Bernstein's bound)."""
        excess, variance = along_stack(rows, pooled), self._noise.mixed(rows).variance
        tail = excess.clip(0, None)
        tail *= self._photon
        tail *= by_plane(like(rows.max(axis=1)[None] / 3, pooled), pooled)
        tail += variance
        tail += 1e-30
        excess /= namespace(tail).sqrt(tail)
        return excess


@lru_cache(32)
def _spots(length: int, width: float) -> Matrix:
    return bell(length, width)[:: int(width)]
