"""A Wiener filter learned from the tile itself, one for each group of patches that look alike."""

import itertools
import math
from functools import reduce

import numpy as np

from napari_mnn.solver.arrays import Array, flat, like, namespace, real
from napari_mnn.solver.filters import across_planes
from napari_mnn.solver.noise.model import FAINTEST, Noise

COMPONENTS, MOST_SIDE, MOST_VALUES = 10, 6, 90
"""A patch spans the strongest principal components, and as many pixels as keep it this small."""

GROUP = 40
"""About how many patches make a group."""

PLANES_FOR_ALL = 32
"""With fewer planes, not every patch is taken, so that the cost per value stays about the same."""

CAUTION = 1.5
"""The noise counts for this much more, as a group's covariance holds some of it."""


def nonlocal_bayes(noisy: Array, noise: Noise, guide: Array) -> Array:
    """Estimate the strongest components of `noisy` anew. The weaker ones stay those of `guide`."""
    xp, space = namespace(guide), guide.shape[2:]
    count = min(COMPONENTS, guide.shape[1], MOST_VALUES // 3 ** len(space))
    side = min(MOST_SIDE, int((MOST_VALUES / count) ** (1 / len(space)) + 1e-6))
    shifts = itertools.product(*(range(min(side, n)) for n in space))
    hop = max(1, min((side + 1) // 2, round((PLANES_FOR_ALL / guide.shape[1]) ** (1 / len(space)))))
    places = [max(0, n - side) // hop + 1 for n in space]
    windows = [
        (
            ...,
            *(slice(at, at + hop * (n - 1) + 1, hop) for at, n in zip(shift, places, strict=True)),
        )
        for shift in shifts
    ]
    gram = xp.astype(flat(guide) @ flat(guide).mT, xp.float64)
    basis = real(xp.linalg.eigh(gram)[1][..., -count:]).mT
    strong = across_planes(basis, guide)

    def cut(planes: Array) -> Array:
        return flat(xp.concat([planes[window] for window in windows], axis=1)).mT

    order = _grouped(cut(strong))
    tiles = xp.arange(len(guide), device=guide.device)[:, None, None]
    images = across_planes(basis, noisy), noise.mixed(basis[0]).variance, strong
    # In this basis, the values of a patch have independent noise.
    bases = [np.linalg.eigh(c[:side, :side]) for c in noise.space]
    shares, turn = (reduce(np.kron, parts) for parts in zip(*bases, strict=True))
    shares, turn = np.repeat(shares, count), np.kron(turn, np.eye(count))
    noisy, variance, strong_patches = (cut(image)[tiles, order] for image in images)
    variance = xp.mean(variance, axis=2, keepdims=True) @ like(
        turn**2 * shares.clip(FAINTEST), guide
    )
    turn = like(turn, guide)
    filtered = _wiener(noisy @ turn, variance, strong_patches @ turn) @ turn.mT
    first = xp.argsort(xp.reshape(order, (len(guide), -1)), axis=1, stable=True)
    patches = filtered.reshape(len(guide), -1, filtered.shape[3])[tiles[..., 0], first]
    patches = patches[:, _once(math.prod(places), patches.shape[1])]
    patches = patches.mT.reshape(len(guide), len(windows), count, *places)
    total, cover = xp.zeros_like(strong), xp.zeros_like(strong[:1, :1])
    for number, window in enumerate(windows):
        total[window] += patches[:, number]
        cover[window] += 1
    return guide + across_planes(basis.mT, (total - cover * strong) / cover.clip(1, len(windows)))


def _grouped(patches: Array) -> Array:
    """Tiles × groups × members: patch numbers, split again and again across their widest spread.

    A few patches are listed twice, so that the groups are of one size.
    """
    xp, (tiles, count, _) = namespace(patches), patches.shape
    splits = max(0, round(math.log2(count / GROUP)))
    listed = math.ceil(count / 2**splits) * 2**splits
    order = xp.asarray(
        np.tile(np.arange(listed) * count // listed, (tiles, 1, 1)), device=patches.device
    )
    each = xp.arange(tiles, device=patches.device)[:, None, None]
    for _ in range(splits):
        members = patches[each, order]
        members -= xp.mean(members, axis=2, keepdims=True)
        widest = xp.argmax(xp.sum(members * members, axis=2, keepdims=True), axis=3, keepdims=True)
        position = xp.take_along_axis(members, widest, axis=3)
        for _ in range(2):  # power iteration
            position = members @ (members.mT @ position)
            position /= xp.max(xp.abs(position), axis=2, keepdims=True) + 1e-30
        order = xp.take_along_axis(order, xp.argsort(position[..., 0], axis=2), axis=2)
        order = order.reshape(tiles, 2 * order.shape[1], -1)
    return order


def _once(count: int, listed: int) -> list[int]:
    """Where each patch first stands in a sorted list of them."""
    return [-(-patch * listed // count) for patch in range(count)]


def _wiener(noisy: Array, variance: Array, guide: Array) -> Array:
    """Filter tiles × groups × members × values with the covariance of each group of `guide`.

    It is solved over the members, which are fewer than the values.
    """
    xp, members = namespace(guide), guide.shape[2]
    mean, noise = (xp.mean(array, axis=2, keepdims=True) for array in (guide, variance))
    sigma = xp.sqrt(CAUTION * noise)
    noisy, guide = (xp.astype((array - mean) / sigma, xp.float64) for array in (noisy, guide))
    gram = guide @ guide.mT
    gram += xp.eye(members, dtype=xp.float64, device=guide.device) * (members + 1e-12 * gram)
    return mean + sigma * real(noisy @ guide.mT @ xp.linalg.solve(gram, guide))
