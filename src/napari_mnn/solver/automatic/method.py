"""The method behind `restore`: rounds of weighted solves, a decision, and a local step."""

import math
from dataclasses import dataclass, replace

from napari_mnn.solver.arrays import Array, namespace, real, tile_mean, to_numpy
from napari_mnn.solver.automatic.rounds import Fit, Rounds
from napari_mnn.solver.batch import Batch, Callbacks, Solution
from napari_mnn.solver.local import sharpen
from napari_mnn.solver.motion import Motion, find_shifts
from napari_mnn.solver.outliers.decision import decide
from napari_mnn.solver.outliers.mixture import Mixture
from napari_mnn.solver.summary import Convergence

MAX_ROUNDS, WINDOW_ROUNDS = 40, 2
"""For a tile, and for a window around one fault, whose verdict more rounds do not change."""

TOLERANCE = 0.022
"""Stop when a round moves the estimate by this share of the error of a prediction."""

ROUGH = 4
"""Among gaps, a first solve at this many tolerances judges, and a second fills from the verdict."""


@dataclass(frozen=True)
class Automatic:
    """The options of `restore` that concern the repair. Denoised fills need no `polish`."""

    outliers: bool
    sensitivity: float
    defects: bool
    polish: bool
    rounds: int = MAX_ROUNDS

    def __call__(self, batch: Batch, callbacks: Callbacks) -> Solution:
        convergence, estimate, fit = self._repair(batch, callbacks.part(0, 0.9))
        held = fit.weight >= 0.5
        estimate = _sharpened(batch, estimate, fit) if self.polish else estimate
        for tile in range(len(estimate)) if self.polish and batch.has_gaps else ():
            one = slice(tile, tile + 1)
            estimate[one] = _along_motion(batch, estimate[one], fit.weight[one], callbacks)
        estimate = estimate.clip(batch.lowest, batch.highest)
        smoothness = to_numpy(fit.smoothness)
        return convergence.solution(
            batch, estimate, batch.observed & ~held, held, smoothness=smoothness
        )

    def _repair(self, batch: Batch, callbacks: Callbacks) -> tuple[Convergence, Array, Fit]:
        """Returns the estimate, and the last fit with the weights that were decided on."""
        judge = Mixture(batch, self.defects) if self.outliers else None
        weight = real(batch.observed) if judge is None else judge.inlier
        twice = judge is not None and batch.has_gaps
        rounds = Rounds(batch, weight, judge)
        convergence, fit = _converge(batch, rounds, callbacks, ROUGH if twice else 1, self.rounds)
        predicted, weight = fit.predicted, fit.weight
        if judge is not None:
            variance = fit.variance / self.sensitivity
            weight, features = decide(batch, judge, predicted, weight, variance)
            shaped = predicted + features
            if twice:
                convergence, fit = _converge(batch, Rounds(batch, weight), callbacks)
            predicted = namespace(weight).where(features == 0, fit.predicted, shaped)
        return (
            convergence,
            predicted + weight * (batch.values - predicted),
            fit._replace(weight=weight),
        )


def _converge(
    batch: Batch, rounds: Rounds, callbacks: Callbacks, slack: float = 1, most: int = MAX_ROUNDS
) -> tuple[Convergence, Fit]:
    convergence = Convergence(batch, most)
    while True:
        fit, moved = rounds.advance()
        if convergence.record(moved, slack * TOLERANCE if rounds.may_stop else -1, *fit):
            return convergence, Fit(*convergence.kept)
        callbacks.tick(rounds.count / (rounds.count + 4))


def _sharpened(batch: Batch, estimate: Array, fit: Fit) -> Array:
    """Sharpen the fills where much is filled and enough is known."""
    xp, known = namespace(estimate), tile_mean(fit.weight)
    share = xp.clip(3.5 * known, None, 0.8) * (known < 0.97)
    if not bool(xp.any(share > 0)):
        return estimate
    sharper = sharpen(estimate, fit.weight >= 0.5, fit.step, batch.planes)
    return estimate + share * (sharper - estimate)


def _along_motion(batch: Batch, estimate: Array, weight: Array, callbacks: Callbacks) -> Array:
    """Fill one tile again if its planes move, with each moved back by whole pixels."""
    shifts = find_shifts(to_numpy(estimate), batch.planes).round()
    if not shifts.any():
        return estimate
    motion = Motion(shifts, estimate.shape[2:], batch.planes)
    values, known = motion.mirrored(estimate), motion.weights(weight)
    still = replace(batch, values=values, observed=known >= 0.5, spread=batch.spread[:1])
    fit = _converge(still, Rounds(still, known), callbacks.part(0.9, 0.9))[1]
    filled = motion.undo(_sharpened(still, fit.predicted + known * (values - fit.predicted), fit))
    return filled + weight * (estimate - filled)


def default_tiles(
    extent: tuple[int, ...], channels: int, denoise: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The size and the overlap of tiles: small, as rank is lower locally, but mostly pixels."""
    length, *space = extent
    planes = length * channels
    side = {1: 256, 2: 96 if planes < 8 else 64 if planes <= 40 else 52, 3: 20}[len(space)]
    side = max(side, 64) if denoise and len(space) == 2 else side
    pixels = math.prod(min(n, side) for n in space)
    depth = max(min(64, pixels // 6) // channels, min(16, 256 // channels), 1)
    depth = max(depth, 400 // channels) if denoise else depth
    along, across = (16, 12) if denoise else (12, 6)  # a seam would show in a denoised background
    return (depth, *[side] * len(space)), (along, *[4 if len(space) == 3 else across] * len(space))
