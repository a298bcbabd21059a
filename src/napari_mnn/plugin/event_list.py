"""The events of a run as a table for people, with those that were put back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_mnn.events import positions
from napari_mnn.io.axes import given_label
from napari_mnn.plugin.outputs import Run


class EventList:
    """`of` is the table that it was made from. Its rows come first, and in its order."""

    def __init__(self, run: Run) -> None:
        assert run.result.events is not None
        self.of = events = run.result.events
        edits = {tuple(edit["position"]): edit for edit in run.result.report.get("edits", [])}
        back = [edit for edit in edits.values() if edit["action"] == "put back"]
        places = [*positions(events).tolist(), *(edit["position"] for edit in back)]
        self.positions = np.reshape(places, (-1, len(run.request.axes.shape))).astype(int)
        kinds, sizes, heights = (
            [*events[name].tolist(), *(edit[name] for edit in back)]
            for name in ("kind", "size", "height")
        )
        actions = [edits.get(tuple(place), {}).get("action") for place in places]
        self.columns: dict[str, Sequence[Any]] = {
            "Kind": [f"{k}, {a}" if a else k for k, a in zip(kinds, actions, strict=True)],
            **{name: self.positions[:, axis].tolist() for name, axis in _names(run).items()},
            "Size": sizes,
            "Height": heights,
        }

    def is_removed(self, number: int) -> bool:
        """Whether a row is an event that is still out of the image."""
        return number < len(self.of["kind"])

    def find(self, position: Sequence[int] | None) -> int | None:
        """Return the row of the event at `position`, if there is one."""
        rows = [row for row, place in enumerate(self.positions.tolist()) if place == position]
        return rows[0] if rows else None

    def rows(self) -> list[Sequence[Any]]:
        """Return the table, with a header."""
        return [list(self.columns), *zip(*self.columns.values(), strict=True)]


def _names(run: Run) -> dict[str, int]:
    """A heading for each axis of the image that is longer than 1."""
    request, axes = run.request, run.request.axes
    labels = list(map(given_label, request.sources[0].placement.physical.axis_labels))
    labels.insert(len(labels) if request.split is None else request.split, "")
    usual = dict(zip(sorted(axes.spatial, reverse=True), "xyz", strict=False))
    usual |= {axes.axis: "plane", axes.channel_axis: "channel"}  # type: ignore[dict-item]
    names = {usual.get(a) or labels[a] or f"axis {a}": a for a in range(len(axes.shape))}
    return {name: axis for name, axis in names.items() if axes.shape[axis] > 1}
