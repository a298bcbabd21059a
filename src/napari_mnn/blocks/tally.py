"""Adding up what the tiles found, in a form that a journal can hold."""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.batch import Findings


@dataclass
class Tally:
    """Counts of values and tiles. `sums` and the lists are totals over the solved tiles."""

    observed: int = 0
    filled: int = 0
    outliers: int = 0
    tiles: int = 0
    unconverged: int = 0
    failed: int = 0
    iterations: int = 0
    residuals: list[float] = field(default_factory=list)
    singular_values: list[float] = field(default_factory=list)
    sums: dict[str, float] = field(default_factory=dict)

    def add(self, found: Findings) -> None:
        self.tiles += 1
        self.failed += found.failed
        self.unconverged += not found.converged
        self.iterations = max(self.iterations, len(found.residuals))
        worst = zip_longest(self.residuals, found.residuals, fillvalue=0.0)
        self.residuals = list(map(max, worst))
        total = zip_longest(self.singular_values, found.singular_values, fillvalue=0.0)
        self.singular_values = list(map(sum, total))
        for name, value in found.figures.items():
            self.sums[name] = self.sums.get(name, 0.0) + value


class PlaneTally:
    """The contrast, the noise and the error that is left at each position along the stack.

    The sums are roots of sums of squares, which cannot overflow. The first is that of the count.
    """

    def __init__(self, length: int) -> None:
        self._sums, self._recent = np.zeros((2, length, 4))

    def add(self, start: int, planes: NDArray[np.float64]) -> None:
        """Take the `Findings.planes` of a tile that starts at this position."""
        rows = np.sqrt(planes[:, 1:2]) * np.c_[np.ones(len(planes)), planes[:, 2:]]
        np.hypot.at(self._recent, start + planes[:, 0].astype(int), rows)

    def flush(self) -> list[list[float]]:
        """What was added since the last call, for a journal."""
        (at,) = self._recent[:, 0].nonzero()
        entry: list[list[float]] = np.c_[at, self._recent[at]].tolist()
        self._recent[at] = 0
        self.replay(entry)
        return entry

    def replay(self, entry: list[list[float]]) -> None:
        rows = np.reshape(entry, (-1, 5))
        np.hypot.at(self._sums, rows[:, 0].astype(int), rows[:, 1:])

    def columns(self) -> dict[str, list[float | None]]:
        """For the report. A plane without noise or without observed values has None."""
        self.flush()
        with np.errstate(all="ignore"):
            contrast, before, after = (self._sums[:, 1:] / self._sums[:, :1]).T
            snr = 20 * np.log10(contrast / [before, after])
        columns: dict[str, Any] = {"noise_before": before, "noise_after": after}
        columns |= {"snr_before": snr[0], "snr_after": snr[1]}
        return {
            name: [float(f"{x:.4g}") if np.isfinite(x) else None for x in column]
            for name, column in columns.items()
        }
