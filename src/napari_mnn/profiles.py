"""What is plotted of a stack: traces of regions, spectra, signal-to-noise ratios and components.

Each reads one channel of one problem, a bounded number of values at a time. No-data is NaN.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.regions import Region, extent
from napari_mnn.blocks.source import SLAB_VALUES, Source

Floats = NDArray[np.floating[Any]]

MOST_SPECTRA, SPECTRA_VALUES = 300, 2**18
SNR_SIDE, NEIGHBOURS = 128, 2
COMPONENTS, COMPONENT_PLANES, COMPONENT_VALUES = 6, 1024, 2**23
BASELINE = 10
"""F₀ is this percentile of a trace."""


@dataclass(frozen=True)
class Planes:
    """One channel of one problem."""

    source: Source
    problem: tuple[int, ...]
    channel: int = 0

    @property
    def whole(self) -> Region:
        return tuple(slice(0, n) for n in self.source.axes.extent)

    def read(self, region: Region) -> Floats:
        return np.asarray(self.source.block(self.problem, region).with_gaps()[self.channel])

    def runs(self, space: Region, progress: Callback) -> Iterator[slice]:
        """Runs of planes that cover the stack, each quick to read over this much `space`."""
        length = self.whole[0].stop
        step = max(1, SLAB_VALUES // (self.source.axes.channels * math.prod(extent(space))))
        for start in range(0, length, step):
            yield slice(start, min(length, start + step))
            if progress:
                progress(min(1, (start + step) / length))


def region_traces(planes: Planes, regions: Sequence[Any], progress: Callback = None) -> Floats:
    """Regions × planes: the mean over each region, which is given as rows of pixel positions."""
    pixels, sizes = np.concatenate(regions), [len(region) for region in regions]
    low, high = pixels.min(axis=0), pixels.max(axis=0) + 1
    space, starts = (
        tuple(map(slice, low.tolist(), high.tolist(), strict=True)),
        np.cumsum([0, *sizes[:-1]]),
    )
    parts = []
    for run in planes.runs(space, progress):
        values = planes.read((run, *space))[:, *(pixels - low).T]
        seen = np.isfinite(values)
        sums, counts = (
            np.add.reduceat(each, starts, axis=1, dtype=float)
            for each in (np.where(seen, values, 0), seen)
        )
        parts.append(sums / np.where(counts, counts, np.nan))
    return np.concatenate(parts).T


def baseline(trace: Floats, name: str) -> float:
    """F₀, for ΔF/F."""
    known = trace[np.isfinite(trace)]
    level = float(np.percentile(known, BASELINE)) if known.size else math.nan
    if not level > 0:
        raise ValueError(f"ΔF/F needs a baseline above zero, but that of {name} is {level:.3g}.")
    return level


def spectra(planes: Planes, progress: Callback = None) -> tuple[Floats, Floats, Floats]:
    """Evenly spread pixels' spectra as rows, then the lowest and highest of all, by plane."""
    length, *space = extent(planes.whole)
    count = min(math.prod(space), MOST_SPECTRA, max(8, SPECTRA_VALUES // length))
    chosen = np.linspace(0, math.prod(space) - 1, count).round().astype(int)
    parts = []
    for run in planes.runs(planes.whole[1:], progress):
        values = planes.read((run, *planes.whole[1:])).reshape(-1, math.prod(space))
        parts.append(np.c_[values[:, chosen], np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)])
    rows = np.concatenate(parts).T
    return rows[:-2], rows[-2], rows[-1]


def plane_snr(planes: Planes, progress: Callback = None) -> Floats:
    """Each plane's contrast over its noise in dB, in the middle of the planes; at least −20.

    The noise is the part of a plane's finest detail that its neighbours along the stack do not
    predict, as in HySime (Bioucas-Dias and Nascimento 2008).
    """
    length, *sides = extent(planes.whole)
    space = tuple(slice(max(0, n - SNR_SIDE) // 2, min(n, (n + SNR_SIDE) // 2)) for n in sides)
    ratios = np.full(length, np.nan)
    for run in planes.runs(space, progress):
        wide = slice(max(0, run.start - NEIGHBOURS), min(length, run.stop + NEIGHBOURS))
        values = detail = planes.read((wide, *space)).astype(float)
        for axis in range(1, values.ndim):
            if values.shape[axis] > 1:
                detail = np.diff(detail, axis=axis) / 2**0.5
        detail = detail.reshape(len(values), -1)
        counts, detail = np.isfinite(detail).sum(axis=1), np.nan_to_num(detail)
        for at in range(run.start - wide.start, run.stop - wide.start):
            near = range(max(0, at - NEIGHBOURS), min(len(values), at + NEIGHBOURS + 1))
            others = detail[[other for other in near if other != at]]
            if counts[at] > len(others):
                weights = np.linalg.lstsq(others @ others.T, others @ detail[at])[0]
                noise = np.sum((detail[at] - weights @ others) ** 2) / (counts[at] - len(others))
                signal = np.nanvar(values[at]) - noise
                ratios[wide.start + at] = signal / noise if noise else np.nan if signal else 0
    return 10 * np.log10(ratios.clip(0.01))


def components(planes: Planes) -> tuple[Floats, Floats, Floats, slice]:
    """The leading principal components of evenly spread planes and pixels.

    Returns their images, their weights in those planes, their shares of the variance, and the
    planes. Each plane's mean is taken out first, so the first component is usually the scene.
    """
    length, *space = extent(planes.whole)
    count = np.clip(COMPONENT_VALUES // math.prod(space), 64, COMPONENT_PLANES)
    run = slice(0, length, math.ceil(length / count))
    excess = extent([run])[0] * math.prod(space) / COMPONENT_VALUES
    step = math.ceil(excess ** (1 / len(space)))
    values = planes.read((run, *(slice(0, n, step) for n in space)))
    flat = values.reshape(len(values), -1).astype(float)
    seen = np.isfinite(flat)
    flat[~seen] = 0
    flat -= flat.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(1) * seen
    energy, weights = np.linalg.eigh(flat @ flat.T)
    weights = weights[:, ::-1][:, :COMPONENTS].T
    images = weights @ flat
    signs = np.where(images.max(axis=1) < -images.min(axis=1), -1, 1)[:, None]  # peaks are bright
    shares = energy[::-1][:COMPONENTS].clip(0) / (energy.sum() or 1)
    return (signs * images).reshape(-1, *values.shape[1:]), signs * weights, shares, run


def removal(
    removed: Callable[[Region], Floats], planes: Planes, progress: Callback = None
) -> tuple[Floats, Floats]:
    """The RMS of what was removed: at each pixel, and in each plane. `removed` reads a region."""
    length, *space = extent(planes.whole)
    by_pixel, by_plane = np.zeros(space), np.zeros(length)
    for run in planes.runs(planes.whole[1:], progress):
        with np.errstate(over="ignore"):
            squares = np.nan_to_num(removed((run, *planes.whole[1:]))).astype(float) ** 2
        by_pixel += squares.sum(axis=0)
        by_plane[run] = squares.reshape(len(squares), -1).mean(axis=1)
    return np.sqrt(by_pixel / length), np.sqrt(by_plane)
