"""The table of what `restore` replaced."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.axes import Axes
from napari_mnn.solver.batch import DENSE
from napari_mnn.solver.outliers.lines import LENGTH
from napari_mnn.solver.robust import group_peaks
from napari_mnn.solver.sensor.findings import counted
from napari_mnn.solver.sensor.instrument import Instrument

Events = dict[str, NDArray[Any]]
Instruments = Mapping[tuple[int, ...], Instrument]

MOST_EVENTS = 10_000
_NOUNS = {"ray": "ray", "defect": "fixed defect", "line": "bad line"}


def find_events(taken: Any, axes: Axes, instruments: Instruments) -> Events:
    """Group the rows of `Tally.taken`, and list the groups and the defects, the highest first.

    Values that touch are one event, except among dense impulses, where they touch by chance.
    """
    rows = np.reshape(taken, (-1, 1 + len(axes.shape)))
    heights, at = rows[:, 0], rows[:, 1:].astype(np.intp)
    alone = _among_impulses(at, axes, instruments)
    parts = [_grouped(at, heights, alone, axes), *_defects(axes, instruments)]
    kind, position, size, height = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.lexsort((*position.T[::-1], -np.abs(height)))[:MOST_EVENTS]
    places = {f"position-{axis}": column[order] for axis, column in enumerate(position.T)}
    return {"kind": kind[order], **places, "size": size[order], "height": height[order]}


def positions(events: Events) -> NDArray[np.intp]:
    """The events' peaks, as rows."""
    return np.column_stack([events[name] for name in events if name.startswith("position-")])


def in_words(counts: Mapping[str, int]) -> str:
    """Say how many events of each kind there are."""
    *first, last = [counted(counts[k], noun) for k, noun in _NOUNS.items() if counts.get(k)] or [
        "nothing"
    ]
    return f"{', '.join(first)} and {last}" if first else last


def event_at(events: Events, row: int) -> dict[str, Any]:
    """One event, in plain values."""
    event = {name: events[name][row].item() for name in ("kind", "size", "height")}
    return event | {"position": positions(events)[row].tolist()}


def _among_impulses(at: NDArray[Any], axes: Axes, instruments: Instruments) -> Any:
    rates = np.array([found.calibration["rates"].sum(axis=2) for found in instruments.values()])
    dense = (rates >= DENSE).reshape(*(axes.shape[axis] for axis in axes.others), *rates.shape[1:])
    plane = [*axes.others, axes.channel_axis, axes.axis]
    return dense[*(0 * at[:, 0] if axis is None else at[:, axis] for axis in plane)]


def _grouped(
    at: NDArray[Any], heights: NDArray[Any], alone: NDArray[np.bool_], axes: Axes
) -> tuple[NDArray[Any], ...]:
    labels = _labels(at, alone, axes)
    peaks, size = group_peaks(labels, heights), np.bincount(labels)
    line = np.zeros(len(size), bool)
    for along in axes.spatial if len(axes.spatial) == 2 else ():
        (long,) = np.nonzero(size[labels] >= LENGTH)
        rows = np.c_[labels[long], np.delete(at[long], along, axis=1)]
        rows, lengths = np.unique(rows, axis=0, return_counts=True)
        line[rows[lengths >= LENGTH, 0]] = True
    return np.where(line, "line", "ray"), at[peaks], size, heights[peaks]


def _defects(axes: Axes, instruments: Instruments) -> Iterator[tuple[NDArray[Any], ...]]:
    """One event for each group of faulty elements, placed in the first plane."""
    for problem, found in instruments.items():
        if len(found.defects):
            channel, heights = found.defects["channel"], found.defects["height"]
            at = axes.places(problem, np.c_[channel, 0 * channel, found.defects["at"]])
            labels = _labels(at, np.zeros(len(at), bool), axes)
            peaks = group_peaks(labels, heights)
            size = np.bincount(labels) * axes.extent[0]
            yield np.full(len(peaks), "defect"), at[peaks], size, heights[peaks]


def _labels(at: NDArray[Any], alone: NDArray[np.bool_], axes: Axes) -> NDArray[np.intp]:
    """Number the groups of places that touch, along the stack or in space."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    spacing = [1 if axis in (axes.axis, *axes.spatial) else 2 for axis in range(at.shape[1])]
    (joining,) = np.nonzero(~alone)
    pairs = joining[KDTree(at[joining] * spacing).query_pairs(1, math.inf, output_type="ndarray")]
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(at), len(at)))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.intp)
