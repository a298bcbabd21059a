"""The method behind `restore`: rounds of weighted solves, a decision, and a local step."""

import math
from dataclasses import dataclass

import numpy as np

from napari_mnn.solver.arrays import Array, namespace, real, tile_mean, to_numpy
from napari_mnn.solver.automatic.rounds import Fit, Rounds
from napari_mnn.solver.batch import Batch, Runtime, Solution
from napari_mnn.solver.local import sharpen
from napari_mnn.solver.noise.removal import remove_noise
from napari_mnn.solver.noise.variance import noise_variance
from napari_mnn.solver.outliers.decision import decide
from napari_mnn.solver.outliers.mixture import Mixture
from napari_mnn.solver.summary import Outcome

MAX_ROUNDS = 40
TOLERANCE = 0.022
"""Stop when a round moves the estimate by this share of the error of a prediction."""

ROUGH = 4
"""Among gaps, a first solve at this many tolerances judges, and a second fills from the verdict."""


@dataclass(frozen=True)
class Automatic:
    """The options of `restore` that concern the method."""

    outliers: bool
    sensitivity: float
    defects: bool
    denoise: bool
    gain: float | None
    offset: float | None

    def __call__(self, batch: Batch, runtime: Runtime) -> Solution:
        judge = Mixture(batch, self.defects) if self.outliers else None
        weight = real(batch.observed) if judge is None else judge.inlier
        twice = judge is not None and batch.has_gaps
        outcome, fit = _converge(
            batch, Rounds(batch, weight, judge), runtime, ROUGH if twice else 1
        )
        predicted, weight = fit.predicted, fit.weight
        if judge is not None:
            variance = fit.variance / self.sensitivity
            weight, features = decide(batch, judge, predicted, weight, variance)
            shaped = predicted + features
            if twice:
                outcome, fit = _converge(batch, Rounds(batch, weight), runtime)
            predicted = namespace(weight).where(features == 0, fit.predicted, shaped)
        estimate = predicted + weight * (batch.values - predicted)
        figures = {"smoothness": to_numpy(fit.smoothness)}
        runtime.tick(0.7)
        if self.denoise:
            variance, gain = noise_variance(batch, estimate, weight, self.gain, self.offset)
            estimate = remove_noise(batch, estimate, variance, weight)
            mean = to_numpy(tile_mean(variance)).ravel()
            figures["noise_level"] = np.sqrt(mean) * batch.spread
            figures["gain"] = to_numpy(gain).ravel() * batch.spread
        else:
            estimate = _finish_fills(batch, estimate, weight, fit.step)
        held = weight >= 0.5
        return outcome.solution(estimate, batch.observed & ~held, held, **figures)


def _converge(
    batch: Batch, rounds: Rounds, runtime: Runtime, slack: float = 1
) -> tuple[Outcome, Fit]:
    outcome = Outcome(batch, MAX_ROUNDS)
    while True:
        fit, moved = rounds.advance()
        if outcome.record(moved, slack * TOLERANCE if rounds.may_stop else -1, *fit):
            return outcome, Fit(*outcome.kept)
        runtime.tick(0.7 * rounds.count / (rounds.count + 4))


def _finish_fills(batch: Batch, estimate: Array, weight: Array, step: Array) -> Array:
    """Sharpen them where much is filled and enough is known, and clip them as the data is."""
    xp = namespace(estimate)
    known = tile_mean(weight)
    share = xp.clip(3.5 * known, None, 0.8) * (known < 0.97)
    if bool(xp.any(share > 0)):
        sharper = sharpen(estimate, weight >= 0.5, step, batch.planes)
        estimate = estimate + share * (sharper - estimate)
    return estimate.clip(batch.lowest, batch.highest)


def default_tiles(
    extent: tuple[int, ...], channels: int, denoise: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The size and the overlap of tiles: small, as rank is lower locally, but mostly pixels."""
    length, *space = extent
    planes = length * channels
    side = {1: 256, 2: 96 if planes < 8 else 64 if planes <= 40 else 52, 3: 20}[len(space)]
    pixels = math.prod(min(n, side) for n in space)
    depth = max(min(64, pixels // 6) // channels, min(16, 256 // channels), 1)
    along, across = (16, 12) if denoise else (12, 6)  # a seam would show in a denoised background
    return (depth, *[side] * len(space)), (along, *[4 if len(space) == 3 else across] * len(space))
