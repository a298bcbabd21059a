"""Whether a peak is sharper than anything that passed through the optics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.batch import Batch
from napari_mnn.solver.neighbours import Around, directions

WIDEST, TOP = 3, 0.4
"""A sharp peak may be this many pixels wide, if the product of its two ends reaches `TOP`."""


def sharpness(
    batch: Batch, at: Around, light: NDArray[Any], noise: Any, ground: Any = 0
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether each value of `at` falls off faster than the blur in some direction, and is a peak.

    Whatever the scene, light that a Gaussian of σ has blurred is log-convex but for that Gaussian:
    f(x - 1)·f(x + w) ≥ f(x)·f(x + w - 1)·exp(-w/σ²). Each value's `noise` is allowed for.
    """
    own, steps = at(light) - ground + 1e-12, directions(light)
    slack, variance = noise / np.abs(own), at(batch.blur) ** 2
    sharp, peak = np.full(len(own), not steps), np.ones(len(own), bool)
    for step in steps if len(own) else ():
        straight = step @ step == 1
        widest = WIDEST if straight else 1
        lags = range(-widest, widest + 1)
        f = {k: ((at(light, k * step) - ground) / own).clip(0) for k in lags}
        peak &= np.maximum(f[-1], f[1]) <= 1
        for first, last in ((a, b) for a in range(1 - widest, 1) for b in range(widest + a)):
            top = f[first] * f[last]
            least = top * np.exp((first - last - 1) * (step @ step) / variance)
            seen = at.inside((first - 1) * step) & at.inside((last + 1) * step)
            if straight and first == last:  # on a border, the peak itself may lie outside
                least, seen = np.where(seen, least, least * least), np.ones_like(seen)
            sharp |= seen & (top > TOP) & ((f[first - 1] + slack) * (f[last + 1] + slack) < least)
    return sharp, peak
