"""What the values beside a value say of it: predictions that need no model."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from napari_mnn.solver.arrays import Array, like, namespace, real
from napari_mnn.solver.filters import Matrix, across_planes, across_space, bell

Offsets = tuple[tuple[int, ...], ...]
"""Steps from a value: along the planes, then along each spatial axis."""

BRIEF = 3
"""An outlier lasts at most this many planes."""


def shifted(array: Array) -> list[Array]:
    """The array moved one pixel each way along each spatial axis, with mirrored borders."""
    xp, moved = namespace(array), []
    for axis, length in enumerate(array.shape[2:], 2):
        if length > 1:
            for parts in (((1, 2), (0, -1)), ((1, None), (-2, -1))):
                pieces = [array[(*[slice(None)] * axis, slice(*part))] for part in parts]
                moved.append(xp.concat(pieces, axis=axis))
    return moved or [array, array]


def around(positions: Array, shape: Sequence[int], offsets: Offsets) -> tuple[Array, Array]:
    """Flat positions in a batch of `shape`, moved by each offset, as offsets × positions.

    Also returns whether each move stays in its tile. One that does not goes the other way.
    """
    xp, at, inside = namespace(positions), positions, positions >= 0
    for stride, length, *tables in _moves(tuple(shape[1:]), offsets):
        place = positions // stride % length
        moves, fits = (xp.take(xp.asarray(t, device=at.device), place, axis=1) for t in tables)
        at, inside = at + moves, inside & fits
    return at, inside


@lru_cache(32)
def _moves(shape: tuple[int, ...], offsets: Offsets) -> list[tuple[int, int, Array, Array]]:
    """For each axis that is moved along: its stride, its length, and tables by offset and place."""
    tables = []
    for axis, (length, steps) in enumerate(zip(shape, np.array(offsets).T[..., None], strict=True)):
        here, stride = np.arange(length), math.prod(shape[axis + 1 :])
        fits = (here + steps >= 0) & (here + steps < length)
        moves = (here + np.where(fits, steps, -steps)).clip(0, length - 1) - here
        if steps.any():
            tables.append((stride, length, moves * stride, fits))
    return tables


def beside(array: Array) -> Array:
    """The median of the nearest pixels."""
    return _median(shifted(array))


def median_prediction(values: Array, observed: Array, filled: Array, apart: Matrix) -> Array:
    """Predict `values` from medians of `filled`, which no sharp and brief event can move.

    One guess is the median of the nearest pixels. The other adds the detail that the pixel shows
    in planes too far off to share an outlier. A value between the two is its own prediction,
    and so, nearly, is one on a curve that is smooth along the stack.
    """
    xp = namespace(values)
    spatial = beside(filled)
    beyond = np.where(apart >= BRIEF, apart, np.inf)
    nearest = np.argsort(beyond, axis=1, kind="stable")[:, :4]
    if np.isinf(np.take_along_axis(beyond, nearest, axis=1)).any():  # a very short stack
        nearest = np.argsort(np.where(apart > 0, apart, np.inf), axis=1, kind="stable")
        nearest = nearest[:, : min(4, np.isfinite(apart).sum(axis=1).min() - 1)]
    if nearest.shape[1] < 2:
        return spatial
    detail = filled - spatial
    details = [detail[:, planes.tolist()] for planes in nearest.T]
    if not bool(xp.all(observed)):  # a fill has no detail, so the measured ones speak for it
        seen = [real(observed[:, planes.tolist()]) for planes in nearest.T]
        pairs = list(zip(details, seen, strict=True))
        usual = (sum(d * s for d, s in pairs) + 1e-3 * detail) / (sum(seen) + 1e-3)
        details = [d * s + usual * (1 - s) for d, s in pairs]
    both = spatial + _median(details)
    guess = xp.minimum(xp.maximum(values, xp.minimum(spatial, both)), xp.maximum(spatial, both))
    bend = _sharpest_bend(values - spatial, detail)
    return xp.minimum(xp.maximum(guess, values - bend), values + bend)


def _sharpest_bend(own: Array, detail: Array) -> Array:
    """The largest second difference along the stack nearby: at least an outlier's height."""
    xp = namespace(detail)
    bend = xp.full_like(detail, math.inf)  # unknown at the ends
    sides = detail[:, :-2] + detail[:, 2:]
    inner = xp.abs(sides - 2 * detail[:, 1:-1])
    bend[:, 2:-2] = xp.maximum(
        xp.maximum(inner[:, :-2], inner[:, 2:]), xp.abs(sides - 2 * own[:, 1:-1])[:, 1:-1]
    )
    return 1.2 * bend


def steady_detail(detail: Array, weight: Array, apart: Matrix) -> Array:
    """The `detail` of each pixel in the nearest planes, as far as it keeps from plane to plane."""
    seen, near = detail * weight, like(np.exp(-apart / 2) * (apart < 24), detail)
    total, count, energy = (across_planes(near, array) for array in (seen, weight, seen * detail))
    mean = total / (count + 1e-20)
    return mean * (mean * total / (energy + 1e-20))


def near_mode(values: Array, weight: Array, span: Array, apart: Matrix) -> Array:
    """Whether each value is close to the commonest one around it.

    Where most values are outliers a median follows them, but the inliers still form the one peak.
    """
    xp, scaled = namespace(values), values * (10 / span)
    box = [like(bell(n, 2**0.5), values) for n in values.shape[2:]]
    stack = like(np.exp(-((apart / 2) ** 2)) * (apart < 8), values)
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
