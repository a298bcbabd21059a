"""From tiles in the image's units to a batch of about unit range, on any device."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.source import Block, Mask
from napari_mnn.solver.arrays import Array, by_plane, flat, namespace, real, to_device, to_numpy
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import coprime_stride
from napari_mnn.solver.neighbours import rough_fill
from napari_mnn.solver.sensor.instrument import LAGS, uncalibrated

FARTHEST = 1e6
"""Scaled values are clipped here, so that their squares stay well inside float32."""


@np.errstate(all="ignore")
def scaled(tiles: Sequence[Block], present: Mask, centred: bool, device: str) -> Batch:
    """Tiles of one shape, of which each has something in just the planes that are `present`."""
    wide = np.result_type(*(float_type(tile.values.dtype, device) for tile in tiles))

    def joined(part: Callable[[Any], Any], dtype: Any = None) -> Any:
        whole = np.stack([part(tile) for tile in tiles], dtype=dtype)
        planes = whole.reshape(len(tiles), -1, *whole.shape[3:])
        return planes if present.all() else planes[:, present.ravel()]

    def sent(part: Callable[[Any], Any], dtype: Any = wide) -> Array:
        return to_device(np.ascontiguousarray(joined(part, dtype)), device)

    blank, first = uncalibrated(present.shape), tiles[0]
    known = joined(lambda tile: blank if tile.calibration is None else tile.calibration)
    values, observed = sent(lambda tile: tile.values), sent(lambda tile: tile.observed, bool)
    xp, nothing = namespace(values), np.zeros(first.values.shape, bool)
    keep = sent(lambda tile: nothing if tile.keep is None else tile.keep, bool) & observed

    def figure(array: Any) -> Array:
        return by_plane(to_device(array.astype(wide), device), values)

    pepper, salt = ((values == figure(known["masses"][..., k])) & observed for k in (0, 1))
    cutoff = figure(known["cutoff"])
    if first.stripes is not None:
        values, cutoff = values - sent(lambda tile: tile.stripes), xp.full_like(cutoff, -math.inf)
    ranked = _Ranked(values, observed, 8000)
    low, high = ranked.ends(0)
    third = [by_plane(end, values) for end in ranked.ends(3)]
    low, high = by_plane(low, values), by_plane(high, values)
    # The data is clipped at an end of its range that repeats.
    lowest = xp.where((third[0] == low) & (low < high), low, -math.inf)
    highest = xp.where((third[1] == high) & (low < high), high, math.inf)
    centre = by_plane(_plane_medians(values, observed), values) * centred
    values = xp.where(observed, values - centre, 0)
    spread = _spread(values, observed)
    low, high = ranked.ends(ranked.count // 500)

    def unit(array: Array) -> Array:
        return real((array / spread).clip(-FARTHEST, FARTHEST))

    repaired = values = unit(values)
    held, planes = observed, np.argwhere(present)
    if first.estimate is not None:
        held = observed & ~sent(lambda tile: tile.outliers, bool)
        repaired = xp.where(held, values, unit(sent(lambda tile: tile.estimate) - centre))
        repaired = rough_fill(repaired, real(observed | sent(lambda t: t.missing, bool)), planes)
    return Batch(
        values=values,
        observed=observed,
        keep=keep,
        held=held,
        repaired=repaired,
        pepper=pepper,
        salt=salt,
        rates=to_device(real(known["rates"]), device),
        lowest=real((lowest - centre) / spread),
        highest=real((highest - centre) / spread),
        quantum=unit(figure(known["quantum"])),
        cutoff=real((cutoff - centre) / spread).clip(None, FARTHEST),
        blur=real(figure(known["blur"])),
        planes=planes,
        centre=to_numpy(centre),
        spread=to_numpy(spread).ravel().astype(float),
        span=to_numpy(unit(by_plane(high - low, values))).ravel().clip(1e-3).astype(float),
        lags=np.median(known["lags"].reshape(len(tiles), -1, *LAGS), axis=1),
    )


class _Ranked:
    """The observed values at about `count` scattered places of each tile, in order."""

    def __init__(self, values: Array, observed: Array, count: int) -> None:
        values, observed = (array.reshape(len(array), -1) for array in (values, observed))
        stride = coprime_stride(values.shape[1], count)
        self._sorted, self.count = _sorted(values, observed, stride, 64)

    def ends(self, skipped: Any) -> list[Array]:
        """The values with this many below them, and above them."""
        last = self.count - 1
        skipped = namespace(last).minimum(0 * last + skipped, last)
        return [_at(self._sorted, rank) for rank in (skipped, last - skipped)]


def _sorted(values: Array, observed: Array, stride: int, fewest: int) -> tuple[Array, Array]:
    """Sort a sample of each row, or all of it if the sample holds too few. Also count them."""
    xp, seen = namespace(values), observed[..., ::stride]
    if stride > 1 and bool(xp.any(few := xp.sum(seen, axis=-1, keepdims=True) < fewest)):
        sampled = xp.arange(values.shape[-1], device=values.device) % stride == 0
        seen, stride = observed & (few | sampled), 1
    ordered = xp.sort(xp.where(seen, values[..., ::stride], math.inf), axis=-1, stable=False)
    return ordered, xp.sum(seen, axis=-1, keepdims=True)


def _at(ordered: Array, rank: Array) -> Array:
    return namespace(ordered).take_along_axis(ordered, rank, axis=-1)


def _plane_medians(values: Array, observed: Array) -> Array:
    ordered, count = _sorted(flat(values), flat(observed), flat(values).shape[2] // 256 | 1, 32)
    return _at(ordered, (count - 1) // 2) / 2 + _at(ordered, count // 2) / 2


def _spread(values: Array, observed: Array) -> Array:
    """The central 98% of the range, but never dwarfed by rare values that a neighbour confirms."""
    xp, ranked = namespace(values), _Ranked(values, observed, 4000)
    low, high = ranked.ends(ranked.count // 100)
    size = xp.abs(values.reshape(len(values), -1))
    confirmed = xp.minimum(size[:, 1:], size[:, :-1]) if size.shape[1] > 1 else 0 * size
    spread = xp.maximum(high - low, 1e-3 * xp.max(confirmed, axis=1, keepdims=True))
    for other in xp.max(size, axis=1, keepdims=True), 1:
        spread = xp.where(spread > 0, spread, other)
    return by_plane(spread.clip(None, xp.finfo(values.dtype).max), values)
