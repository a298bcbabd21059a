"""Corrections to a result by hand, which touch only the values of one event."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_mnn.api import axes_of, restore, scene_of
from napari_mnn.blocks.dtypes import cast
from napari_mnn.blocks.regions import Region
from napari_mnn.blocks.sink import amend_store
from napari_mnn.blocks.source import Mask, Source, read
from napari_mnn.events import Events, event_at, positions
from napari_mnn.parts import cut_out
from napari_mnn.result import Result, open_result
from napari_mnn.storage.layout import ARRAYS

PLANES, PIXELS = 16, 12
"""The context on each side of an event."""

SNAP, LONGEST = (2, 1), (5, 8)
"""In planes and pixels: how far a mark may miss a ray's peak, and how far a ray reaches from it."""

FOOT, USUAL, BEYOND = 0.02, 0.9, 2
"""A marked ray extends down to this share of its peak. It stays above this quantile of the excess
around it times this factor, which is 3.3 σ in pure noise and more amid detail that changes."""

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class _State:
    """A box of each array, with the events and the edits that go with it."""

    box: Region
    arrays: Arrays
    events: Events
    edits: list[dict[str, Any]]


class Editor:
    """Puts events back and replaces missed ones, in a result of `restore` and in its store.

    Each edit is listed in ``report["edits"]``. The arrays still add up to the input afterwards.

    Parameters
    ----------
    result : Result
        Its arrays are changed in place. `self.result` is always the edited result.
    image : array, optional
        The input. Without it, floating-point values are put back to within rounding.
    store : path, optional
        The store that `result` is read from, if any.
    ignore : array, optional
        As in the run.
    """

    def __init__(
        self,
        result: Result,
        image: Any = None,
        *,
        store: str | os.PathLike[str] | None = None,
        ignore: Any = None,
    ) -> None:
        if result.events is None:
            raise ValueError("This result has no events to edit. Restore it by automatic repair.")
        if store is None and not isinstance(result.restored, np.ndarray):
            raise ValueError("This result is read from a store. Pass its path as `store`.")
        self.result, self._image, self._store = result, image, store
        self._scene = scene_of(result.report["settings"]) | {"ignore": ignore}
        if self._scene["nodata"] is not None:
            self._scene["nodata"] = float(self._scene["nodata"])
        self._axes = axes_of(result.restored.shape, self._scene)
        self._before: list[_State] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._before)

    def put_back(self, position: Sequence[int]) -> None:
        """Return the measured values of the event whose peak is at `position`."""
        events = self._events
        (rows,) = np.nonzero((positions(events) == self._inside(position)).all(axis=1))
        if not rows.size:
            raise ValueError(f"No event has its peak at {tuple(position)}. See result.events.")
        event = event_at(events, int(rows[0]))
        box, members = self._find(event)
        arrays = self._read(box)
        measured = self._measured(box, arrays)[members]
        for name, array in arrays.items():
            array[members] = measured if name == "restored" else 0
        others = {name: np.delete(column, rows[0]) for name, column in events.items()}
        self._edit(box, arrays, others, {"action": "put back", **event})

    def mark(self, position: Sequence[int], kind: str = "ray") -> None:
        """Replace the "ray" nearest to `position`, or the "defect" at that pixel in every plane."""
        if kind not in ("ray", "defect"):
            raise ValueError(f'kind={kind!r} is unknown. Use "ray" or "defect".')
        at = self._inside(position)
        box = self._around(at, (self._axes.extent[0] if kind == "defect" else PLANES, PIXELS))
        values, scene = cut_out(self.result.restored, self._scene, box)
        arrays, corner = self._read(box), [side.start for side in box]
        source = Source.checked(
            arrays["restored"] + arrays.get("noise", 0),
            axes_of(values.shape, scene),
            scene["nodata"],
            ignore=scene["ignore"],
        )
        members = _select(source, tuple(at - corner), kind)
        if not members.any():
            raise ValueError(f"{tuple(at.tolist())} is outside the scene, so nothing is marked.")
        if not (members & ~arrays["replaced"]).any():
            raise ValueError("Those values have been replaced already.")
        members &= ~arrays["replaced"]
        measured = self._measured(box, arrays)[members]
        fills = restore(values, members, **scene, outliers=False).restored[members]
        taken = np.subtract(measured, fills, dtype=arrays["sparse"].dtype)
        changes = {"restored": fills, "sparse": taken, "replaced": True, "noise": 0}
        for name, array in arrays.items():
            array[members] = changes[name]
        peak = np.abs(taken).argmax()
        place = (np.argwhere(members)[peak] + corner).tolist()
        event = {"kind": kind, "position": place, "size": len(taken), "height": float(taken[peak])}
        self._edit(box, arrays, _with_event(self._events, event), {"action": "marked", **event})

    def undo(self) -> None:
        """Take back the last edit of this editor."""
        if not self._before:
            raise ValueError("There is no edit to undo.")
        self._write(self._before[-1])
        self._before.pop()

    @property
    def _events(self) -> Events:
        assert self.result.events is not None
        return self.result.events

    def _inside(self, position: Sequence[int]) -> NDArray[np.intp]:
        at, shape = np.array(position, np.intp), self._axes.shape
        if at.shape != (len(shape),) or (at < 0).any() or (at >= shape).any():
            raise ValueError(f"{tuple(position)} is not a place in an image of shape {shape}.")
        return at

    def _around(self, at: Any, reach: tuple[int, int]) -> Region:
        """A box in one channel of one problem."""
        axes = self._axes
        reaches = {axes.axis: reach[0]} | dict.fromkeys(axes.spatial, reach[1])
        return tuple(
            slice(max(0, i - reaches.get(axis, 0)), min(n, i + reaches.get(axis, 0) + 1))
            for axis, (i, n) in enumerate(zip(map(int, at), axes.shape, strict=True))
        )

    def _find(self, event: Mapping[str, Any]) -> tuple[Region, Mask]:
        """An event's values, in a box that grows until it holds them all."""
        axes, at, steady = self._axes, np.array(event["position"]), event["kind"] == "defect"
        reach = np.array([axes.extent[0] if steady else PLANES, 1])
        while True:
            box = self._around(at, (int(reach[0]), int(reach[1])))
            peak = tuple(at - [side.start for side in box])
            taken = read(self.result.sparse, box) != 0
            if event["size"] == 1:  # among dense impulses, its neighbours are events of their own
                return box, _only(peak, taken.shape)
            mostly = taken
            if axes.axis is not None:
                mostly = np.broadcast_to(taken.mean(axes.axis, keepdims=True) > 0.5, taken.shape)
            members = _joined(mostly if steady else taken & (mostly == mostly[peak]), peak)
            cut_off = [
                axis
                for axis in (axes.axis, *axes.spatial)
                if axis is not None
                and (
                    (box[axis].start > 0 and members.take(0, axis).any())
                    or (box[axis].stop < axes.shape[axis] and members.take(-1, axis).any())
                )
            ]
            if not cut_off:
                return box, members & taken
            reach *= [1 + (axes.axis in cut_off), 1 + 3 * (cut_off != [axes.axis])]

    def _read(self, box: Region) -> Arrays:
        held = ((name, getattr(self.result, name)) for name in ARRAYS)
        return {name: np.array(read(array, box)) for name, array in held if array is not None}

    def _measured(self, box: Region, arrays: Arrays) -> NDArray[Any]:
        """The input, in the type of the result."""
        dtype = arrays["restored"].dtype
        if self._image is not None:
            return np.asarray(read(self._image, box), dtype)
        whole = arrays["restored"].astype(float) + arrays["sparse"] + arrays.get("noise", 0)
        return cast(
            whole.round() if np.dtype(self.result.report["dtype"]).kind in "iu" else whole, dtype
        )

    def _edit(self, box: Region, arrays: Arrays, events: Events, edit: dict[str, Any]) -> None:
        before = _State(box, self._read(box), self._events, self.result.report.get("edits", []))
        self._write(_State(box, arrays, events, [*before.edits, edit]))
        self._before.append(before)

    def _write(self, state: _State) -> None:
        report = self.result.report.copy()
        report["edits"] = state.edits
        if self._store is not None:
            amend_store(self._store, state.box, state.arrays, state.events, report)
            self.result = open_result(self._store)
            return
        for name, values in state.arrays.items():
            getattr(self.result, name)[state.box] = values
        self.result = replace(self.result, events=state.events, report=report)


def _only(at: tuple[int, ...], shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape, bool)
    mask[at] = True
    return mask


def _joined(mask: Mask, seed: tuple[int, ...]) -> Mask:
    """What touches `seed` within `mask`."""
    labels = ndimage.label(mask | _only(seed, mask.shape), np.ones((3,) * mask.ndim))[0]
    return np.asarray(labels == labels[seed])


def _select(source: Source, at: tuple[int, ...], kind: str) -> Mask:
    """The observed values that a mark at `at` stands for."""
    axes = source.axes
    problem, place = axes.locate(tuple(slice(i, i + 1) for i in at))
    block = source.block(problem, tuple(slice(0, n) for n in axes.extent))
    members = np.zeros(axes.shape, bool)
    if kind == "defect":
        axes.arrange(members)[:, :, *place[1:]] = True
    elif block.observed.any():
        axes.arrange(members)[0] = _ray(block.with_gaps()[0], [side.start for side in place])
    axes.arrange(members)[...] &= block.observed
    return members


def _ray(planes: NDArray[Any], at: list[int]) -> Mask:
    """What stands out most near `at`, from the planes before and after it and from its plane."""
    seen, space = np.isfinite(planes), tuple(range(1, planes.ndim))
    planes = np.where(seen, planes, np.median(planes[seen]))
    window = (2 * LONGEST[0] + 1, *[1] * len(space)) if len(planes) > 2 else (1, *[5] * len(space))
    excess = planes - ndimage.median_filter(planes, window, mode="mirror")
    excess = (excess - np.median(excess, axis=space, keepdims=True)) * seen
    distance = np.abs(np.indices(planes.shape).T - at).T

    def within(reach: tuple[int, int]) -> Mask:
        return np.asarray((distance[0] <= reach[0]) & (distance[1:] <= reach[1]).all(axis=0))

    peak = np.unravel_index(np.where(within(SNAP), abs(excess), -1).argmax(), planes.shape)
    least = max(FOOT * abs(excess[peak]), BEYOND * np.quantile(abs(excess[within(LONGEST)]), USUAL))
    return _joined(
        within(LONGEST) & (excess * np.sign(excess[peak]) > least), tuple(map(int, peak))
    )


def _with_event(events: Events, event: Mapping[str, Any]) -> Events:
    """With one more row, in its place by height."""
    row = dict(event) | {f"position-{axis}": i for axis, i in enumerate(event["position"])}
    order = np.argsort(-np.abs(np.append(events["height"], event["height"])), stable=True)
    return {name: np.append(column, row[name])[order] for name, column in events.items()}
