"""What the values beside a value say of it: predictions that need no model."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, like, namespace, real
from napari_mnn.solver.filters import (
    Matrix,
    across_planes,
    across_space,
    averaging,
    bell,
    distances,
    plane_distances,
)

Offsets = tuple[tuple[int, ...], ...]
"""Steps from a value: along the planes, then along each spatial axis."""

BRIEF = 3
"""Planes this far apart seldom share an impulse."""


class Vicinity:
    """Weighted sums over the 5×5 pixels around each value and its pixel in other planes.

    The value itself is left out, and so are the planes that may share its fault.
    """

    SPACE, STACK = 0.3, 0.7

    def __init__(self, apart: Matrix, array: Array) -> None:
        space = array.shape[2:]
        own = self.SPACE / (3.8 ** len(space) - 1)
        boxes = [(distances(n) <= 1) + 0.4 * (distances(n) == 2) for n in space]
        self._box = [like(own ** (1 / len(space)) * box, array) for box in boxes]
        lasting = averaging((apart >= BRIEF) * (apart < 16) * np.exp(-apart / 4))
        self._lasting = like(self.STACK * lasting - own * np.eye(len(apart)), array)

    def total(self, array: Array) -> Array:
        total = across_space(self._box, array)
        total += across_planes(self._lasting, array)
        return total


def moved(array: NDArray[Any], axis: int, lag: int) -> NDArray[Any]:
    """The value `lag` further along an axis or, where that is outside, as far the other way."""
    here = np.arange(array.shape[axis])
    there = np.where((here + lag >= 0) & (here + lag < len(here)), here + lag, here - lag)
    return array.take(there, axis, mode="clip")


def other_planes(planes: NDArray[np.intp], lag: int) -> NDArray[np.intp]:
    """Likewise along the stack, as indices: the nearest other plane of the same channel."""
    return _other_planes(planes.astype(np.intp).tobytes(), lag)


@lru_cache(256)
def _other_planes(key: bytes, lag: int) -> NDArray[np.intp]:
    planes = np.frombuffer(key, np.intp).reshape(-1, 2)
    position, apart = planes[:, 1], plane_distances(planes)
    inside = (position + lag >= position.min()) & (position + lag <= position.max())
    miss = np.abs(position - np.where(inside, position + lag, position - lag)[:, None])
    return np.asarray(np.where(apart > 0, miss + apart / 1e3, 1e9).argmin(axis=1))


class Around:
    """Reads arrays at the places of a mask over tiles × planes × space, or as `moved` from them."""

    def __init__(self, planes: NDArray[np.intp], mask: NDArray[np.bool_]) -> None:
        self.index = np.unravel_index(np.flatnonzero(mask), mask.shape)
        self._shape, self._space = mask.shape, np.array(self.index[2:])
        self._moved: dict[tuple[bytes | None, int], Any] = {}
        self._last = np.array(mask.shape[2:])[:, None] - 1
        self._planes = planes

    def inside(self, step: NDArray[np.intp]) -> NDArray[np.bool_]:
        there = self._space + step[:, None]
        return np.asarray(((there >= 0) & (there <= self._last)).all(axis=0))

    def __call__(
        self, array: NDArray[Any], step: NDArray[np.intp] | None = None, lag: int = 0
    ) -> NDArray[Any]:
        key = None if step is None else step.tobytes(), lag
        if key not in self._moved:
            tile, plane, space = *self.index[:2], self._space
            if step is not None:
                space = (space + np.outer(step, 2 * self.inside(step) - 1)).clip(0, self._last)
            plane = other_planes(self._planes, lag)[plane] if lag else plane
            self._moved[key] = np.ravel_multi_index((tile, plane, *space), self._shape)
        whole = array if array.shape == self._shape else np.broadcast_to(array, self._shape)
        return np.asarray(whole.flat[self._moved[key]])


def space_axes(array: Array) -> list[int]:
    """The spatial axes of a batch that are longer than one pixel."""
    return [axis for axis in range(2, array.ndim) if array.shape[axis] > 1]


def directions(array: Array) -> list[NDArray[np.intp]]:
    """One step along each of those axes, and along each diagonal between two."""
    units = list(np.eye(array.ndim, dtype=np.intp)[space_axes(array), 2:])
    return units + [a + sign * b for a, b in itertools.combinations(units, 2) for sign in (1, -1)]


def ring_steps(array: Array) -> list[NDArray[np.intp]]:
    """Those steps both ways: to every pixel around one."""
    return [sign * step for step in directions(array) for sign in (-1, 1)]


def touching(ndim: int, axes: Sequence[int]) -> NDArray[np.bool_]:
    """The structuring element that joins values along some axes and their diagonals."""
    joined = np.zeros((3,) * ndim, bool)
    joined[tuple(slice(None) if axis in axes else 1 for axis in range(ndim))] = True
    return joined


def flood(
    seeds: NDArray[np.bool_], joined: NDArray[np.bool_], within: NDArray[np.bool_] | None = None
) -> NDArray[np.bool_]:
    """Binary propagation `within` a mask, or else dilation. Quicker than SciPy's for few seeds."""
    found, steps = seeds.copy(), np.argwhere(joined).T[:, :, None] - 1
    front, last = np.flatnonzero(seeds), np.reshape(seeds.shape, (-1, 1, 1)) - 1
    while front.size:
        near = np.array(np.unravel_index(front, seeds.shape))[:, None] + steps
        near = np.ravel_multi_index(
            tuple(near[:, ((near >= 0) & (near <= last)).all(0)]), seeds.shape
        )
        if within is None:
            found.flat[near] = True
            break
        front = np.unique(near[within.flat[near] & ~found.flat[near]])
        found.flat[front] = True
    return found


def rough_fill(values: Array, weight: Array, planes: NDArray[np.intp]) -> Array:
    """Blend each value, by its weight, with a weighted mean of those nearest to it."""
    if bool(namespace(values).all(weight == 1)):
        return values
    space = [like((1 + (distances(n) / 0.7) ** 2) ** -3, values) for n in values.shape[2:]]
    stack = like((1 + plane_distances(planes) ** 2) ** -2.0, values)
    total, count = (across_planes(stack, across_space(space, a)) for a in (values * weight, weight))
    total /= count + 1e-20
    return total * (1 - weight) + weight * values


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
    return median_of(shifted(array))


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
    both = spatial + median_of(details)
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


def median_of(arrays: list[Array]) -> Array:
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
