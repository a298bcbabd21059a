"""Whether a doubted value has company: neighbours that miss their predictions alike."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, like, namespace, to_numpy
from napari_mnn.solver.neighbours import BRIEF

SPARSE = 0.005
"""Below this chance of a like neighbour, two of them are company enough."""

SIDES, CORNERS = 0.5, 0.25
"""Errors within such a ratio are alike: a little under a spot's sides and corners, for σ = 1."""

COINCIDENCE = 5e-6
"""The share of values that may be outliers and yet have enough company, by chance, to stay."""


def in_company(error: Array, doubted: Array, chance: NDArray[np.float64]) -> tuple[Array, Array]:
    """The flat positions of doubted values whose error is spread, and of those where it lasts.

    `chance` is, by tile, how likely a neighbour is to be a like outlier of its own. The more
    outliers there are, the more company it takes.
    """
    xp = namespace(error)
    (positions,) = xp.nonzero(doubted.reshape(-1))
    if positions.shape[0] == 0 or chance.min() > 0.2:  # no company would be enough
        return positions[:0], positions[:0]
    tile = positions // math.prod(error.shape[1:])
    padded, at, ring, run = _surroundings(error, doubted)
    own, ratio = padded[at], like(np.where(chance < SPARSE, SIDES, CORNERS), error)[tile]
    alike = xp.take(padded, (at + xp.concat([ring, run])).reshape(-1)).reshape(-1, len(at))
    alike -= own * (1 / ratio + ratio) / 2
    alike = xp.abs(alike) < xp.abs(own) * (1 / ratio - ratio) / 2
    beside, along = (
        xp.sum(part.view(xp.int8), axis=0, dtype=xp.int8)
        for part in (alike[: len(ring)], alike[len(ring) :])
    )
    needs = _needs(chance, len(ring), to_numpy(tile), to_numpy(beside))
    needs = xp.asarray(needs, device=error.device)
    spread = beside >= needs[0][tile]
    if bool(xp.any(spread)):  # the rim of a cluster has less company than its core
        core = xp.zeros(padded.shape, dtype=xp.bool, device=error.device)
        core[at[spread]] = True
        spread |= xp.any(core[at + ring] & alike[: len(ring)], axis=0)
    return positions[spread], positions[along >= needs[1][tile]]


def _surroundings(error: Array, doubted: Array) -> tuple[Array, Array, Array, Array]:
    """The errors with a margin, flattened; where in that the doubted values lie; and, as columns,
    the offsets to the pixels around a value and to its pixel in the nearest planes.
    """
    xp, device = namespace(error), error.device
    margins = [BRIEF, *[1] * (error.ndim - 2)]
    shape = [len(error), *(n + 2 * m for n, m in zip(error.shape[1:], margins, strict=True))]
    inner = (slice(None), *(slice(m, -m) for m in margins))
    padded = xp.zeros(shape, dtype=error.dtype, device=device)
    marked = xp.zeros(shape, dtype=xp.bool, device=device)
    padded[inner], marked[inner] = error, doubted
    plane, *strides = np.cumprod([1, *shape[:1:-1]])[::-1]
    ring = np.dot(
        [s for s in itertools.product((-1, 0, 1), repeat=len(strides)) if any(s)], strides
    )
    run = plane * np.r_[-BRIEF:0, 1 : BRIEF + 1]
    ring, run = (xp.asarray(offsets[:, None], device=device) for offsets in (ring, run))
    return padded.reshape(-1), xp.nonzero(marked.reshape(-1))[0], ring, run


def _needs(
    chance: NDArray[np.float64], ring: int, tile: NDArray[np.intp], beside: NDArray[np.int8]
) -> list[list[int]]:
    """By tile, how many like neighbours it takes in space, and how many along the stack."""
    # Real clusters among the doubted values are no sign of more outliers.
    lonely = np.bincount(tile, beside < 2, len(chance)) / np.bincount(tile, None, len(chance)).clip(
        1
    )
    expected = (1 - chance) ** (ring - 1) * (1 + (ring - 1) * chance)
    likely = chance * np.minimum(1, lonely / expected + (expected < 0.5))
    likely = np.where(chance > 0.2, 1, likely)
    return [
        [_enough(ring, 2, p, COINCIDENCE) for p in likely],
        [_enough(2 * BRIEF, BRIEF, p**0.6, 3e-6) for p in likely],  # outliers last too
    ]


def _enough(neighbours: int, least: int, chance: float, allowed: float) -> int:
    counts = range(least, neighbours + 1)
    enough = (k for k in counts if math.comb(neighbours, k) * chance ** (k + 1) < allowed)
    return next(enough, neighbours + 1)
