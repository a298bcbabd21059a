"""How far an inlier typically lies from its prediction, place by place."""

import math

import numpy as np

from napari_mnn.solver.arrays import Array, by_plane, flat, like, namespace, per_tile, plane_mean
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import (
    across_planes,
    across_space,
    averaging,
    coprime_stride,
    distances,
    plane_distances,
)
from napari_mnn.solver.neighbours import BRIEF

SPACE, STACK, PLANE = 0.3, 0.7, 0.15
"""The say of the 5×5 pixels around a value, of its pixel in other planes, and of its plane."""


class LocalScale:
    def __init__(self, batch: Batch) -> None:
        values, (planes, *space) = batch.values, batch.values.shape[1:]
        # A counting step, or a thousandth of the range, is never an outlier.
        self._floor = per_tile(batch.step**2 + 1e-6, values)
        apart = plane_distances(batch.planes)
        own = SPACE / (3.8 ** len(space) - 1)
        boxes = [(distances(n) <= 1) + 0.4 * (distances(n) == 2) for n in space]
        self._box = [like(own ** (1 / len(space)) * box, values) for box in boxes]
        lasting = averaging((apart >= BRIEF) * (apart < 16) * np.exp(-apart / 4))
        self._lasting = like(STACK * lasting - own * np.eye(planes), values)  # less the value's own
        # A model learned from few pixels predicts them better than it would new ones.
        pixels = math.prod(space)
        self._overfit = (1 - min(0.9, planes / pixels)) ** -2 * (1 + 500 / (planes * pixels))

    def variance(self, square: Array, inlier: Array, first: bool) -> Array:
        """The inliers' mean squared error around each value, that value left out."""
        weight = self._tamed(square, inlier) if first else inlier
        energy = weight * square
        plane = plane_mean(energy) / (plane_mean(weight) + 1e-10)
        plane = by_plane(plane, square) + self._floor
        energy /= plane
        variance = abs(self._around(energy))  # rounding can leave less than a huge value's own part
        variance /= self._around(weight)
        variance *= plane if first else plane * self._overfit
        variance += self._floor
        return variance

    def _around(self, array: Array) -> Array:
        total = across_space(self._box, array)
        total += across_planes(self._lasting, array)
        total += PLANE
        return total

    def _tamed(self, square: Array, inlier: Array) -> Array:
        """Weights that keep gross errors out of the scale while none is known to be an outlier."""
        xp, every = namespace(square), coprime_stride(flat(square).shape[2], 200)
        trusted = flat(inlier)[..., ::every]
        ordered = xp.sort(flat(square)[..., ::every] + 1e13 * (1 - trusted), axis=2)
        rank = xp.astype(0.6 * xp.sum(trusted, axis=2, keepdims=True), xp.int64)
        typical = xp.clip(xp.take_along_axis(ordered, rank, axis=2), None, 1)
        limit = 30 * (by_plane(typical, square) + self._floor)
        size = (square / limit).clip(0, 1e9)
        return inlier / (1 + size * size)
