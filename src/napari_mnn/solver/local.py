"""The penalty with weights that vary from place to place: to sharpen fills, and for `denoise`.

The transform is still principal components × DCT, but taken in small overlapping windows, so that
an edge or a brief event raises the weights only where it is.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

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


class Run(NamedTuple):
    """Some planes, and by tile the matrices to their principal components and back.

    The components come weakest first. What overlapping runs give back adds up to the planes.
    """

    planes: Any
    forward: Array
    backward: Array


def principal_runs(gram: Array, planes: NDArray[np.intp], windows: Windows) -> list[Run]:
    """Overlapping runs along the stack, with the components of the planes' `gram` matrix."""
    xp, (channel, position) = namespace(gram), planes.T
    in_time, channels = np.lexsort((channel, position)), len(set(channel))
    starts, blend = _windows(len(planes), windows.run * channels, windows.along)
    members = in_time[starts[:, None] + np.arange(blend.shape[1])]
    grams = xp.stack([gram[:, index][:, :, index] for index in members])
    vectors = real(xp.linalg.eigh(xp.astype(grams, xp.float64))[1])
    return [
        Run(
            index if channels > 1 else slice(index[0], index[-1] + 1),
            basis.mT,
            basis * like(weight[:, None], gram),
        )
        for index, basis, weight in zip(members, vectors, blend, strict=True)
    ]


class Frame:
    """The DCT in overlapping windows of a plane. `rows` are its matrices for each axis."""

    def __init__(self, space: Sequence[int], windows: Windows) -> None:
        self.rows, self._build, self._pool, self._repeat, self._blur = zip(
            *(_axis_frame(n, windows.side, windows.across) for n in space), strict=True
        )

    def analyse(self, planes: Array) -> Array:
        return _apply(self.rows, planes)

    def build(self, coefficients: Array) -> Array:
        return _apply(self._build, coefficients)

    def energy_near(self, coefficients: Array) -> Array:
        """The mean square of each coefficient and its neighbours in place and frequency."""
        return _apply(self._blur, coefficients * coefficients)

    def scatter(self, array: Array) -> Array:
        """How far `energy_near` strays on pure noise, up to a factor: more at the borders."""
        spreads = [np.vecdot(blur, blur) ** 0.5 for blur in self._blur]
        return like(reduce(np.multiply.outer, spreads), array)

    def window_means(self, planes: Array) -> Array:
        return _apply(self._pool, planes)

    def spreading(self, spectra: Sequence[Matrix]) -> list[Matrix]:
        """For each axis: from a window's variance to its coefficients', by their shares."""
        return [r * share[:, None] for r, share in zip(self._repeat, spectra, strict=True)]


def _apply(matrices: Sequence[Matrix], array: Array) -> Array:
    return across_space([like(matrix, array) for matrix in matrices], array)


def _windows(length: int, side: int, hop: float) -> tuple[NDArray[np.intp], Matrix]:
    """Where evenly spread windows start, and windows × side: weights that add up to one."""
    side = min(side, length)
    count = 1 + math.ceil((length - side) / (hop * side))
    starts = np.linspace(0, length - side, count).round().astype(np.intp)
    covered = starts[:, None] + np.arange(side)
    bump = np.tile(np.sin(np.pi * (np.arange(side) + 0.5) / side), (count, 1))
    return starts, bump / np.bincount(covered.ravel(), bump.ravel())[covered]


@lru_cache(32)
def _axis_frame(length: int, side: int, hop: float) -> tuple[NDArray[np.float32], ...]:
    """For one axis: windowed DCT and its inverse, window means and their repeat, and a blur."""
    starts, blend = _windows(length, side, hop)
    count, side = blend.shape
    pick = np.stack([np.eye(side, length, start) for start in starts])
    matrices = (
        (dct(side) @ pick).reshape(-1, length),
        (dct(side) @ (pick * blend[..., None])).reshape(-1, length).T,
        pick.mean(axis=1),
        np.repeat(np.eye(count), side, axis=0),
        averaging(np.kron(bell(count, 3.5 / (side * hop)), bell(side, 0.5**0.5))),
    )
    return tuple(map(real, matrices))


def sharpen(estimate: Array, held: Array, step: Array, planes: NDArray[np.intp]) -> Array:
    """Solve again for what is not `held`, with local weights from the first estimate."""
    units = namespace(estimate).sqrt(step)
    start = estimate / units
    detail = flat(start - shifted(start)[-1])
    xp, frame = namespace(start), Frame(start.shape[2:], FOR_FILLS)
    runs = principal_runs(detail @ detail.mT, planes, FOR_FILLS)

    def analyse(array: Array) -> Iterator[Array]:
        return (frame.analyse(across_planes(run.forward, array[:, run.planes])) for run in runs)

    def shrink(array: Array) -> Array:
        total = xp.zeros_like(array)
        for run, coefficients, gain in zip(runs, analyse(array), gains, strict=True):
            total[:, run.planes] += across_planes(run.backward, frame.build(coefficients * gain))
        return total

    gains = [1 - 1 / (frame.energy_near(each) + 1.03) for each in analyse(start)]
    x, z, v = shrink(start), start, start
    for _ in range(3):
        v = v + 1.5 * (x - z)
        z = v + held * (start - v)
        x = shrink(2 * z - v)
    return x * units
