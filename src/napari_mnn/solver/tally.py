"""What tiles and blocks report, in a form that adds up and that JSON can hold."""

import json
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_VALUES = 100_000
"""Of all that were taken out, this many of the largest are kept, to make the table of events."""


@dataclass
class Tally:
    """Counts of values and tiles, and totals over the tiles.

    Attributes
    ----------
    sums
        For each figure, its total and the number of tiles that gave it.
    planes
        Rows of a position along the stack, and roots of sums of squares, which cannot overflow: of
        the count, the contrast, the noise, and the error that is left.
    taken
        Rows of a value that was taken out, followed by its place in the image.
    waiting
        The blocks that were put off until there is an overview.
    """

    observed: int = 0
    filled: int = 0
    outliers: int = 0
    tiles: int = 0
    unconverged: int = 0
    failed: int = 0
    residuals: list[float] = field(default_factory=list)
    singular_values: list[float] = field(default_factory=list)
    sums: dict[str, list[float]] = field(default_factory=dict)
    planes: Any = ()
    taken: Any = ()
    waiting: list[Any] = field(default_factory=list)

    def starting_at(self, position: int) -> Tally:
        """That of a tile, with its planes counted along the whole stack."""
        planes = np.reshape(self.planes, (-1, 5)) + np.array([position, 0, 0, 0, 0])
        return replace(self, planes=planes)

    def to_json(self) -> str:
        return json.dumps(vars(self), default=np.ndarray.tolist)

    def plane_columns(self, length: int) -> dict[str, list[float | None]]:
        """For the report. A plane without noise or without observed values has None."""
        sums = np.zeros((length, 4))
        sums[self.planes[:, 0].astype(int)] = self.planes[:, 1:]
        with np.errstate(all="ignore"):
            contrast, before, after = (sums[:, 1:] / sums[:, :1]).T
            snr = 20 * np.log10(contrast / [before, after])
        columns: dict[str, Any] = {"noise_before": before, "noise_after": after}
        columns |= {"snr_before": snr[0], "snr_after": snr[1]}
        return {
            name: [float(f"{x:.4g}") if np.isfinite(x) else None for x in column]
            for name, column in columns.items()
        }


def total(*tallies: Tally) -> Tally:
    def every(name: str) -> list[Any]:
        return [getattr(tally, name) for tally in tallies]

    counts = "observed", "filled", "outliers", "tiles", "unconverged", "failed"
    sums: dict[str, Any] = {name: sum(every(name)) for name in counts}
    whole = Tally(**sums)
    whole.residuals = list(map(max, zip_longest(*every("residuals"), fillvalue=0.0)))
    whole.singular_values = list(map(sum, zip_longest(*every("singular_values"), fillvalue=0.0)))
    whole.waiting = [block for waiting in every("waiting") for block in waiting]
    for name, figure in (item for each in every("sums") for item in each.items()):
        whole.sums[name] = np.add(whole.sums.get(name, 0), figure).tolist()
    if parts := [rows for rows in every("planes") if len(rows)]:
        rows = np.concatenate(parts)
        positions, which = np.unique(rows[:, 0], return_inverse=True)
        whole.planes = np.c_[positions, np.zeros((len(positions), 4))]
        np.hypot.at(whole.planes[:, 1:], which, rows[:, 1:])
    if parts := [rows for rows in every("taken") if len(rows)]:
        rows = np.concatenate(parts)
        whole.taken = rows[largest(rows[:, 0])]
    return whole


def largest(heights: NDArray[Any]) -> Any:
    """An index for those that are kept."""
    if len(heights) <= MOST_VALUES:
        return slice(None)
    return np.argpartition(np.abs(heights), -MOST_VALUES)[-MOST_VALUES:]
