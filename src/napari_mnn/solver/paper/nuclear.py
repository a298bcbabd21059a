"""The proximal step of ‖AX‖*, for a kernel A with periodic borders."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, flat, like, namespace, per_tile, real, split, to_numpy
from napari_mnn.solver.batch import Callbacks
from napari_mnn.solver.paper.fourier import Fourier
from napari_mnn.solver.paper.operators import power_spectrum

PIECE = 2**17
"""Values in a piece of work on the CPU: what stays in a core's cache. Threads share the pieces."""


class NuclearNorm:
    """Holds the spectrum of a batch: `write` planes into it, `shrink` it, and `read` them back."""

    def __init__(self, kernel: NDArray[np.float64], start: Array, callbacks: Callbacks) -> None:
        self._xp = xp = namespace(start)
        tiles, planes, *self._space = start.shape
        self._map = callbacks.map
        self._fourier = Fourier(start) if kernel.size > 1 else None  # the identity needs none
        power = counts = np.ones(math.prod(self._space))
        if self._fourier:
            power = power_spectrum(kernel, tuple(self._space))
            column = np.arange(power.shape[-1])  # a real FFT's inner columns stand for two
            counts = np.broadcast_to(1 + (2 * column % self._space[-1] > 0), power.shape)
            power, counts = np.repeat(power, 2), np.repeat(counts, 2)  # real, imaginary
        self._power, self._root = like(power, start), like(np.sqrt(power * counts), start)
        count = math.ceil(tiles * planes * len(power) / PIECE) if xp is np else 1
        self.by_plane = split(planes, count)
        self._by_frequency = split(len(power), min(count, math.ceil(len(power) / 1024)))
        shape = (tiles, planes, len(power))
        self._spectrum = xp.empty(shape, dtype=xp.float32, device=start.device)
        list(self._map(lambda part: self.write(part, start[:, part]), self.by_plane))
        self._w: Array = None  # W's eigenvalues; `_basis` has its eigenvectors
        self._fit_to_spectrum()

    def write(self, part: slice, planes: Array) -> None:
        self._spectrum[:, part] = flat(self._fourier.forward(planes) if self._fourier else planes)

    def read(self, part: slice) -> Array:
        planes = self._spectrum[:, part]
        planes = planes.reshape(*planes.shape[:2], *self._space[:-1], -1)
        return self._fourier.back(planes) if self._fourier else planes

    def shrink(self, tau: NDArray[Any], floor: float, turn: bool) -> NDArray[Any]:
        """Take the step of τ‖A·‖* for the current W, refit W, and return its relative change.

        An eigenvalue of W at zero would stay there, so each is at least `floor`·τ. Unless W is
        to `turn`, only its eigenvalues are refitted, which needs no matrix product.
        """
        xp, before = self._xp, self._w
        step = per_tile(tau, before)
        if self._fourier:
            w = xp.clip(before / step, floor, None)[..., None]
        else:  # the best W is known beforehand: this is singular value thresholding
            self._fit_to_spectrum()
            self._w = xp.clip(self._w - step, 0, None)
            w = (self._w / step)[..., None]
        basis = real(self._basis)
        back = basis * w.mT

        def work(part: slice) -> Array:
            components = basis.mT @ self._spectrum[..., part]
            components /= w + self._power[part]
            xp.matmul(back, components, out=self._spectrum[..., part])
            if not self._fourier:
                return 0
            components *= self._root[part]
            return components @ components.mT if turn else xp.vecdot(components, components)

        gram = sum(self._map(work, self._by_frequency))
        if self._fourier and turn:
            self._refit(w * gram * w.mT)
        elif self._fourier:
            self._w = w[..., 0] * xp.sqrt(gram)
        moved = xp.abs(xp.sort(self._w, axis=1) - xp.sort(before, axis=1))
        change = xp.sum(moved, axis=1) / (xp.sum(self._w, axis=1) + step[:, 0])
        return to_numpy(change)

    def _fit_to_spectrum(self) -> None:
        xp, spectrum = self._xp, self._spectrum
        self._basis = xp.eye(spectrum.shape[1], dtype=xp.float64, device=spectrum.device)
        self._refit(sum(self._map(lambda k: self._gram(spectrum[..., k], k), self._by_frequency)))

    def _gram(self, components: Array, part: slice) -> Array:
        components = components * self._root[part]
        return components @ components.mT

    def _refit(self, gram: Array) -> None:
        """W = (XᵀAᵀAX)^½, from that product in the current basis."""
        xp = self._xp
        squares, turn = xp.linalg.eigh(xp.astype(gram, xp.float64))
        self._basis, self._w = self._basis @ turn, real(xp.sqrt(xp.clip(squares, 0, None)))
