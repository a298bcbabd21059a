"""Empirical Wiener filters: one for a whole tile, and local ones across scales."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, by_plane, flat, like, namespace, plane_mean, split
from napari_mnn.solver.filters import Matrix, across_planes, across_space, averaging, dct
from napari_mnn.solver.local import Frame, Run, Windows, principal_runs
from napari_mnn.solver.noise.model import Noise, power

PILOT = Windows(16, side=8, along=1, across=0.63)
FINAL = Windows(16, side=6, along=0.75, across=0.5)

LEVELS, SMALLEST = 2, 16
"""Planes are halved this often, while they are at least this wide."""

WEAKEST = 0.4
"""A principal component is filtered if the guide has this many noise variances in it, for each
plane of its run. That compresses a long tile to the few that matter."""


class Estimate(NamedTuple):
    """`error` is the expected squared error of each plane, as a share of its noise."""

    values: Array
    error: Array


def stationary_wiener(tile: Array, stack: Matrix, space: Sequence[Matrix]) -> Array:
    """Filter noise of unit variance in the DCT of the whole tile, by its smoothed spectrum."""

    def apply(matrices: Sequence[Matrix], array: Array) -> Array:
        along, *across = (like(matrix, array) for matrix in matrices)
        return across_planes(along, across_space(across, array))

    def outer(vectors: Sequence[Matrix]) -> Array:
        return reduce(lambda a, b: a[..., None] * b, (like(v, tile) for v in vectors))

    bases, near = zip(*((dct(n), _near_frequencies(n)) for n in tile.shape[1:]), strict=True)
    spectrum = apply(bases, tile)
    noise = outer(list(map(power, bases, (stack, *space), strict=True)))
    energy = apply(near, spectrum * spectrum / noise)
    scatter = outer([np.vecdot(rows, rows) ** 0.5 for rows in near])
    spectrum *= (1 - (1 + 3 * scatter) / (energy + 1e-9)).clip(0, 1)
    return apply([basis.T for basis in bases], spectrum)


@lru_cache(16)
def _near_frequencies(length: int) -> Matrix:
    """A mean over frequencies that differ by about a third."""
    octave = np.log(np.arange(length) + 0.5)
    apart = np.abs(octave[:, None] - octave) / 0.3
    return averaging(np.exp(-(apart**2) / 2) * (apart < 4))


def local_wiener(
    tile: Array, noise: Noise, guide: Array, planes: NDArray[np.intp], first: bool
) -> Estimate:
    """Shrink in windows of principal components × DCT, from coarse to fine.

    The components are those of `guide`, over the whole tile and over short runs; the set with the
    smaller expected error counts for more. A `first` pass judges by the energy of `tile` around
    each coefficient, and a later one by that of `guide`.
    """
    windows, gram = PILOT if first else FINAL, flat(guide) @ flat(guide).mT
    sets = [principal_runs(gram, planes, windows._replace(run=len(planes)))]
    sets += [principal_runs(gram, planes, windows)] * (len(planes) > windows.run)
    sets, lost = zip(*(_compressed(runs, gram) for runs in sets), strict=True)
    lost = [by_plane(energy, tile) / flat(tile).shape[2] for energy in lost]

    def solve(tile: Array, noise: Noise, guide: Array, levels: int) -> Estimate:
        frame = Frame(tile.shape[2:], windows)
        found = [_shrink(tile, noise, None if first else guide, frame, runs) for runs in sets]
        found = [
            Estimate(values, error + e) for (values, error), e in zip(found, lost, strict=True)
        ]
        trust = averaging(np.array([[float(each.error.mean()) + 1e-9 for each in found]]) ** -3)
        values, error = (
            sum(map(mul, trust[0].tolist(), parts, strict=True))
            for parts in zip(*found, strict=True)
        )
        if levels and min(tile.shape[2:]) >= SMALLEST:
            down, up = zip(*map(_halving, tile.shape[2:]), strict=True)
            small = [across_space([like(m, tile) for m in down], a) for a in (tile, guide, values)]
            coarse = solve(small[0], noise.filtered(down), small[1], levels - 1).values
            values = values + across_space([like(m, tile) for m in up], coarse - small[2])
        return Estimate(values, error)

    return solve(tile, noise, guide, LEVELS)


def _compressed(runs: list[Run], gram: Array) -> tuple[list[Run], Array]:
    """With only their strongest components. Also returns the energy that each plane loses."""
    xp, kept, lost = namespace(gram), [], 0 * gram[..., 0]
    for planes, forward, backward in runs:
        energy = xp.vecdot(forward @ gram[0][planes][:, planes], forward).clip(0, None)
        weak = min(int((energy <= WEAKEST * energy.shape[1]).sum()), energy.shape[1] - 1)
        kept.append(Run(planes, forward[:, weak:], backward[..., weak:]))
        lost[:, planes] += xp.vecdot((backward * forward.mT)[..., :weak], energy[:, None, :weak])
    return kept, lost


def _shrink(
    tile: Array, noise: Noise, guide: Array | None, frame: Frame, runs: Sequence[Run]
) -> Estimate:
    xp = namespace(tile)
    values, error = xp.zeros_like(tile), xp.zeros_like(plane_mean(tile))
    spectra = list(map(power, frame.rows, noise.space, strict=True))
    spread = [like(matrix, tile) for matrix in frame.spreading(spectra)]
    pooled = replace(noise, variance=frame.window_means(noise.variance))
    scatter = 1 + 4 * frame.scatter(tile)  # well above what noise alone reaches
    for planes, forward, backward in runs:
        noisy, variances = across_planes(forward, tile[:, planes]), pooled.mixed(forward[0], planes)
        guides = None if guide is None else across_planes(forward, guide[:, planes])
        errors = xp.zeros_like(plane_mean(noisy))
        for few in split(noisy.shape[1], noisy.shape[1] // 8 + 1):  # which stay in the cache
            coefficients = frame.analyse(noisy[:, few])
            variance = across_space(spread, variances.variance[:, few])
            if guides is None:
                gain = frame.energy_near(coefficients / xp.sqrt(variance))
                gain = (1 - scatter / (gain + 1e-9)).clip(0, 1)
            else:
                gain = frame.analyse(guides[:, few])
                gain *= gain
                gain /= gain + variance
            coefficients *= gain
            noisy[:, few], errors[:, few] = frame.build(coefficients), plane_mean(gain * variance)
        values[:, planes] += across_planes(backward, noisy)
        error[:, planes] += (backward * forward.mT) @ errors
    return Estimate(values, by_plane(error, tile))


@lru_cache(16)
def _halving(length: int) -> tuple[Matrix, Matrix]:
    """To the lower half of the DCT, and back with its lowest frequencies (Facciolo et al. 2017)."""
    half = (length + 1) // 2
    fade = np.cos(np.pi / 2 * (2 * np.arange(half) / half - 0.6).clip(0, 1)) ** 2
    low = dct(length)[:half]
    return dct(half).T @ low, low.T @ (fade[:, None] * dct(half))
