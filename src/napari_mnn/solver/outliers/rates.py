"""How common outliers are: one rate for a tile, except in *heavy* planes, which have far more."""

import functools
import math
import operator

import numpy as np

from napari_mnn.solver.arrays import (
    Array,
    by_plane,
    flat,
    like,
    namespace,
    per_tile,
    plane_mean,
    real,
    tile_mean,
)
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import coprime_stride
from napari_mnn.solver.neighbours import shifted

COMMON = 0.005
"""Below this share, outliers are judged one by one, and a spot has company enough to be kept."""

FIRST_RATE, STEPS = 0.3, 5
"""Where expectation-maximisation starts, and its steps in a round."""

TILE_SAMPLES, PLANE_SAMPLES, FEW = 5000, 300, 10
"""The values from which a rate is fitted. FEW more count as inliers, so small planes stay light."""


class Rates:
    """The rates of outliers of three kinds: anywhere in the range, pepper, and salt.

    Attributes
    ----------
    tile
        Tiles × kinds × 1.
    heavy
        Tiles × kinds × planes, and zero where a plane is like the rest of its tile.
    """

    def __init__(self, batch: Batch, plain: Array, piles: list[Array]) -> None:
        self._xp = xp = namespace(plain)
        values, count = batch.values, len(plain)
        self._stride = coprime_stride(math.prod(values.shape[1:]), TILE_SAMPLES)
        self._plain, self._gross = plain, flat(per_tile(batch.span / 4, values)) ** 2
        self._kinds = xp.stack([real(self._sample(kind)) for kind in (plain, *piles)], axis=1)
        self._shares = self._kinds / (xp.sum(self._kinds, axis=(1, 2), keepdims=True) + 1e-6)
        self.tile = like(np.tile([[FIRST_RATE], [0], [0]], (count, 1, 1)), values)
        self.heavy = like(np.zeros((count, 3, values.shape[1])), values)
        self._highest = xp.ones_like(self.tile)
        if any(bool(xp.any(pile)) for pile in piles):
            self._count_piles(batch.observed, piles)

    @property
    def planes(self) -> Array:
        """Tiles × kinds × planes."""
        return self._xp.maximum(self.tile, self.heavy)

    def fit(self, odds: Array, tail: Array, square: Array, first: bool, peak: float) -> None:
        """Refit to the inliers' likelihood: `peak * odds` for plain values, `tail` on the piles."""
        xp, rates = self._xp, self.tile + 1e-3
        plain, density, tail = (self._sample(array) for array in (self._plain, odds, tail))
        likely = xp.where(plain, peak * density, tail)[:, None]
        for _ in range(STEPS):
            prior = rates.mT @ self._kinds
            posterior = prior / (prior + inlier_share(rates) * likely + 1e-30)
            self.tile = rates = xp.minimum(self._shares @ posterior.mT, self._highest)
        if first or bool(xp.any(self.heavy[:, 0] > 0)):
            every = coprime_stride(flat(odds).shape[2], PLANE_SAMPLES)
            plain, odds, square = (flat(a)[..., ::every] for a in (self._plain, odds, square))
            self._fit_heavy_planes(real(plain), peak * odds, real(square > self._gross), first)

    def _sample(self, array: Array) -> Array:
        return array.reshape(array.shape[0], -1)[:, :: self._stride]

    def _count_piles(self, observed: Array, piles: list[Array]) -> None:
        """Count amid plain values, where impulses lie but saturation and true zeros are not."""
        amid = functools.reduce(operator.and_, shifted(self._plain | ~observed), observed)
        xp, pixels = self._xp, flat(amid).shape[2]
        total = plane_mean(real(amid))[..., 0] * pixels
        for kind, pile in enumerate(piles, 1):
            hits = plane_mean(real(amid & pile))[..., 0] * pixels
            share = xp.sum(self._shares[:, kind], axis=1)
            rate = (xp.sum(hits, axis=1) + share * (share < 0.5)) / (xp.sum(total, axis=1) + 1)
            self.tile[:, kind, 0], self._highest[:, kind, 0] = rate, 1.5 * rate
            own = hits / (total + FEW)
            self.heavy[:, kind] = own * _is_heavy(own, rate[:, None])

    def _fit_heavy_planes(self, plain: Array, likely: Array, gross: Array, first: bool) -> None:
        """A plane that is merely hard to predict has few gross errors, so they bound its rate."""
        xp, rate = self._xp, self.heavy[:, 0, :, None] + FIRST_RATE * first
        plain /= xp.sum(plain, axis=2, keepdims=True) + FEW
        for _ in range(STEPS):
            rate = xp.vecdot(plain, rate / (rate + (1 - rate) * likely + 1e-30))[..., None]
        rate = xp.minimum(rate, 3 * xp.vecdot(plain, gross)[..., None])
        self.heavy[:, 0] = (rate * _is_heavy(rate, self.tile[:, :1]))[..., 0]


def inlier_share(rates: Array) -> Array:
    return 1 - rates.sum(axis=1, keepdims=True).clip(0, 0.95)


def rate_of(members: Array, among: Array) -> Array:
    """The share of `among` that are `members`: in each heavy plane, and in the others together."""
    hits, total, heavy = _count(members, among)
    light = tile_mean(hits * ~heavy) / (tile_mean(total * ~heavy) + 1e-6)
    return namespace(hits).where(heavy, hits / (total + 1e-6), light)


def heavy_planes(members: Array, among: Array) -> Array:
    return _count(members, among)[2]


def _count(members: Array, among: Array) -> tuple[Array, Array, Array]:
    """Each plane's share of both, and whether it is heavy, shaped to broadcast."""
    hits, total = (by_plane(plane_mean(real(array)), members) for array in (members, among))
    tile = tile_mean(hits) / (tile_mean(total) + 1e-6)
    return hits, total, _is_heavy(hits / (total + 1e-6), tile)


def _is_heavy(plane: Array, tile: Array) -> Array:
    """Whether a plane's rate is too far above its tile's for chance."""
    return plane > tile + 0.25 * tile**0.5 + 0.03
