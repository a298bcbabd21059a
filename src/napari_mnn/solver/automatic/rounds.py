"""The iteration of `restore`: a weighted MNN solve that learns its own weights.

Each round refits the penalty to the current estimate (`Prior`), takes two splitting steps, reads
off a prediction of every value from all the others, and weighs the values by it (`Outliers`).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import (
    Array,
    by_plane,
    flat,
    like,
    namespace,
    plane_mean,
    real,
    tile_mean,
    to_numpy,
)
from napari_mnn.solver.automatic.prior import Prior
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import across_planes, across_space, distances, plane_distances
from napari_mnn.solver.neighbours import beside, median_prediction, steady_detail
from napari_mnn.solver.outliers.weights import Outliers

RELAXATION = 1.7

LONG_ROUNDS = (0, 3)
"""Rounds that open with long steps, since short ones barely move a pixel that is mostly missing."""

PATIENCE = (0, 0.1, 0.25, 0.45), (1, 2, 2, 1)
"""Rates of random impulses, and what the movement is divided by there. Impulses near the truth keep
changing sides to no effect; only where they are about half of all values is that still progress."""


class Fit(NamedTuple):
    """Where a round ends. `step` is by plane, in squared units of the values."""

    predicted: Array
    weight: Array
    closeness: Array
    step: Array
    smoothness: Array


class Rounds:
    def __init__(self, batch: Batch, judge: Outliers | None) -> None:
        self._xp = xp = namespace(batch.values)
        self._values, self._judge = batch.values, judge
        self._gaps = not bool(xp.all(batch.observed))
        self._weight, self._estimate = _start(batch, judge)
        self._prior = Prior(self._estimate)
        # The splitting's state, and how far that is from the data's proximal point.
        self._v, self._dual = self._estimate * 1, xp.zeros_like(self._estimate)

    def advance(self, number: int) -> tuple[Fit, NDArray[Any]]:
        """Run a round. Also returns, by tile, how far it moved the estimate."""
        xp, prior, values, weight = self._xp, self._prior, self._values, self._weight
        known, before = plane_mean(weight), prior.step
        prior.learn(self._estimate, known, settled=min(1, number / 8))
        if before is not None:
            self._shorten(by_plane(xp.clip(prior.step / before, None, 1), values))
        leverage = by_plane(prior.leverage, values)
        pull = weight * (1 - leverage)
        pull += leverage
        pull = xp.divide(weight, pull, out=pull)
        if self._gaps and number in LONG_ROUNDS:
            for power in range(12, 0, -1):
                self._split(pull, 1, 2.0**power)
                self._shorten(0.5)
        predicted = self._split(pull, 2)
        predicted += leverage * self._dual
        if self._judge is not None:
            self._weight = self._judge.weigh(predicted)
        previous, self._estimate = self._estimate, predicted + self._weight * (values - predicted)
        step = prior.step * prior.units**2
        closeness = weight if self._judge is None else self._judge.closeness
        fit = Fit(predicted, self._weight, closeness, by_plane(step, values), prior.smoothness)
        moved = _movement(self._estimate - previous, prior.leverage * step, known)
        return fit, moved if self._judge is None else moved / np.interp(self._judge.rate, *PATIENCE)

    def may_stop(self, number: int) -> bool:
        return not self._gaps or number >= LONG_ROUNDS[-1]

    def _shorten(self, factor: Any) -> None:
        """Keep the dual variable, v - z over the step, as the step shrinks."""
        self._v += self._dual * (factor - 1)
        self._dual *= factor

    def _split(self, pull: Array, steps: int, longer: float = 1) -> Array:
        """Douglas–Rachford steps. Returns the penalty's proximal point."""
        v = self._v
        for _ in range(steps):
            reflected = self._values - v
            reflected *= pull
            z = v + reflected
            reflected += z
            x = self._prior.shrink(reflected, longer)
            z -= x
            z *= RELAXATION
            v -= z
        self._dual = v - self._values
        self._dual *= pull
        return x


def _movement(change: Array, variance: Array, known: Array) -> NDArray[Any]:
    """The size of a change against the error of a prediction, by tile."""
    square = flat(change * change)
    square *= known / variance
    # Capped, so that a few values which keep changing sides do not hold up the tile.
    return to_numpy(tile_mean(square.clip(0, 1)) ** 0.5 / (1 + tile_mean(known))).ravel()


def _start(batch: Batch, judge: Outliers | None) -> tuple[Array, Array]:
    """The first weights and estimate, from neighbours alone."""
    apart, weight = plane_distances(batch.planes), real(batch.observed)
    if judge is not None:
        filled = _rough_fill(batch, judge.inlier)
        weight = judge.start(median_prediction(batch.values, batch.observed, filled, apart))
    spatial = beside(_rough_fill(batch, weight))
    detail = batch.values - spatial
    if judge is not None:
        weight = judge.find_targets(detail)
    guess = spatial + steady_detail(detail, weight, apart)
    return weight, guess + weight * (batch.values - guess)


def _rough_fill(batch: Batch, weight: Array) -> Array:
    """Blend each value, by its weight, with a weighted mean of those nearest to it."""
    values = batch.values
    if bool(namespace(values).all(weight == 1)):
        return values
    space = [like((1 + (distances(n) / 0.7) ** 2) ** -3, values) for n in values.shape[2:]]
    stack = like((1 + plane_distances(batch.planes) ** 2) ** -2.0, values)
    total, count = (across_planes(stack, across_space(space, a)) for a in (values * weight, weight))
    total /= count + 1e-20
    return total * (1 - weight) + weight * values
