"""What a method receives and returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, to_device


@dataclass(frozen=True)
class Batch:
    """Tiles × planes × space, in float32 and of about unit range.

    Attributes
    ----------
    values, observed, keep
        On the device. `values` is zero where not observed, and every plane has an observation.
    low_pile, high_pile
        On the device, by tile and plane: two values that many share exactly, or NaN.
    lowest, highest
        Likewise: where the data is clipped, or infinite.
    planes
        The channel and the stack position of each plane, in ascending order.
    centre, spread
        The image's values are `values * spread + centre`; by tile and plane, and by tile.
    step, span
        By tile: the gap between the levels that `values` is counted in, and their range.
    """

    values: Array
    observed: Array
    keep: Array
    low_pile: Array
    high_pile: Array
    lowest: Array
    highest: Array
    planes: NDArray[np.intp]
    centre: NDArray[Any]
    spread: NDArray[np.float64]
    step: NDArray[np.float64]
    span: NDArray[np.float64]

    @classmethod
    def join(cls, batches: Sequence["Batch"], device: str) -> "Batch":
        """One batch on the device, from NumPy batches that have the same planes."""
        parts = {}
        for field in fields(cls):
            arrays = [getattr(batch, field.name) for batch in batches]
            lone = len(arrays) == 1 or field.name == "planes"
            joined = arrays[0] if lone else np.concatenate(arrays)
            parts[field.name] = to_device(joined, device) if field.type is Array else joined
        return cls(**parts)


@dataclass(frozen=True)
class Runtime:
    """`tick` takes the share done and raises to cancel. `map` may spread work over threads."""

    tick: Callable[[float], None] = lambda share: None
    map: Callable[..., Iterable[Any]] = map


@dataclass(frozen=True)
class Findings:
    """What the report says of one tile. `figures` are averaged over the tiles."""

    converged: bool
    residuals: list[float]
    singular_values: list[float]
    figures: dict[str, float]


@dataclass(frozen=True)
class Solution:
    estimate: Array
    outlier: Array
    findings: list[Findings]


Method = Callable[[Batch, Runtime], Solution]
