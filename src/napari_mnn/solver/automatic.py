"""The method behind `restore`: a weighted MNN solve that learns its own weights.

Each round refits the penalty to the current estimate (`Prior`), takes two splitting steps, reads
off a prediction of every value from all the others, and weighs the values by it (`Outliers`).
"""

import math
from dataclasses import dataclass

import numpy as np

from napari_mnn.solver.arrays import Array, by_plane, flat, like, namespace, real, to_numpy
from napari_mnn.solver.batch import Batch, Runtime, Solution
from napari_mnn.solver.filters import across_planes, across_space, distances, plane_distances
from napari_mnn.solver.local import remove_noise, sharpen
from napari_mnn.solver.neighbours import median_prediction
from napari_mnn.solver.noise import noise_variance
from napari_mnn.solver.outliers import Outliers
from napari_mnn.solver.prior import Prior
from napari_mnn.solver.review import review
from napari_mnn.solver.summary import Outcome

MAX_ROUNDS = 40
TOLERANCE = 0.025
"""Stop when a round moves the estimate by this share of the error of a prediction."""

RELAXATION = 1.7


@dataclass(frozen=True)
class Automatic:
    """The options of `restore` that concern the method."""

    outliers: bool
    sensitivity: float
    denoise: bool
    gain: float | None
    offset: float | None

    def __call__(self, batch: Batch, runtime: Runtime) -> Solution:
        xp, outcome = namespace(batch.values), Outcome(batch, MAX_ROUNDS)
        judge = Outliers(batch, self.sensitivity) if self.outliers else None
        _iterate(batch, judge, outcome, runtime)
        predicted, weight, step, smoothness, closeness = outcome.kept
        if judge is not None:
            weight = review(batch, predicted, weight, closeness, judge.plain)
        estimate = predicted + weight * (batch.values - predicted)
        held = weight >= 0.5
        figures = {"smoothness": to_numpy(smoothness)}
        if self.denoise:
            variance, gain = noise_variance(batch, estimate, weight, self.gain, self.offset)
            runtime.tick(0.7)
            estimate = remove_noise(batch, estimate, variance, weight)
            mean = to_numpy(xp.mean(flat(variance), axis=(1, 2)))
            figures["noise_level"] = np.sqrt(mean) * batch.spread
            figures["gain"] = to_numpy(gain).ravel() * batch.spread
        else:
            # Local weights pay off where much is filled, as long as there is enough to learn from.
            known = xp.mean(weight, axis=tuple(range(1, weight.ndim)), keepdims=True)
            share = xp.clip(3.5 * known, None, 0.8) * (known < 0.97)
            if bool(xp.any(share > 0)):
                estimate = estimate + share * (
                    sharpen(estimate, held, step, batch.planes) - estimate
                )
            estimate = xp.minimum(xp.maximum(estimate, batch.lowest), batch.highest)
        return outcome.solution(estimate, batch.observed & ~held, held, **figures)


def default_tiles(
    extent: tuple[int, ...], channels: int, denoise: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The size and the overlap of tiles: small, as rank is lower locally, but mostly pixels."""
    length, *space = extent
    planes = min(64, length * channels)
    side = {1: 256, 2: min(96, int((170_000 / planes) ** 0.5)), 3: 20}[len(space)]
    pixels = math.prod(min(n, side) for n in space)
    depth = max(min(64, pixels // 6) // channels, min(16, 256 // channels), 1)
    along, across = (16, 12) if denoise else (8, 8)  # a seam would show in a denoised background
    return (depth, *[side] * len(space)), (along, *[across if len(space) < 3 else 4] * len(space))


def _iterate(batch: Batch, judge: Outliers | None, outcome: Outcome, runtime: Runtime) -> None:
    xp, values = namespace(batch.values), batch.values
    weight, estimate = _start(batch, judge)
    prior, v = Prior(estimate), estimate * 1
    z, step = estimate, None
    for i in range(MAX_ROUNDS):
        known = xp.mean(flat(weight), axis=2, keepdims=True)
        prior.learn(estimate, known, settled=min(1, i / 8))
        if step is not None:
            v = z + (v - z) * by_plane(xp.clip(prior.step / step, None, 1), v)
        step, leverage = prior.step, by_plane(prior.leverage, v)
        pull = weight / (weight + leverage * (1 - weight))
        if i == 0 and not bool(xp.all(batch.observed)):
            # Long steps first: short ones would barely move a pixel that every plane lacks.
            for longer in 2.0 ** np.arange(12, 0, -1):
                _, z, v = _split(prior, values, pull, v, 1, float(longer))
                v = (z + v) / 2
        x, z, v = _split(prior, values, pull, v, 2)
        predicted = x - leverage * (z - v)
        if judge is not None:
            weight = judge.weigh(predicted)
        previous, estimate = estimate, predicted + weight * (values - predicted)
        moved, variance = flat(estimate - previous), step * prior.units**2
        moved *= moved
        moved *= known / (prior.leverage * variance)
        # Capped, so that a few values which cannot make up their minds do not hold up the tile.
        residual = np.sqrt(to_numpy(xp.mean(xp.minimum(moved, like(1, v)), axis=(1, 2))))
        state = (
            predicted,
            weight,
            by_plane(variance, v),
            prior.smoothness,
            judge.closeness if judge else weight,
        )
        if outcome.record(
            residual / (1 + to_numpy(xp.mean(known, axis=(1, 2)))), TOLERANCE, *state
        ):
            break
        runtime.tick(0.7 * i / (i + 4))


def _split(
    prior: Prior, values: Array, pull: Array, v: Array, steps: int, longer: float = 1
) -> tuple[Array, Array, Array]:
    """Douglas–Rachford steps. Returns the penalty's point x, the data's point z and the state v."""
    for _ in range(steps):
        towards = values - v
        towards *= pull
        z = v + towards
        towards += z
        x = prior.shrink(towards, longer)
        z -= x
        z *= RELAXATION
        v = v - z
    return x, v + pull * (values - v), v


def _start(batch: Batch, judge: Outliers | None) -> tuple[Array, Array]:
    """The first weights and estimate, from neighbours alone."""
    if judge is None:
        weight = real(batch.observed)
        return weight, _rough_fill(batch, weight)
    apart = plane_distances(batch.planes)
    weight = judge.start(median_prediction(batch.values, _rough_fill(batch, judge.inlier), apart))
    filled = _rough_fill(batch, weight)
    sharper = median_prediction(batch.values, filled, apart) - filled
    return weight, filled + sharper * (1 - weight) * judge.plain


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
