"""The paper's two convex models, by Douglas–Rachford splitting.

‖AX‖* is the minimum over W ≻ 0 of ½ tr(W⁻¹XᵀAᵀAX) + ½ tr W. For a fixed W its proximal step is
diagonal in (spatial frequency) × (eigenvectors of W), so an iteration needs no SVD.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, fft, flat, like, namespace, per_tile, real, to_numpy
from napari_mnn.solver.batch import Batch, Findings, Runtime, Solution
from napari_mnn.solver.operators import power_spectrum

import os
P=dict(relax=1.6,t0=.2,t1=.02,dec=.85,c0=3,c1=.1,cdec=.8,margin=0,fl=.7)
PIECE = 2**17
"""Values per piece of work on the CPU: what stays in a core's cache."""


@dataclass(frozen=True)
class Convex:
    """Robust PCA if `robust`, else completion. `weight` is λ or μ, and overrides the paper's."""

    kernel: NDArray[np.float64]
    robust: bool
    weight: float | None
    sigma: float | None
    tol: float
    max_num_iter: int

    @property
    def noisy(self) -> bool:
        return not self.robust and bool(self.sigma if self.weight is None else self.weight)

    def __call__(self, batch: Batch, runtime: Runtime) -> Solution:
        xp = namespace(batch.values)
        tiles, planes, *space = batch.values.shape
        pixels = math.prod(space)
        lam = (self.robust and self.weight) or max(pixels, planes) ** -0.5
        share = to_numpy(xp.sum(flat(batch.observed), axis=(1, 2))) / (pixels * planes)
        mu = (pixels**0.5 + planes**0.5) * np.sqrt(share) * (self.sigma or 0)
        mu = (mu if self.weight is None else self.weight) * self.noisy / batch.spread
        first, last, decay = (P['t0'],P['t1'],P['dec']) if self.robust else (P['c0'],P['c1'],P['cdec'])
        state = _Splitting(batch, self.kernel, self.robust, runtime)
        answer = xp.zeros_like(batch.values)
        residuals: list[list[float]] = [[] for _ in range(tiles)]
        running = np.ones(tiles, bool)
        for i in range(self.max_num_iter):
            t, after = (max(last, first * decay**n) for n in (i, i + 1))
            tau = t / lam
            state.shrink(tau, tau * max(P['fl']**i, 1e-4))
            pull = per_tile(after / (after + lam * mu), answer)
            residual = state.advance(after / t, after if self.robust else None, pull)
            for tile in np.flatnonzero(running):
                residuals[tile].append(float(residual[tile]))
                running[tile] = t > last or residual[tile] > self.tol
                if not running[tile] or i + 1 == self.max_num_iter:
                    answer[tile] = state.z[tile]
            if not running.any():
                break
            runtime.tick(max(i / self.max_num_iter, i / (i + 20)))
        outlier = (answer != batch.values) & batch.observed & self.robust
        from napari_mnn.solver.summary import summarise
        weight = np.full(tiles, lam) if self.robust else mu * batch.spread
        return Solution(answer, outlier, summarise(batch, answer, residuals, ~running, weight=weight))


class _Splitting:
    """The state v of the iteration, the data term's proximal point z, and W's eigenpairs."""

    def __init__(self, batch: Batch, kernel: NDArray[np.float64], robust: bool, runtime: Runtime):
        self.xp = xp = namespace(batch.values)
        self.map, self.values = runtime.map, batch.values
        self.space = tuple(batch.values.shape[2:])
        self.axes = tuple(range(2, batch.values.ndim))
        self.observed = None if bool(xp.all(batch.observed)) else batch.observed
        self.spatial = kernel.size > 1
        tiles, planes = batch.values.shape[:2]
        if self.spatial:
            power = power_spectrum(kernel, self.space)
            twice = np.full(power.shape, 2.0)
            twice[..., 0] = 1
            twice[..., -1] = 1 + self.space[-1] % 2 * (self.space[-1] > 1)
            power, twice = np.repeat(power.ravel(), 2), np.repeat(twice.ravel(), 2)
        else:
            power = twice = np.ones(math.prod(self.space))
        self.power, self.root = like(power, self.values), like(np.sqrt(power * twice), self.values)
        size = PIECE if xp is np else 2**40
        self.by_plane = _pieces(planes, size // (tiles * len(power)))
        self.by_frequency = _pieces(len(power), max(512, size // (tiles * planes)))
        self.spectrum = xp.empty((tiles, planes, len(power)), dtype=xp.float32, device=self.values.device)
        self.z = xp.clip(self.values, -.2, .2) if robust else self.values + 0
        self.v = self.z + 0
        if robust and P.get('zero'):
            self.v *= 0
        list(self.map(lambda part: self._forward(part, self.z[:, part]), self.by_plane))
        self.basis = xp.eye(planes, dtype=xp.float64, device=self.values.device)
        self._update(self.map(lambda part: self._gram(self.spectrum[..., part], part), self.by_frequency))

    def _forward(self, part: slice, planes: Array) -> None:
        if self.spatial:
            planes = fft(planes).rfftn(planes, axes=self.axes, norm="ortho")
            planes = flat(planes).view(self.xp.float32)
        self.spectrum[:, part] = flat(planes)

    def _inverse(self, part: slice) -> Array:
        planes = self.spectrum[:, part]
        if not self.spatial:
            return planes.reshape(*planes.shape[:2], *self.space)
        planes = planes.view(self.xp.complex64).reshape(*planes.shape[:2], *self.space[:-1], -1)
        return fft(planes).irfftn(planes, s=self.space, axes=self.axes, norm="ortho")

    def _gram(self, components: Array, part: slice) -> Array:
        weighted = components * self.root[part]
        return weighted @ weighted.mT

    def _update(self, grams: Any) -> None:
        xp = self.xp
        squares, turn = xp.linalg.eigh(xp.astype(sum(grams), xp.float64))
        self.basis, self.w = self.basis @ turn, real(xp.sqrt(xp.clip(squares, 0, None)))

    def shrink(self, tau: float, floor: float) -> None:
        """Take the proximal step of τ‖A·‖* on the spectrum, and move W towards its optimum."""
        basis, w = real(self.basis), self.xp.clip(self.w, floor, None)[..., None] / tau

        def work(part: slice) -> Array:
            components = basis.mT @ self.spectrum[..., part]
            components *= w / (w + self.power[part])
            self.spectrum[..., part] = basis @ components
            return self._gram(components, part)

        self._update(self.map(work, self.by_frequency))

    def advance(self, rescale: float, threshold: float | None, pull: Array) -> NDArray[Any]:
        """Update v, take the data term's proximal step, and return each tile's residual."""
        xp = self.xp

        def work(part: slice) -> Array:
            v, z, values = self.v[:, part], self.z[:, part], self.values[:, part]
            gap = self._inverse(part)
            gap -= z
            squares = xp.sum(xp.vecdot(flat(gap), flat(gap)), axis=1)
            gap *= P['relax']
            v += gap
            if rescale != 1:
                v -= z
                v *= rescale
                v += z
            if threshold is None:
                moved = (values - v) * pull
                if self.observed is not None:
                    moved *= self.observed[:, part]
                z[...] = v + moved
            else:
                z[...] = xp.clip(values, v - threshold, v + threshold)
                if self.observed is not None:
                    z[...] = xp.where(self.observed[:, part], z, v)
                moved = z - v
            moved += z
            self._forward(part, moved)
            return squares

        total = to_numpy(sum(self.map(work, self.by_plane)))
        return np.sqrt(total / math.prod(self.values.shape[1:]))


def _pieces(length: int, size: int) -> list[slice]:
    size = math.ceil(length / math.ceil(length / max(1, size)))
    return [slice(start, start + size) for start in range(0, length, size)]
