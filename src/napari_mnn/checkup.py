"""A quick look at a stack of any size: what is wrong with it, and where to see an example."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from napari_mnn.api import MASKS, axes_of, restore, scene_of
from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.regions import Region, extent
from napari_mnn.blocks.source import Source, is_dask, read
from napari_mnn.diagnosis import Diagnosis, diagnose
from napari_mnn.events import positions
from napari_mnn.parts import cut_out, digest, middle_box
from napari_mnn.result import Result
from napari_mnn.solver.sensor.findings import Finding, counted, findings

MEASURED, SEARCHED = 2**24, 3 * 2**20
"""The most values that are diagnosed, and searched for rays."""

PATCH, CLEARLY = 48, 0.5


@dataclass(frozen=True)
class Checkup:
    """The findings on a bounded sample, with their examples on the image's own axes.

    It is made in two steps, because rays take longer than all else: `of`, then `with_rays`.
    `results` keeps the latter's run by its `digest`, so that a preview need not repeat it.
    """

    findings: list[Finding]
    diagnosis: Diagnosis
    shape: tuple[int, ...]
    box: Region
    values: Any
    options: dict[str, Any]
    results: Mapping[str, Result] = field(default_factory=dict)

    @classmethod
    def of(cls, image: Any, options: Mapping[str, Any], progress: Callback = None) -> Self:
        """Of the `options` of a task, only the axes, masks and no-data count."""
        options = scene_of(options) | {name: options.get(name) for name in MASKS}
        box = middle_box(axes_of(image.shape, options), MEASURED)
        values, options = cut_out(image, options, box)
        diagnosis = diagnose(values, **options, progress=progress)
        look = cls([], diagnosis, tuple(image.shape), box, values, options)
        return replace(look, findings=list(map(look._shown, findings(diagnosis.report))))

    def with_rays(self, progress: Callback = None) -> Self:
        """Add the rays and lines that `restore` would replace at its defaults."""
        if any(found.topic == "outliers" for found in self.findings):  # too many to count
            return self
        box = middle_box(self._axes, SEARCHED)
        values, options = cut_out(self.values, self.options, box)
        known = self.diagnosis.of_part(box)
        result = restore(values, **options, diagnosis=known, progress=progress)
        events = result.events
        assert events is not None
        rays, lines = (int((events["kind"] == kind).sum()) for kind in ("ray", "line"))
        text = counted(rays, "ray") + f" and {counted(lines, 'bad line')}" * bool(lines)
        highest = positions(events)[events["kind"] != "defect"][:1] + _corner(box)
        example = self._placed(highest[0]) if len(highest) else None
        advice = "Restoring replaces them, unless outliers=False." * bool(example)
        found = Finding("outliers", text.capitalize() + self._sampled(box), advice, example)
        results = {digest(values, options): result}
        return replace(self, findings=[found, *self.findings], results=results)

    @property
    def stripe_direction(self) -> str:
        """That of the stronger stripes."""
        levels = self.diagnosis.report["stripes"]
        return str(max(levels, key=levels.get))

    @property
    def _axes(self) -> Axes:
        return axes_of(self.values.shape, self.options)

    def _sampled(self, box: Region) -> str:
        share = math.prod(extent(box)) / math.prod(self.shape)
        return f" in a sample of {100 * share:.2g}%" * (share < 0.995)

    def _placed(self, at: Any) -> tuple[int, ...]:
        return tuple((at + _corner(self.box)).tolist())

    def _shown(self, found: Finding) -> Finding:
        """With an example, and with planes counted along the whole stack."""
        axes, report = self._axes, self.diagnosis.report
        at, plane = np.array(axes.shape) // 2, axes.extent[0] // 2
        if found.topic == "defects":
            at = self.diagnosis.worst_defect()
            if any(self.values.shape[a] < self.shape[a] for a in (*axes.spatial, *axes.others)):
                found = found._replace(text=found.text + self._sampled(self.box))
        elif found.topic == "stripes":
            plane = self._most_striped()
        elif found.topic.endswith("_planes"):
            plane = report[found.topic][0]
            start = 0 if axes.axis is None else self.box[axes.axis].start
            shifted = report | {found.topic: [start + each for each in report[found.topic]]}
            (found,) = (each for each in findings(shifted) if each.topic == found.topic)
        if axes.axis is not None:
            at[axes.axis] = plane
        return found._replace(example=self._placed(at))

    def _most_striped(self) -> int:
        """The plane in which steps between whole lines are largest beside all its steps."""
        axes, scene = self._axes, self.options
        source = Source.checked(self.values, axes, scene.get("nodata"), ignore=scene["ignore"])
        planes = source.block(*axes.locate(middle_box(axes, MEASURED))).with_gaps()[0]
        along = 1 if self.stripe_direction == "columns" else 2
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(np.diff(planes, 2, axis=3 - along))
            shares = abs(steps.mean(axis=along)).mean(axis=1) / abs(steps).mean(axis=(1, 2))
        return int(np.nan_to_num(shares).argmax())


def _corner(box: Region) -> Any:
    return np.array([side.start for side in box])


def bands_seem_last(image: Any) -> bool:
    """Whether a 3-D array without labels looks like rows × columns × bands.

    The two axes of space are alike and the stack axis is the odd one out. Stack first is the
    custom, so both the lengths and the values must say otherwise.
    """
    if len(image.shape) != 3 or min(image.shape) < 3 or image.dtype.kind not in "biuf":
        return False
    by_length = _last_is_odd(np.log(image.shape))
    if by_length <= 0 or (is_dask(image) and image.chunksize[0] == 1):
        return False
    patch = read(image, tuple(slice(max(0, n - PATCH) // 2, (n + PATCH) // 2) for n in image.shape))
    known = np.isfinite(patch := np.ma.filled(patch.astype(float), np.nan))
    if not known.any():
        return False
    low, usual, high = np.quantile(patch[known], (0.001, 0.5, 0.999))
    patch = np.where(known, patch, usual).clip(low, high)
    with np.errstate(all="ignore"):
        sizes = np.log([_changes(np.moveaxis(patch, axis, 0)) for axis in range(3)])
        by_values = _last_is_odd(sizes)
    return by_values > 0 and by_length + by_values > CLEARLY


def _changes(planes: Any) -> tuple[float, float]:
    """The mean step from plane to plane, and what one picture plus an offset each leaves."""
    centred = planes - planes.mean(axis=(1, 2), keepdims=True)
    return np.abs(np.diff(planes, axis=0)).mean(), (centred - centred.mean(axis=0)).std()


def _last_is_odd(figures: Any) -> float:
    """How much farther the last axis lies from the middle one than the first does."""
    first, middle, last = figures
    return float(np.sum(abs(last - middle) - abs(first - middle)))
