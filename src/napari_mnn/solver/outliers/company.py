"""Whether a doubted value has company: neighbours that miss their predictions alike."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, like, namespace, per_tile, real, to_numpy
from napari_mnn.solver.filters import Matrix, across_planes
from napari_mnn.solver.neighbours import BRIEF, Offsets, around

SPARSE, DENSE = 0.005, 0.03
"""Chances of a like neighbour. Below the first, two are company enough. Above the second, counting
them cannot tell a spot from a chance cluster, and `spots` goes by its shape."""

LIKE = 0.6
"""The chance that two outliers, of those that land anywhere, are alike."""

SIDES, CORNERS = 0.5, 0.25
"""Errors within such a ratio are alike: a little under a spot's sides and corners, for σ = 1."""

COINCIDENCE = 5e-6
"""The share of values that may be outliers and yet have enough company, by chance, to stay."""

RUN, CLOSE, RUN_COINCIDENCE = 8, 0.3, 1e-7
"""Among dense outliers, a run reaches this far each way, and its errors agree to this share."""


def in_company(error: Array, doubted: Array, chance: NDArray[np.float64]) -> tuple[Array, Array]:
    """The flat positions of doubted values whose error is spread, and of those where it lasts.

    `chance` is, by tile, how likely a neighbour is to be a like outlier of its own. The more
    outliers there are, the more company it takes.
    """
    xp = namespace(error)
    if chance.max() > DENSE:
        doubted = doubted & (per_tile(chance, error) <= DENSE)
    (positions,) = xp.nonzero(doubted.reshape(-1))
    if positions.shape[0] == 0:
        return positions, positions
    tile = positions // math.prod(error.shape[1:])
    ring = 3 ** (error.ndim - 2) - 1
    offsets = _beside(error.ndim - 2) + _along(BRIEF, error.ndim - 2)
    at, inside = around(positions, error.shape, offsets)
    own = error.reshape(-1)[positions]
    ratio = like(np.where(chance < SPARSE, SIDES, CORNERS), error)[tile]
    alike = error.reshape(-1)[at] - own * (1 / ratio + ratio) / 2
    alike = inside & (xp.abs(alike) < xp.abs(own) * (1 / ratio - ratio) / 2)
    beside, along = xp.sum(alike[:ring], axis=0), xp.sum(alike[ring:], axis=0)
    needs = xp.asarray(_needs(chance, ring, to_numpy(tile), to_numpy(beside)), device=error.device)
    spread = beside >= needs[0][tile]
    if bool(xp.any(spread)):  # the rim of a cluster has less company than its core
        core = xp.zeros_like(doubted).reshape(-1)
        core[positions[spread]] = True
        spread |= xp.any(core[at[:ring]] & alike[:ring], axis=0)
    return positions[spread], positions[along >= needs[1][tile]]


def in_a_run(error: Array, far: Array, rate: NDArray[np.float64], apart: Matrix) -> Array:
    """The flat positions of `far` values whose pixel, in nearby planes, is too often far off, and
    too often by the same amount, for outliers at this `rate`. Only tiles with dense ones count.
    """
    xp = namespace(error)
    least = [_enough(2 * RUN, BRIEF, p * CLOSE, RUN_COINCIDENCE) for p in rate]
    crowd = across_planes(like(apart <= RUN, error), real(far))
    crowded = crowd > per_tile(np.where(LIKE * rate > DENSE, least, np.inf), error)
    (positions,) = xp.nonzero((far & crowded).reshape(-1))
    at, inside = around(positions, error.shape, _along(RUN, error.ndim - 2))
    own, others = error.reshape(-1)[positions], inside & far.reshape(-1)[at]
    alike = others & (xp.abs(error.reshape(-1)[at] - own) < CLOSE * xp.abs(own))
    planes, crowd, alike = (to_numpy(xp.sum(a, axis=0)) for a in (inside, others, alike))
    p = rate[to_numpy(positions) // math.prod(error.shape[1:])]
    chance = p * _binomial(planes, crowd, p) * _binomial(crowd, alike, CLOSE)
    unlikely = (chance < RUN_COINCIDENCE) & (crowd > p * planes) & (alike > CLOSE * crowd)
    return positions[xp.asarray(unlikely, device=error.device)]


def _binomial(trials: NDArray[np.intp], hits: NDArray[np.intp], chance: Any) -> Any:
    factorial = np.cumprod(np.arange(2 * RUN + 1.0).clip(1))
    ways = factorial[trials] / factorial[hits] / factorial[trials - hits]
    return ways * chance**hits * (1 - chance) ** (trials - hits)


def _along(reach: int, dimensions: int) -> Offsets:
    """To a value's pixel in the nearest planes."""
    return tuple((step, *[0] * dimensions) for step in range(-reach, reach + 1) if step)


def _beside(dimensions: int) -> Offsets:
    """To the pixels around a value."""
    return tuple((0, *s) for s in itertools.product((-1, 0, 1), repeat=dimensions) if any(s))


def _needs(
    chance: NDArray[np.float64], ring: int, tile: NDArray[np.intp], beside: NDArray[np.intp]
) -> list[list[int]]:
    """By tile, how many like neighbours it takes in space, and how many along the stack."""
    # Real clusters among the doubted values are no sign of more outliers.
    lonely, doubted = (np.bincount(tile, weights, len(chance)) for weights in (beside < 2, None))
    expected = (1 - chance) ** (ring - 1) * (1 + (ring - 1) * chance)
    likely = chance * np.minimum(1, lonely / doubted.clip(1) / expected)
    return [
        [_enough(ring, 2, p, COINCIDENCE) for p in likely],
        [_enough(2 * BRIEF, BRIEF, p**0.6, 3e-6) for p in likely],  # outliers last too
    ]


def _enough(neighbours: int, least: int, chance: float, allowed: float) -> int:
    counts = range(least, neighbours + 1)
    enough = (k for k in counts if math.comb(neighbours, k) * chance ** (k + 1) < allowed)
    return next(enough, neighbours + 1)
