"""The paper's two convex models, by Douglas–Rachford splitting.

‖AX‖* is the minimum over W ≻ 0 of ½ tr(W⁻¹XᵀAᵀAX) + ½ tr W. For a fixed W its proximal step is
diagonal in (spatial frequency) × (eigenvectors of W), so an iteration needs no SVD.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, flat, namespace, per_tile, to_numpy
from napari_mnn.solver.batch import Batch, Callbacks, Solution
from napari_mnn.solver.paper.nuclear import NuclearNorm
from napari_mnn.solver.summary import Convergence

RELAXATION = 1.7
"""Nearer 2 is quicker while W stands still, but can cycle while it moves."""


@dataclass(frozen=True)
class Pace:
    """How a model is iterated, for data of unit range. None of it moves the optimum.

    The step t starts at `first` and stays above `least`. The floor under W's eigenvalues shrinks
    by `fade` per iteration. `dual` and `drift` weigh those two residuals in the stopping rule.
    """

    first: float
    least: float
    fade: float
    dual: float
    drift: float


ROBUST = Pace(first=0.05, least=0.01, fade=0.6, dual=0.05, drift=0.1)
COMPLETION = Pace(first=1.0, least=0.1, fade=0.7, dual=0.3, drift=0.3)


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
    def centred(self) -> bool:
        """Whether the kernel is blind to a plane's offset."""
        return bool(abs(self.kernel.sum()) < 1e-6)

    @property
    def noisy(self) -> bool:
        return not self.robust and bool(self.sigma if self.weight is None else self.weight)

    def __call__(self, batch: Batch, callbacks: Callbacks) -> Solution:
        lam, mu = self._weights(batch)
        state = _Splitting(batch, self.kernel, callbacks, None if self.robust else lam * mu)
        convergence = Convergence(batch, self.max_num_iter)
        pace = ROBUST if self.robust else COMPLETION
        t, change = np.full(len(mu), pace.first), np.ones(len(mu))
        for i in range(self.max_num_iter):
            drift = state.norm.shrink(t / lam, floor=max(pace.fade**i, 1e-3), turn=i % 2 == 0)
            t = t * change
            primal, dual, size = state.advance(t, change)
            unit = np.clip(size / 0.1, 1e-4, 1)  # less than 1 where outliers dwarf the signal
            residual = np.max([primal / unit, pace.dual * dual / t, pace.drift * drift], axis=0)
            if convergence.record(residual, self.tol, state.z):
                break
            # Balance the two residuals, within bounds and ever more gently, so that t settles.
            change = np.sqrt((dual + 1e-12) / (1.4 * primal + 1e-12)).clip(0.75, 1.2)
            change **= min(1, (40 / (i + 1)) ** 2)
            change = change.clip(np.minimum(unit * pace.least / t, 1.2), 8 * pace.first / t)
            callbacks.tick(max(i / self.max_num_iter, i / (i + 12)))
        (estimate,) = convergence.kept
        outlier = (estimate != batch.values) & batch.observed & self.robust
        weight = np.full(len(mu), lam) if self.robust else mu * batch.spread
        return convergence.solution(batch, estimate, outlier, batch.observed, weight=weight)

    def _weights(self, batch: Batch) -> tuple[float, NDArray[np.float64]]:
        """λ, which for completion only scales the step, and each tile's μ in scaled units."""
        planes, pixels = flat(batch.values).shape[1:]
        lam = (self.robust and self.weight) or max(pixels, planes) ** -0.5
        known = to_numpy(namespace(batch.values).count_nonzero(flat(batch.observed), axis=(1, 2)))
        paper = (pixels**0.5 + planes**0.5) * np.sqrt(known / (pixels * planes)) * (self.sigma or 0)
        return lam, (paper if self.weight is None else self.weight) * self.noisy / batch.spread


class _Splitting:
    """The data term's proximal point z, and `dual`: the iteration's state v is z + dual.

    `slack` is λμ by tile for a squared misfit (0 holds the observed values), or None for ℓ₁.
    """

    def __init__(
        self, batch: Batch, kernel: NDArray[np.float64], callbacks: Callbacks, slack: Any
    ) -> None:
        xp = namespace(batch.values)
        self._map, self._values, self._slack = callbacks.map, batch.values, slack
        self._observed = None if bool(xp.all(batch.observed)) else batch.observed
        self.z = xp.clip(batch.values, -0.05, 0.05) if slack is None else batch.values * 1
        self._dual = xp.zeros_like(self.z)
        self.norm = NuclearNorm(kernel, self.z, callbacks)

    def advance(self, t: NDArray[Any], change: NDArray[Any]) -> NDArray[Any]:
        """Move v, whose step is now `t`, and take the data term's proximal step.

        Returns, by tile, the root-mean-square movement of `dual`, that of z, and z's size.
        """
        xp = namespace(self.z)
        step, rescale = per_tile(t, self.z), per_tile(change, self.z)
        proximal_weight = None if self._slack is None else per_tile(t / (t + self._slack), self.z)

        def work(part: slice) -> Array:
            z, dual, values = self.z[:, part], self._dual[:, part], self._values[:, part]
            v = self.norm.read(part)
            v -= z
            total = xp.vecdot(flat(v), flat(v))
            v *= RELAXATION
            v += dual
            v *= rescale
            v += z
            v -= values
            if proximal_weight is None:
                xp.clip(v, -step, step, out=dual)
            else:
                xp.multiply(v, proximal_weight, out=dual)
            if self._observed is not None:
                dual *= self._observed[:, part]
            v -= dual  # exactly zero where the data is held
            v += values
            z -= v
            moved = xp.vecdot(flat(z), flat(z)) / RELAXATION**2
            z[...] = v
            size = xp.vecdot(flat(v), flat(v))
            v -= dual
            self.norm.write(part, v)
            return xp.sum(xp.stack([total, moved, size]), axis=2)

        total, moved, size = to_numpy(sum(self._map(work, self.norm.by_plane))).astype(float)
        moved = np.minimum(moved / change**2, total)
        squares = np.stack([total - moved, moved, size]) / math.prod(self.z.shape[1:])
        return np.asarray(np.sqrt(squares))
