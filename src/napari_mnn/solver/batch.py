"""What a method receives and returns."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, by_plane, namespace, to_numpy
from napari_mnn.solver.tally import Tally

DENSE = 0.015
"""Among more impulses than this, clusters arise by chance and only exact shapes are told apart."""

FEW_GAPS = 0.005


@dataclass(frozen=True)
class Batch:
    """Tiles × planes × space, in float32 and of about unit range.

    Attributes
    ----------
    values, observed, keep
        On the device. `values` is zero where not observed, and every plane has an observation.
    held, repaired
        On the device: the observed values that no earlier stage took for outliers, and `values`
        with that stage's estimates in place of all others.
    pepper, salt
        On the device: the values that lie on a point mass of impulses.
    rates
        On the device, tiles × planes × 3: of impulses anywhere in the range, pepper and salt.
    lowest, highest, quantum, cutoff, blur
        On the device, by tile and plane: where the data is clipped, or infinite; and the
        instrument's calibration.
    planes
        The channel and the stack position of each plane, in ascending order.
    centre, spread
        The image's values are `values * spread + centre`; by tile and plane, and by tile.
    span
        By tile: the range of `values`.
    lags
        By tile: the correlation of the noise, as in the calibration.
    """

    values: Array
    observed: Array
    keep: Array
    held: Array
    repaired: Array
    pepper: Array
    salt: Array
    rates: Array
    lowest: Array
    highest: Array
    quantum: Array
    cutoff: Array
    blur: Array
    planes: NDArray[np.intp]
    centre: NDArray[Any]
    spread: NDArray[np.float64]
    span: NDArray[np.float64]
    lags: NDArray[np.float32]

    def __getitem__(self, planes: list[int]) -> Batch:
        """The same tiles with only some of their planes."""
        names = [field.name for field in fields(self) if field.type is Array] + ["centre"]
        parts = {name: getattr(self, name)[:, planes] for name in names}
        return replace(self, planes=self.planes[planes], **parts)

    @property
    def is_stack(self) -> bool:
        return len(set(self.planes[:, 1])) > 1

    @property
    def has_gaps(self) -> bool:
        """Whether more is missing than a few pixels, which their neighbours fill at once."""
        return int(self.observed.sum()) < (1 - FEW_GAPS) * math.prod(self.observed.shape)

    @property
    def sparse(self) -> Array:
        """By tile and plane, whether impulses are rare enough to be judged one by one."""
        return by_plane(self.rates.sum(axis=2) < DENSE, self.values)

    @property
    def floor(self) -> Array:
        """The least noise. Neither a count nor a thousandth of the range is ever an outlier."""
        return (2 * self.quantum**2 + 1e-6) ** 0.5

    def error(self, predicted: Array) -> Array:
        """How far the observed values lie from a prediction. Below the cutoff, all are equal."""
        xp = namespace(predicted)
        error = xp.maximum(self.values, self.cutoff) - xp.maximum(predicted, self.cutoff)
        return error * self.observed

    def on_host(self) -> Batch:
        """The same batch in NumPy."""
        return Batch(**{name: to_numpy(array) for name, array in vars(self).items()})


@dataclass(frozen=True)
class Callbacks:
    """`tick` takes the share done and raises to cancel. `map` may spread work over threads."""

    tick: Callable[[float], None] = lambda share: None
    map: Callable[..., Iterable[Any]] = map

    def part(self, start: float, stop: float) -> Callbacks:
        """For a step that takes the work from one share to another."""
        return Callbacks(lambda share: self.tick(start + share * (stop - start)), self.map)


@dataclass(frozen=True)
class Solution:
    """For a batch or a single tile: arrays on the device, and a tally for each tile solved."""

    estimate: Array = None
    outlier: Array = None
    tallies: Sequence[Tally] = ()

    def on_host(self) -> Solution:
        estimate, outlier = (a if a is None else to_numpy(a) for a in (self.estimate, self.outlier))
        return Solution(estimate, outlier, self.tallies)


Method = Callable[[Batch, Callbacks], Solution]
