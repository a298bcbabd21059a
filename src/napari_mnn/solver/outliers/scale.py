"""How far an inlier typically lies from its prediction, place by place."""

from napari_mnn.solver.arrays import Array, by_plane, flat, namespace, plane_mean
from napari_mnn.solver.filters import coprime_stride
from napari_mnn.solver.neighbours import Vicinity

PLANE = 0.15
"""The say of a value's whole plane, beside that of its vicinity."""


def local_variance(vicinity: Vicinity, square: Array, weight: Array, floor: Array) -> Array:
    """The weighted mean of squared errors around each value, that value left out."""
    energy = weight * square
    plane = by_plane(plane_mean(energy) / (plane_mean(weight) + 1e-10), square) + floor + 1e-12
    energy /= plane
    variance = abs(vicinity.total(energy) + PLANE)  # rounding can leave less than nothing
    variance /= vicinity.total(weight) + PLANE
    variance *= plane
    variance += floor
    return variance


def tamed(square: Array, weight: Array, floor: Array) -> Array:
    """Weights that keep gross errors out of the scale while none is known to be an outlier."""
    xp, every = namespace(square), coprime_stride(flat(square).shape[2], 200)
    trusted = flat(weight)[..., ::every]
    ordered = xp.sort(flat(square)[..., ::every] + 1e13 * (1 - trusted), axis=2)
    rank = xp.astype(0.6 * xp.sum(trusted, axis=2, keepdims=True), xp.int64)
    typical = xp.clip(xp.take_along_axis(ordered, rank, axis=2), None, 1)
    size = (square / (30 * (by_plane(typical, square) + floor + 1e-12))).clip(0, 1e9)
    return weight / (1 + size * size)
