"""The weighted MNN of `restore`: its operator and weights, learned from the tile itself.

In (principal component j) × (spatial frequency k) the penalty is Σ |c|² / s. The paper's norm has
s = wⱼ / a²(k). Here each component has an operator of its own: s is the Laplacian's inverse times a
smooth function of k, fitted by expectation-maximisation.
"""

import math

import numpy as np

from napari_mnn.solver.arrays import Array, flat, like, namespace, real, to_numpy
from napari_mnn.solver.filters import (
    Matrix,
    across_space,
    averaging,
    coprime_stride,
    dct,
    laplacian,
)

KNOTS = 5
"""Free values of each component's spectrum, along each spatial axis."""

MOST_LEVERAGE = 10
"""A plane unlike all others has more, which can be unstable. Far less would cost narrow lines."""


class Prior:
    """The state that `learn` updates and `shrink` applies.

    Attributes
    ----------
    units
        By plane. Planes are divided by these, so that all are equally well predicted.
    tau
        By tile: the noise variance, in those units, that loses as much as the gaps do.
    step
        By tile: the splitting's step.
    leverage
        By plane: the variance of a value predicted from all the others, over the step.
    smoothness
        By tile: the power of the Laplacian that the learned a² most resembles.
    """

    def __init__(self, start: Array) -> None:
        self.xp = xp = namespace(start)
        tiles, planes, *self.space = start.shape
        self._forward = [like(dct(n), start) for n in self.space]
        self._backward = [like(dct(n).T.copy(), start) for n in self.space]
        self._pool = [like(averaging(_hats(n)), start) for n in self.space]
        self._spread = [like(_hats(n).T.copy(), start) for n in self.space]
        self._laplacian = like(laplacian(self.space).ravel(), start)
        self._root = xp.sqrt(self._laplacian)
        self._sample = slice(None, None, coprime_stride(math.prod(self.space), 64))
        self.basis = like(np.tile(np.eye(planes), (tiles, 1, 1)), start)
        self.units = like(np.ones((tiles, planes, 1)), start)
        self.step: Array = None
        self._odds: Array = None  # by plane: the share that Wiener gains pass, over the rest
        self._posterior: Array = None  # the posterior variance of the components, at the knots
        at_knots = to_numpy(self._to_knots(self._laplacian[None, None])).ravel()
        self._middle = len(at_knots) // 2
        self._decades = max(0.1, math.log(at_knots[-1] / at_knots[self._middle]))

    def _components(self, planes: Array) -> Array:
        return (self.basis / self.units).mT @ flat(across_space(self._forward, planes))

    def _to_knots(self, array: Array) -> Array:
        return flat(across_space(self._pool, array.reshape(*array.shape[:2], *self.space)))

    def learn(self, estimate: Array, known: Array, settled: float) -> None:
        """One EM step from an estimate, of which the share `known` of each plane is measured.

        Until `settled` reaches 1, the step is longer and the estimate is trusted more than it
        deserves, which speeds up the early rounds.
        """
        xp = self.xp
        known = xp.clip(known, 0.01, 0.98)
        rough = self._components(estimate)
        rough *= self._root
        gram = xp.astype(rough @ rough.mT, xp.float64)
        turn = self.basis
        if self._posterior is not None:
            hidden = xp.mean(self._posterior, axis=2, keepdims=True) * rough.shape[2]
            gram += hidden * like(np.eye(gram.shape[1]), estimate)
            change = (self._odds / (known / (1 - known))) ** 0.25
            change /= xp.exp(xp.mean(xp.log(change), axis=1, keepdims=True))
            self.units, turn = self.units * change, turn / change
        wide = xp.astype(turn, xp.float64)
        self.basis = real(xp.linalg.eigh(wide @ gram @ wide.mT)[1])
        turn = self.basis.mT @ turn
        rough = turn @ rough
        rough *= rough
        energy = self._to_knots(rough) + 1e-10
        if self._posterior is not None:
            energy += turn**2 @ self._posterior
        total = xp.sum(energy, axis=1)
        self.smoothness = 1 + xp.log(total[:, self._middle] / total[:, -1]) / self._decades
        knots = energy.reshape(*energy.shape[:2], *[m.shape[1] for m in self._spread])
        variance = flat(across_space(self._spread, knots))
        variance /= self._laplacian
        share = xp.mean(known, axis=1, keepdims=True)
        sample = xp.asarray(variance[..., self._sample], copy=True).reshape(len(known), 1, -1)
        if self._posterior is None:
            self._levels = xp.exp(xp.mean(xp.log(sample), axis=2, keepdims=True))
        shares = xp.concat([share, xp.clip(1.6 * share, None, 0.3 + 0.2 * settled)], axis=1)
        for _ in range(3 if self._posterior is None else 2):
            self._levels = _towards_passing(sample, shares, self._levels)
        self.tau, self.step = self._levels[:, :1], self._levels[:, 1:]
        gain = variance / (variance + self.tau)
        passed = xp.clip(self.basis**2 @ xp.mean(gain, axis=2, keepdims=True), 1e-4, 0.9999)
        self._odds = passed / (1 - passed)
        self.leverage = (self._odds * self.tau / self.step).clip(0, MOST_LEVERAGE)
        gain *= self._laplacian
        self._posterior = self._to_knots(gain) * (self.tau * (0.5 + 0.5 * settled))
        self._variance = variance
        self._gain = variance / (variance + self.step)

    def shrink(self, planes: Array, longer: float = 1) -> Array:
        """The penalty's proximal step."""
        components = self._components(planes)
        components *= (
            self._gain if longer == 1 else self._variance / (self._variance + self.step * longer)
        )
        mixed = (self.basis * self.units) @ components
        return across_space(self._backward, mixed.reshape(planes.shape))


def _hats(length: int) -> Matrix:
    """Linear interpolation between knots that lie closer together at low frequencies."""
    knots = min(KNOTS, math.ceil(length / 4))
    at = np.sqrt(np.linspace(0, 1, length)) * (knots - 1)
    return np.asarray(np.maximum(0, 1 - np.abs(at - np.arange(knots)[:, None])))


def _towards_passing(variance: Array, share: Array, noise: Array) -> Array:
    """A Newton step, on its logarithm, to the noise variance where Wiener gains average `share`."""
    xp, count = namespace(variance), variance.shape[2]
    gain = variance / (variance + noise)
    total = xp.sum(gain, axis=2, keepdims=True)
    slope = total - xp.vecdot(gain, gain)[..., None] + 1e-6 * count
    return noise * xp.exp(((total - share * count) / slope).clip(-2, 2))
