"""What a method receives and returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array


@dataclass(frozen=True)
class Batch:
    """Tiles × planes × space, in float32 and of about unit range.

    Attributes
    ----------
    values, observed, keep
        On the device. `values` is zero where not observed, and every plane has an observation.
    planes
        The channel and the stack position of each plane, in ascending order.
    centre, spread
        The image's values are `values * spread + centre`, by tile and by tile and plane.
    step
        By tile, the gap between the levels that `values` is counted in.
    """

    values: Array
    observed: Array
    keep: Array
    planes: NDArray[np.intp]
    centre: NDArray[np.float64]
    spread: NDArray[np.float64]
    step: NDArray[np.float64]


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
