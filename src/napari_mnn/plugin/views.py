"""Layers for checking a run: a map of what was removed, and input and result side by side."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image

from napari_mnn.blocks.regions import Region
from napari_mnn.blocks.source import Source, read
from napari_mnn.io.lazy import LazyArray
from napari_mnn.plugin.outputs import Run, make_layer
from napari_mnn.plugin.request import Progress
from napari_mnn.profiles import Planes, removal

_RULED = 128
"""An image this wide can spare a column for the line between the two sides of a split."""


class Split(LazyArray):
    """One array before `cut` along `axis`, and another from there on."""

    def __init__(self, first: Any, second: Any, axis: int, brightest: float) -> None:
        super().__init__(first.shape, np.result_type(first.dtype, second.dtype), None)
        self._arrays, self.axis, self._brightest = (first, second), axis, brightest
        self.cut = self.shape[axis] // 2

    def _read(self, box: Region) -> Any:
        places = np.arange(self.shape[self.axis])[box[self.axis]]
        places = places.reshape(-1, *[1] * (self.ndim - 1 - self.axis))
        values = np.where(places < self.cut, *(read(array, box) for array in self._arrays))
        ruled = self.shape[self.axis] >= _RULED
        return np.where((places == self.cut) & ruled, self._brightest, values)


def split_layer(run: Run, channel: int, axis: int) -> Image:
    """Return a layer that shows the input and then, further along `axis`, the result."""
    before, after = (run.data(kind, channel) for kind in ("input", "restored"))
    data = Split(before, after, axis, run.limits["restored"][channel][1])
    return make_layer(run, "split", channel, data)


def removal_maps(run: Run, progress: Progress) -> list[Any]:
    """For each input layer: the RMS of all that was removed, over every axis but those of space."""
    axes, several = run.request.axes, len(run.request.sources) > 1
    source, split = Source.checked(run.array("removed"), axes, None), run.request.split
    stacks = [Planes(source, p, c) for p in axes.problems() for c in range(axes.channels)]
    squares = np.zeros((len(run.request.sources), *axes.extent[1:]))
    for done, planes in enumerate(stacks):
        own = dict(zip(axes.others, planes.problem, strict=True)).get(split or 0, planes.channel)
        rms, _ = removal(planes.read, planes, partial(_advance, progress, done, len(stacks)))
        squares[own * several] += rms**2
    order = 1 + np.argsort(axes.spatial)
    return list(np.sqrt(squares.transpose(0, *order) * len(squares) / len(stacks)))


def _advance(progress: Progress, done: int, count: int, share: float) -> None:
    progress((done + share) / count)


def map_layer(run: Run, channel: int, maps: Sequence[Any]) -> Image:
    """Return a layer that shows a map of `removal_maps` in every plane."""
    source, values = run.request.sources[channel], maps[channel].astype(np.float32)
    shape, placement = source.placement.for_every_plane(run.request.layer_axes)
    most = float(np.quantile(values[values > 0], 0.99)) if values.any() else 1.0
    layer = run.layers["map"][channel] = Image(
        values.reshape(shape),
        name=f"{source.name} removal map",
        rgb=False,
        colormap="inferno",
        contrast_limits=(0, most),
        blending="additive" if channel else "translucent",
        **placement.keywords(),
    )
    return layer
