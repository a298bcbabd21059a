"""The penalty with weights that vary from place to place: for dense noise, and to sharpen fills.

The transform is still principal components × DCT, but taken in small overlapping windows, so that
an edge or a brief event raises the weights only where it is.
"""

from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, by_plane, flat, like, namespace, real, to_numpy
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import Matrix, across_planes, across_space, averaging, dct, distances
from napari_mnn.solver.neighbours import shifted

RUN = 8
"""Stack positions in a short window."""


class Frame:
    """Windows of `side` pixels and `run` stack positions, with the components of `guide`."""

    def __init__(self, guide: Array, planes: NDArray[np.intp], run: int, side: int) -> None:
        xp, (channel, position) = namespace(guide), planes.T
        in_time = np.argsort(np.lexsort((channel, position)))
        windows = _windows(len(planes), run * len(set(channel)))
        pick, blend = (like(matrix[..., in_time], guide) for matrix in windows)
        grams = pick @ (flat(guide) @ flat(guide).mT)[:, None] @ pick.mT
        vectors = real(xp.linalg.eigh(xp.astype(grams, xp.float64))[1]).mT
        self._forward = (vectors @ pick).reshape(len(guide), -1, len(planes))
        self._backward = (vectors @ blend).reshape(len(guide), -1, len(planes)).mT
        self._analyse, self._build, self._pool, self._repeat, self._blur = (
            [like(matrix, guide) for matrix in matrices]
            for matrices in zip(*(_axis_frame(n, side) for n in guide.shape[2:]), strict=True)
        )

    def analyse(self, planes: Array) -> Array:
        return across_space(self._analyse, across_planes(self._forward, planes))

    def build(self, coefficients: Array) -> Array:
        return across_planes(self._backward, across_space(self._build, coefficients))

    def energy_near(self, coefficients: Array) -> Array:
        """The mean square of each coefficient and its neighbours in place and frequency."""
        return across_space(self._blur, coefficients * coefficients)

    def scatter(self) -> Array:
        """How far `energy_near` strays on pure noise, up to a factor: more at the borders."""
        spreads = [(blur * blur).sum(axis=1) ** 0.5 for blur in self._blur]
        return reduce(lambda outer, inner: outer[..., None] * inner, spreads)

    def noise(self, variance: Array) -> Array:
        """The variance of each coefficient, from that of independent values."""
        pooled = across_planes(self._forward**2, across_space(self._pool, variance))
        return across_space(self._repeat, pooled)


def _windows(length: int, side: int) -> tuple[Matrix, Matrix]:
    """Half-overlapping windows × side × length: one picks each out, one blends them back."""
    side = min(side, length)
    starts = [*range(0, length - side, max(1, side // 2)), length - side]
    pick = np.stack([np.eye(side, length, start) for start in starts])
    blend = pick * np.sin(np.pi * (np.arange(side)[:, None] + 0.5) / side)
    return pick, blend / blend.sum(axis=(0, 1))


@lru_cache(32)
def _axis_frame(length: int, side: int) -> tuple[Matrix, ...]:
    """For one axis: windowed DCT and its inverse, window means and their repeat, and a blur."""
    pick, blend = _windows(length, side)
    count, side, _ = pick.shape
    place = np.exp(-((distances(count) * side / 10) ** 2))
    return (
        (dct(side) @ pick).reshape(-1, length),
        (dct(side) @ blend).reshape(-1, length).T,
        pick.mean(axis=1),
        np.repeat(np.eye(count), side, axis=0),
        averaging(np.kron(place, np.exp(-(distances(side) ** 2)))),
    )


def sharpen(estimate: Array, held: Array, step: Array, planes: NDArray[np.intp]) -> Array:
    """Solve again for what is not `held`, with local weights from the first estimate."""
    units = namespace(estimate).sqrt(step)
    start = estimate / units
    frame = Frame(start - shifted(start)[-1], planes, RUN, 12)
    gain = frame.energy_near(frame.analyse(start)) + 0.03
    gain /= gain + 1
    z = v = start
    for _ in range(4):
        coefficients = frame.analyse(2 * z - v)
        coefficients *= gain
        x = frame.build(coefficients)
        v = v + 1.5 * (x - z)
        z = v + held * (start - v)
    return x * units


def remove_noise(batch: Batch, values: Array, variance: Array, weight: Array) -> Array:
    """Two Wiener passes: with weights from the noisy energy nearby, then from the first result.

    `weight` is how far each value is measured. Those that mostly are keep their total.
    """
    xp, planes, held = namespace(values), batch.planes, weight >= 0.5
    mean, level = (xp.mean(flat(array), axis=2) for array in (values, variance))
    mean = by_plane(mean - like(_noise_in_means(batch, mean, level), mean), values)
    level, values = by_plane(level, values), values - mean
    units = xp.sqrt(level)
    white, relative = values / units, variance / level
    blur = [like((1 + distances(n) ** 2) ** -3, values) for n in values.shape[2:]]
    pilot, passed = _wiener(white, relative, across_space(blur, white), planes, first=True)
    # Edges help a busy tile. In a still one the pilot has averaged far more than they can.
    edges = _along_edges(values, pilot * units, variance) / units
    pilot += (edges - pilot) * (0.7 * passed / (passed + 0.005))
    white = pilot + weight * ((batch.values - mean) / units - pilot)
    result = _wiener(white, relative, pilot, planes, first=False)[0] * units + mean
    lost_light = xp.sum(flat((batch.values - result) * held), axis=(1, 2))
    return result + by_plane(lost_light / (xp.sum(flat(real(held)), axis=(1, 2)) + 1e-6), values)


def _noise_in_means(batch: Batch, mean: Array, level: Array) -> NDArray[np.float64]:
    """The part of the planes' means that is noise. Left in, it would show the tiles."""
    centre = batch.centre.reshape(mean.shape)
    series = to_numpy(mean) + (centre - centre[:, :1]) / batch.spread[:, None]
    basis = dct(mean.shape[1])
    coefficients = series.astype(np.float64) @ basis.T
    noise = 2 * to_numpy(level) @ basis.T**2 / flat(batch.values).shape[2]
    energy = coefficients**2 @ averaging(distances(len(basis)) <= 4).T
    coefficients[:, 0] = 0
    return np.asarray(coefficients * noise / np.maximum(energy, noise) @ basis)


def _wiener(
    white: Array, variance: Array, guide: Array, planes: NDArray[np.intp], first: bool
) -> tuple[Array, Array]:
    """Shrink with components of the whole tile and of short runs; the sparser counts for more.

    Also returns the share of the noise that the sparser one lets through.
    """
    xp, results = namespace(white), []
    for run in (len(planes), RUN):
        frame = Frame(guide, planes, run, 8 if first else 6)
        coefficients, noise = frame.analyse(white), frame.noise(variance)
        if first:
            noise *= 1 + 4 * frame.scatter()  # well above what noise alone reaches
            energy = xp.maximum(frame.energy_near(coefficients), noise)
        else:
            energy = frame.analyse(guide)
            energy *= energy
            energy += noise
        noise /= energy
        passed = 1 - xp.mean(noise, axis=tuple(range(1, noise.ndim)), keepdims=True)
        noise *= coefficients
        coefficients -= noise
        results.append((frame.build(coefficients), xp.abs(passed) + 1e-5))
    (long, long_passed), (short, short_passed) = results
    mixed = long + (short - long) / (1 + (short_passed / long_passed) ** 3)
    return mixed, xp.minimum(long_passed, short_passed)


def _along_edges(values: Array, guide: Array, variance: Array) -> Array:
    """Average each value with those in line with it whose guide is within the noise of its own."""
    trust, half_width = 1 / variance, variance / 8
    for axis in range(1, values.ndim):
        source = values * trust
        total, count = source * 1, trust * 1
        for reach in range(1, min(5, values.shape[axis])):
            here = (*[slice(None)] * axis, slice(reach, None))
            there = (*[slice(None)] * axis, slice(-reach))
            weight = half_width[here] + half_width[there]
            weight /= weight + (guide[here] - guide[there]) ** 2
            weight *= weight
            for target, other in ((here, there), (there, here)):
                total[target] += weight * source[other]
                count[target] += weight * trust[other]
        values = total / count
    return values
