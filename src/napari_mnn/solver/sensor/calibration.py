"""The calibration of every plane of a stack, from small patches of it."""

import itertools
import math
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import by_plane, real, split
from napari_mnn.solver.sensor.impulses import GROSS, Probes
from napari_mnn.solver.sensor.instrument import USUAL_BLUR, uncalibrated
from napari_mnn.solver.sensor.levels import counting_step, point_masses, sample
from napari_mnn.solver.sensor.noise import blur, correlations, photon_transfer

PATCH, PROBED, FEWEST_PATCHES = 144, 2**17, 4
"""The pixels of a patch, the values in all patches of a run, and the patches of a plane."""

BLUR_MARGIN = 0.85
"""A fault must be this much narrower than the stack's usual spot."""

RUN, CHANGED = 256, 1.25
"""A long stack is calibrated in runs of planes, anew when roughness changes by this factor."""


class Calibrator:
    """Is given the planes of one channel in order, a few at a time, and keeps only patches.

    Attributes
    ----------
    table
        The calibration of each plane.
    previous
        The plane before the next, flattened.
    figures
        For the report: those of the first run that holds anything, and blank and repeated planes.
    """

    def __init__(self, planes: slice, space: tuple[int, ...]) -> None:
        length, self._start = planes.stop - planes.start, planes.start
        self._runs = split(length, math.ceil(length / RUN))
        self._patches = _patches(space, PROBED // self._runs[0].stop)
        self._waiting: list[NDArray[Any]] = []
        self.previous = self._roughness = np.array(np.nan)
        self.table = uncalibrated((length,))
        self.figures: dict[str, Any] = {"blank": [], "repeated": []}

    def follow(self, planes: NDArray[Any]) -> None:
        """Take the next planes, with NaN where nothing is observed."""
        flat = planes.reshape(len(planes), -1)
        first = self._start + self._runs[0].start + len(self._waiting)
        blank = np.fmin.reduce(flat, axis=1) == np.fmax.reduce(flat, axis=1)
        repeated = np.r_[(flat[0] == self.previous).all(), (flat[1:] == flat[:-1]).all(axis=1)]
        self.figures["blank"] += (first + np.flatnonzero(blank)).tolist()
        self.figures["repeated"] += (first + np.flatnonzero(repeated & ~blank)).tolist()
        self.previous = flat[-1].copy()
        self._waiting += list(flat[:, self._patches])
        while self._runs and len(self._waiting) >= (
            count := self._runs[0].stop - self._runs[0].start
        ):
            self._calibrate(self._runs.pop(0), np.stack(self._waiting[:count], axis=1))
            del self._waiting[:count]
        if not self._runs:
            del self.previous, self._patches

    @staticmethod
    def joined(calibrators: Sequence[Calibrator]) -> dict[str, Any]:
        """The figures of successive stretches of one stack."""
        figures = [each.figures for each in calibrators]
        planes = {k: [p for each in figures for p in each[k]] for k in ("blank", "repeated")}
        return dict(ChainMap(planes, *figures))

    def _calibrate(self, run: slice, patches: NDArray[Any]) -> None:
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(np.abs(np.diff(patches, axis=-1)), posinf=0)
            roughness = np.sort(steps.sum(axis=(0, *range(2, patches.ndim)), dtype=np.float64))
            roughness = roughness[[0, len(roughness) // 2, -1]]
            unchanged = (np.abs(np.log(roughness / self._roughness)) < math.log(CHANGED)).all()
        if unchanged:
            self.table[run] = self.table[run.start - 1]
            return
        self.table[run], figures = calibrate(patches)
        self.figures = figures | self.figures
        rates = self.table["rates"][run]
        even = (rates.max(axis=0) <= CHANGED * rates.min(axis=0)).all()
        self._roughness = roughness if even else np.array(np.nan)


def _patches(space: tuple[int, ...], pixels: int) -> NDArray[np.intp]:
    """Patches × sides: the flat positions of about this many pixels, scattered over a plane."""
    sides = [min(n, round(PATCH ** (1 / len(space)))) for n in space]
    starts = [
        [part.start for part in split(n, n // side)] for n, side in zip(space, sides, strict=True)
    ]
    corners = np.ravel_multi_index(np.transpose(list(itertools.product(*starts))), space)
    count = max(FEWEST_PATCHES, pixels // math.prod(sides))
    corners = np.random.default_rng(0).permutation(corners)[:count]
    return np.asarray(np.add.outer(corners, np.ravel_multi_index(np.indices(sides), space)))


def calibrate(patches: NDArray[Any]) -> tuple[NDArray[np.void], dict[str, Any]]:
    """Measure patches × planes × space, in floating point with NaN where nothing is observed.

    Returns the calibration of each plane, and figures for the report.
    """
    table, seen = uncalibrated(patches.shape[1:2]), np.isfinite(patches)
    if not seen.any():
        return table, {}
    ordered = sample(patches, seen, 30_000).astype(np.float64)
    tail, levels = len(ordered) // 1000, point_masses(ordered)
    bottom = ordered[tail]
    with np.errstate(over="ignore"):
        span = min(float(ordered[-1 - tail] - bottom), 1e300) or 1.0
        values = real(np.where(seen, (patches.astype(np.float64) - bottom) / span, 0).clip(-9, 9))
    planes = np.argwhere(np.ones((1, patches.shape[1])))
    probes, step = Probes(values, planes), counting_step(ordered) / span

    massed = [patches == level for level in levels]
    plain = seen & ~(massed[0] | massed[1])
    for kind, (mass, mark) in enumerate(zip(massed, levels, strict=True)):
        if mass.any():
            least = max(step, photon_transfer(np.where(plain, values, np.nan))[0]["gain"])
            rate = probes.mass_rate(mass, (mark - bottom) / span, plain, seen, least)
            table["rates"][:, 1 + kind], table["masses"][rate > 0, kind] = rate, mark
    for kind, mass in enumerate(massed, 1):
        seen &= ~mass | by_plane(table["rates"][None, :, kind] == 0, seen)
    if levels[0] == ordered[0] < ordered[-1]:
        table["cutoff"][table["rates"][:, 1] == 0] = ordered[ordered > ordered[0]][0]

    level = probes.level(seen)
    # Where shot noise alone spans half the range, it is as evenly spread as impulses are.
    even = probes.even_rate(level, seen & (3**2 * step * level < 0.5**2))
    hit = by_plane(even[None] > 0, seen) & (np.abs(values - level) > GROSS)
    sound = np.where(seen & ~hit, values, np.nan)
    noise, gains = photon_transfer(sound)
    quantum = np.maximum(step, gains * (even == 0))
    anywhere = np.where(even > 0, even, probes.far_rate(level, seen, quantum))
    table["rates"][:, 0] = anywhere * (1 - table["rates"].sum(axis=1).clip(0, 1))
    table["quantum"] = quantum * span
    width = blur(sound, max(noise["level"], quantum.max()))
    table["blur"] = min(USUAL_BLUR, BLUR_MARGIN * (width or 1))
    noise |= {name: noise[name] * span for name in ("level", "gain")}
    fresh = np.r_[True, (np.diff(values, axis=1) != 0).any(axis=(0, *range(2, values.ndim)))]
    near = correlations(sound[:, fresh])
    table["lags"][:, : len(near), :-1] = near
    return table, {"noise": noise | {"correlation": near[:, 0].tolist()}, "blur": width}
