"""The variance of dense noise: a level for each plane, plus shot noise that grows with light."""

import numpy as np

from napari_mnn.solver.arrays import Array, flat, like, namespace, per_tile
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import across_space, blurred, dct, laplacian, unshared


def noise_variance(
    batch: Batch, filled: Array, weight: Array, gain: float | None, offset: float | None
) -> tuple[Array, Array]:
    """The variance of each value of `filled`, of which `weight` is measured, and each tile's gain.

    The variance is linear in the light. Its slope, the gain, is shared by the planes.
    """
    xp = namespace(filled)
    square = flat(_unexplained(filled) ** 2)
    square /= xp.mean(flat(weight), axis=2, keepdims=True) + 1e-3
    light = flat(blurred(filled, 1.06))
    mean_light = xp.mean(light, axis=2, keepdims=True)
    light -= mean_light
    level = xp.mean(square, axis=2, keepdims=True) + 1e-10
    least = level / 20
    if gain is None:
        level, slope = _fit_line(square, light, level, least)
    else:
        slope = per_tile(gain / batch.spread, light)
        dark = (batch.centre.reshape(level.shape) - (offset or 0)) / batch.spread[:, None, None]
        level = xp.maximum(level, slope * (mean_light + like(dark, light)))
    return xp.maximum(level + slope * light, least).reshape(filled.shape), slope


def _fit_line(square: Array, light: Array, level: Array, least: Array) -> tuple[Array, Array]:
    """Reweighted least squares, with the squares capped so that edges count for little."""
    xp = namespace(square)
    variance = level + 0 * light
    for _ in range(3):
        capped = xp.minimum(square, 12 * variance)
        trust = (xp.min(least, axis=1, keepdims=True) / variance) ** 2 + 1e-20
        total = xp.sum(trust, axis=2, keepdims=True)
        centre = xp.vecdot(trust, light)[..., None] / total
        lever = trust * (light - centre)
        rise, run = (xp.sum(xp.vecdot(lever, a), axis=1)[:, None, None] for a in (capped, light))
        slope = xp.clip(
            rise / (xp.abs(run) + 1e-6 * xp.sum(total * least, axis=1)[:, None]), 0, None
        )
        level = xp.vecdot(trust, capped)[..., None] / total - slope * centre
        variance = xp.maximum(level + slope * light, least)
    return level, slope


def _unexplained(planes: Array) -> Array:
    """The finest detail that the other planes cannot predict, scaled to the noise's variance."""
    count, space = planes.shape[1], planes.shape[2:]
    roughness = laplacian(space)
    fine = roughness >= np.quantile(roughness, 0.4)
    detail = across_space([like(dct(n), planes) for n in space], planes) * like(fine, planes)
    spare = fine.sum()
    if spare > 1.5 * count:
        detail = unshared(detail)
        spare -= count - 1
    detail *= float(fine.size / spare) ** 0.5
    return across_space([like(dct(n).T, planes) for n in space], detail)
