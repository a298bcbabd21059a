"""Adding up what the tiles found, in a form that a journal can hold."""

from dataclasses import dataclass, field
from itertools import zip_longest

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
