"""What the values beside a value say of it: a median prediction, and whether it has company."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, like, namespace, to_numpy
from napari_mnn.solver.filters import Matrix, across_planes, across_space, distances

BRIEF = 3
"""An outlier lasts at most this many planes."""

SIDES, CORNERS = 0.5, 0.35
"""Errors within such a ratio are alike. A spot of σ = 1 has 0.61 at its sides, 0.37 at corners."""

COINCIDENCE = 3e-7
"""The share of values that may be outliers and yet have enough company, by chance, to stay."""


def shifted(array: Array, by: int = 1) -> list[Array]:
    """The array moved each way along each spatial axis, with mirrored borders."""
    xp, moved = namespace(array), []
    for axis, length in enumerate(array.shape[2:], 2):
        if length >= 2 * by:
            for parts in (((by, 2 * by), (0, -by)), ((by, None), (-2 * by, -by))):
                pieces = [array[(*[slice(None)] * axis, slice(*part))] for part in parts]
                moved.append(xp.concat(pieces, axis=axis))
    return moved or [array, array]


def median_prediction(values: Array, filled: Array, apart: Matrix) -> Array:
    """Predict `values` from medians of `filled`, which no sharp and brief event can move.

    One guess is the median of the nearest pixels. The other adds the detail that the pixel shows
    in planes too far off to share an outlier. A value between the two is its own prediction,
    and so, nearly, is one on a curve that is smooth along the stack.
    """
    xp = namespace(values)
    spatial = _median(shifted(filled))
    beyond = np.where(apart >= BRIEF, apart, np.inf)
    nearest = np.argsort(beyond, axis=1, kind="stable")[:, :4]
    if np.isinf(np.take_along_axis(beyond, nearest, axis=1)).any():  # a very short stack
        nearest = np.argsort(np.where(apart > 0, apart, np.inf), axis=1, kind="stable")
        nearest = nearest[:, : min(4, np.isfinite(apart).sum(axis=1).min() - 1)]
    if nearest.shape[1] < 2:
        return spatial
    detail = filled - spatial
    both = spatial + _median([detail[:, planes.tolist()] for planes in nearest.T])
    guess = xp.minimum(xp.maximum(values, xp.minimum(spatial, both)), xp.maximum(spatial, both))
    bend = _sharpest_bend(values - spatial, detail)
    return xp.minimum(xp.maximum(guess, values - bend), values + bend)


def _sharpest_bend(own: Array, detail: Array) -> Array:
    """The largest second difference along the stack within a plane: at least an outlier's height."""
    xp = namespace(detail)
    bend = xp.full_like(detail, math.inf)  # unknown at the ends
    sides = detail[:, :-2] + detail[:, 2:]
    inner = xp.abs(sides - 2 * detail[:, 1:-1])
    bend[:, 2:-2] = xp.maximum(
        xp.maximum(inner[:, :-2], inner[:, 2:]), xp.abs(sides - 2 * own[:, 1:-1])[:, 1:-1]
    )
    return 1.2 * bend


def near_mode(values: Array, weight: Array, span: Array, apart: Matrix) -> Array:
    """Whether each value is close to the commonest one around it.

    Where most values are outliers a median follows them, but the inliers still form the one peak.
    """
    xp, scaled = namespace(values), values * (10 / span)
    box = [like(np.exp(-((distances(n) / 2) ** 2)), values) for n in values.shape[2:]]
    stack = like(np.exp(-((apart / 2) ** 2)), values)
    best, closeness = xp.zeros_like(values), xp.zeros_like(values)
    for level in range(-8, 9):
        member = weight / (1 + 2 * (scaled - level) ** 2) ** 2
        votes = across_planes(stack, across_space(box, member))
        closeness += (votes > best) * (member - closeness)
        best = xp.maximum(best, votes)
    return closeness


def _median(arrays: list[Array]) -> Array:
    """By a sorting network, which is far quicker than a sort for so few arrays."""
    xp, count = namespace(arrays[0]), len(arrays)
    if count == 4:  # the middle two are the greater of the minima and the lesser of the maxima
        a, b, c, d = arrays
        middle = xp.maximum(xp.minimum(a, b), xp.minimum(c, d))
        middle += xp.minimum(xp.maximum(a, b), xp.maximum(c, d))
        return middle / 2
    for sweep in range(count):
        for i in range(sweep % 2, count - 1, 2):
            arrays[i : i + 2] = xp.minimum(*arrays[i : i + 2]), xp.maximum(*arrays[i : i + 2])
    return (arrays[(count - 1) // 2] + arrays[count // 2]) / 2


def in_company(error: Array, doubted: Array, chance: NDArray[np.float64]) -> tuple[Array, Array]:
    """The flat positions of doubted values whose error is spread, and of those where it lasts.

    `chance` is, by tile, how likely a neighbour is to be a similar outlier of its own. The more
    outliers there are, the more company it takes.
    """
    xp, tiles = namespace(error), error.shape[0]
    margins = [BRIEF, *[1] * (error.ndim - 2)]
    shape = [tiles, *(n + 2 * m for n, m in zip(error.shape[1:], margins, strict=True))]
    inner = (slice(None), *(slice(m, -m) for m in margins))
    padded = xp.zeros(shape, dtype=error.dtype, device=error.device)
    marked = xp.zeros(shape, dtype=xp.bool, device=error.device)
    padded[inner], marked[inner] = error, doubted
    padded, (at,) = padded.reshape(-1), xp.nonzero(marked.reshape(-1))
    own, tile = padded[at], at // math.prod(shape[1:])
    ratio = like(np.where(chance < 0.003, SIDES, CORNERS), error)[tile]  # as the company needed
    middle, reach = own * (1 / ratio + ratio) / 2, xp.abs(own) * (1 / ratio - ratio) / 2

    def alike(offset: int, among: Array = slice(None)) -> Array:
        return xp.abs(xp.take(padded, at[among] + offset) - middle[among]) < reach[among]

    def company(offsets: list[int]) -> Array:
        return sum(xp.astype(alike(offset), xp.int8) for offset in offsets)

    plane, *strides = np.cumprod([1, *shape[:1:-1]])[::-1].tolist()
    steps = itertools.product((-1, 0, 1), repeat=len(strides))
    ring = [int(np.dot(strides, step)) for step in steps if any(step)]
    spread = company(ring)
    lasting = company([plane * step for step in range(-BRIEF, BRIEF + 1) if step])
    # Real clusters among the doubted values are no sign of more outliers.
    everyone = np.bincount(to_numpy(tile), minlength=tiles)
    lonely = np.bincount(to_numpy(tile[spread < 2]), minlength=tiles) / np.maximum(everyone, 1)
    expected = (1 - chance) ** (len(ring) - 1) * (1 + (len(ring) - 1) * chance)
    chance = chance * np.minimum(1, lonely / expected + (expected < 0.5))
    needs = [
        [_needed(len(ring), 2, p, COINCIDENCE), _needed(2 * BRIEF, BRIEF, p**0.6, 10 * COINCIDENCE)]
        for p in chance
    ]
    needs = xp.asarray(needs, device=error.device)
    safe = spread >= needs[tile, 0]
    if bool(xp.any(safe)):  # the rim of a cluster has less company than its core
        core = xp.zeros_like(marked).reshape(-1)
        core[at[safe]] = True
        for offset in ring:
            (rim,) = xp.nonzero(xp.take(core, at + offset))
            safe[rim[alike(offset, rim)]] = True
    (positions,) = xp.nonzero(doubted.reshape(-1))
    return positions[safe], positions[lasting >= needs[tile, 1]]


def _needed(neighbours: int, least: int, chance: float, allowed: float) -> int:
    counts = range(least, neighbours + 1)
    enough = (k for k in counts if math.comb(neighbours, k) * chance ** (k + 1) < allowed)
    return next(enough, neighbours + 1)
