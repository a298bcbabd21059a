"""Linear filters on small tiles, as one matrix product per axis."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, by_plane, flat, like, namespace, plane_mean, real

Matrix = NDArray[np.float64]

BACKGROUND = 5
"""The σ, in pixels, over which a plane's own level and noise are averaged."""

BAND = 32
"""The rows of a banded matrix that are multiplied at a time."""


def across_space(matrices: Sequence[Array], array: Array) -> Array:
    """Multiply each spatial axis of tiles × planes × space by its own matrix."""
    *earlier, last = matrices
    shape = [*array.shape[:-1], last.shape[0]]
    array = array.reshape(array.shape[0], -1, last.shape[1]) @ last.mT
    after = last.shape[0]
    for axis, matrix in reversed(list(enumerate(earlier, 2))):
        array = matrix @ array.reshape(-1, matrix.shape[1], after)
        shape[axis] = matrix.shape[0]
        after *= matrix.shape[0]
    return array.reshape(shape)


def across_planes(matrix: Array, array: Array) -> Array:
    """Multiply the plane axis by a matrix, or by one for each tile."""
    return (matrix @ flat(array)).reshape(array.shape[0], -1, *array.shape[2:])


def along_stack(rows: Matrix, array: Array) -> Array:
    """`across_planes` for a matrix on the host, without the zeros far from its diagonal."""
    xp, planes = namespace(array), flat(array)
    if isinstance(array, np.ndarray) and rows.shape[1] > 2 * BAND:
        result = np.empty((len(array), len(rows), planes.shape[2]), array.dtype)
        for start in range(0, len(rows), BAND):
            part = slice(start, start + BAND)
            (used,) = rows[part].any(axis=0).nonzero()
            near = slice(used.min(initial=rows.shape[1]), used.max(initial=0) + 1)
            xp.matmul(real(rows[part, near]), planes[:, near], out=result[:, part])
        return result.reshape(len(array), -1, *array.shape[2:])
    return across_planes(like(rows, array), array)


def in_other_planes(planes: NDArray[np.intp], array: Array, guard: int) -> Array:
    """The mean at each pixel over the ten planes on each side that lie beyond `guard`."""
    apart = plane_distances(planes)
    return across_planes(like(averaging((apart >= guard) & (apart < guard + 10)), array), array)


def blurred(array: Array, sigma: float) -> Array:
    """The Gaussian mean around each value, within its plane."""
    return across_space([like(averaging(bell(n, sigma)), array) for n in array.shape[2:]], array)


def regression_residual(array: Array) -> Array:
    """What is left of each plane after its regression on all the others."""
    xp = namespace(array)
    gram = xp.astype(flat(array) @ flat(array).mT, xp.float64)
    eye = xp.eye(array.shape[1], dtype=xp.float64, device=array.device)
    inverse = xp.linalg.inv(gram + eye * (1e-5 * gram + 1e-12))
    return across_planes(real(inverse / xp.linalg.diagonal(inverse)[..., None]), array)


def own_detail(planes: Array) -> Array:
    """What neither the other planes nor a wide blur can say of each value."""
    own = regression_residual(planes - by_plane(plane_mean(planes), planes))
    return own - blurred(own, BACKGROUND)


def usual(square: Array) -> Array:
    """The mean of `square` around each value, to which a spot adds little."""
    capped = namespace(square).minimum(square, 9 * by_plane(plane_mean(square), square))
    return blurred(capped, BACKGROUND)


@lru_cache(64)
def dct(length: int) -> Matrix:
    """The orthonormal DCT-II, which diagonalises the Laplacian with mirrored borders."""
    k = np.arange(length)
    rows = np.cos(np.pi * k[:, None] * (k + 0.5) / length)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def laplacian(space: Sequence[int]) -> Matrix:
    """The Laplacian's eigenvalues in the DCT basis; the constant gets half the smallest."""
    axes = [2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in space]
    values = np.asarray(sum(np.ix_(*axes)))
    values.flat[0] = values[values > 0].min(initial=2) / 2
    return values


def distances(length: int) -> Matrix:
    return np.asarray(np.abs(np.arange(length)[:, None] - np.arange(length)), float)


def bell(length: int, sigma: float) -> Matrix:
    """Gaussian weights with a peak of 1. The far tails are cut, as subnormal floats are slow."""
    apart = distances(length) / sigma
    return np.asarray(np.exp(-(apart**2) / 2) * (apart < 6))


def plane_distances(planes: NDArray[np.intp]) -> Matrix:
    """How far apart planes are along the stack; infinite between colour channels."""
    apart = np.abs(planes[:, None] - planes)
    return np.where(apart[..., 0] == 0, apart[..., 1], np.inf)


def averaging(weights: NDArray[np.generic]) -> Matrix:
    """Scale each row to add up to one, unless it is empty."""
    rows = weights.astype(float)
    return np.asarray(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-30))


def coprime_stride(size: int, count: int) -> int:
    """A stride that takes about `count` of `size` values and falls in step with no axis."""
    stride = size // count + 1
    while math.gcd(stride, size) > 1:
        stride += 1
    return stride
