"""The penalty with weights that vary from place to place: to sharpen fills, and for `denoise`.

The transform is still principal components × DCT, but taken in small overlapping windows, so that
an edge or a brief event raises the weights only where it is.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, flat, like, namespace, real
from napari_mnn.solver.filters import Matrix, across_planes, across_space, averaging, bell, dct
from napari_mnn.solver.neighbours import shifted


class Windows(NamedTuple):
    """Of `run` stack positions and `side` pixels, which lie the shares `along` and `across` of
    those lengths apart.
    """

    run: int
    side: int
    along: float
    across: float


FOR_FILLS = Windows(8, side=12, along=0.75, across=0.7)


class Frame:
    """The transform in windows. The components in each are those of the planes' `gram` matrix."""

    def __init__(
        self, space: Sequence[int], gram: Array, planes: NDArray[np.intp], windows: Windows
    ) -> None:
        xp, (channel, position) = namespace(gram), planes.T
        in_time = np.argsort(np.lexsort((channel, position)))
        runs = _windows(len(planes), windows.run * len(set(channel)), windows.along)
        pick, blend = (like(matrix[..., in_time], gram) for matrix in runs)
        grams = pick @ gram[:, None] @ pick.mT
        vectors = real(xp.linalg.eigh(xp.astype(grams, xp.float64))[1]).mT
        self._forward = (vectors @ pick).reshape(len(gram), -1, len(planes))
        self._backward = (vectors @ blend).reshape(len(gram), -1, len(planes)).mT
        self._analyse, self._build, self._pool, self._repeat, self._blur = (
            [like(matrix, gram) for matrix in matrices]
            for matrices in zip(
                *(_axis_frame(n, windows.side, windows.across) for n in space), strict=True
            )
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


def _windows(length: int, side: int, hop: float) -> tuple[Matrix, Matrix]:
    """Evenly spread windows × side × length: one picks each out, one blends them back."""
    side = min(side, length)
    starts = np.linspace(0, length - side, 1 + math.ceil((length - side) / (hop * side)))
    pick = np.stack([np.eye(side, length, round(start)) for start in starts])
    blend = pick * np.sin(np.pi * (np.arange(side)[:, None] + 0.5) / side)
    return pick, blend / blend.sum(axis=(0, 1))


@lru_cache(32)
def _axis_frame(length: int, side: int, hop: float) -> tuple[Matrix, ...]:
    """For one axis: windowed DCT and its inverse, window means and their repeat, and a blur."""
    pick, blend = _windows(length, side, hop)
    count, side, _ = pick.shape
    place = bell(count, 3.5 / (side * hop))
    return (
        (dct(side) @ pick).reshape(-1, length),
        (dct(side) @ blend).reshape(-1, length).T,
        pick.mean(axis=1),
        np.repeat(np.eye(count), side, axis=0),
        averaging(np.kron(place, bell(side, 0.5**0.5))),
    )


def sharpen(estimate: Array, held: Array, step: Array, planes: NDArray[np.intp]) -> Array:
    """Solve again for what is not `held`, with local weights from the first estimate."""
    units = namespace(estimate).sqrt(step)
    start = estimate / units
    detail = flat(start - shifted(start)[-1])
    frame = Frame(start.shape[2:], detail @ detail.mT, planes, FOR_FILLS)
    coefficients = frame.analyse(start)
    gain = frame.energy_near(coefficients) + 0.03
    gain /= gain + 1
    coefficients *= gain
    x, z, v = frame.build(coefficients), start, start
    for _ in range(3):
        v = v + 1.5 * (x - z)
        z = v + held * (start - v)
        coefficients = frame.analyse(2 * z - v)
        coefficients *= gain
        x = frame.build(coefficients)
    return x * units
