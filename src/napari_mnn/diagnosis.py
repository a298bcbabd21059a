"""`diagnose`: what the instrument did to a stack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.axes import Axes, resolve_axes
from napari_mnn.blocks.graph import measure
from napari_mnn.blocks.overview import NOTHING_OBSERVED
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.regions import Region, extent
from napari_mnn.blocks.source import Source, as_array
from napari_mnn.dataarrays import steered
from napari_mnn.events import find_events, positions
from napari_mnn.solver.sensor.findings import describe
from napari_mnn.solver.sensor.instrument import Instrument


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The measurements on a stack. Pass it to `restore` as `diagnosis` to reuse them.

    Attributes
    ----------
    defects
        True at the hot, dead and blinking pixels and lines that `restore` replaces. It has the
        image's axes, with a length of 1 on the stack axis.
    report
        A dict that `json.dumps` accepts. Its "findings" are sentences.
    """

    defects: NDArray[np.bool_]
    report: dict[str, Any]
    _axes: Axes = field(repr=False)
    _origin: int = field(repr=False)
    _instruments: Mapping[tuple[int, ...], Instrument] = field(repr=False)

    def instruments(self, source: Source) -> Mapping[tuple[int, ...], Instrument]:
        """The measurements on each problem, if they are of an image like that of `source`."""
        if (source.axes, source.origin) != (self._axes, self._origin):
            mine, other = (
                f"shape {a.shape} with axis={a.axis}, channel_axis={a.channel_axis} and "
                f"spatial_axes={a.spatial}"
                for a in (self._axes, source.axes)
            )
            raise ValueError(
                f"The diagnosis is of another image, of {mine}. This one has {other}. "
                "Diagnose this image with the same options, or leave `diagnosis` out."
            )
        return self._instruments

    def of_part(self, box: Region) -> Diagnosis | None:
        """For restoring ``image[box]``, which lies in one problem, as a part of this image.

        Huge integers give None: their measurements are about an origin that a part does not share.
        """
        axes = self._axes
        problem, region = axes.locate(box)
        plane = tuple(slice(None) if axis == axes.axis else side for axis, side in enumerate(box))
        part = {(0,) * len(problem): self._instruments[problem].of_part(region)}
        found = Diagnosis(
            self.defects[plane], self.report, replace(axes, shape=extent(box)), 0, part
        )
        return None if self._origin else found

    def worst_defect(self) -> NDArray[np.intp]:
        """The place of the defect that stands out most, in the first plane."""
        events = find_events((), self._axes, self._instruments)
        return np.asarray(positions(events)[0])


@steered
def diagnose(
    image: Any,
    missing: Any = None,
    *,
    axis: int | None = 0,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    keep: Any = None,
    progress: Callback = None,
) -> Diagnosis:
    """Measure the noise, blur, impulses, defects, stripes and motion of a stack.

    It studies up to 64 whole planes and small patches of the rest, which it reads once. The
    parameters are those of `restore`.

    Returns
    -------
    Diagnosis
    """
    image = as_array("image", image)
    axes = resolve_axes(image.shape, axis, channel_axis, spatial_axes)
    source = Source.checked(image, axes, nodata, missing=missing, ignore=ignore, keep=keep)
    source = source.near_zero()
    instruments = measure(source, progress)
    if not any("noise" in each for found in instruments.values() for each in found.figures):
        raise ValueError(NOTHING_OBSERVED.format(""))
    space = tuple(slice(0, n) for n in axes.extent[1:])
    shape = list(axes.shape_of((1, *axes.extent[1:])))
    for other in axes.others:
        shape[other] = axes.shape[other]
    defects = np.zeros(shape, bool)
    for problem, found in instruments.items():
        axes.arrange(defects[axes.index(problem, (slice(1), *space))])[...] = found.mask(space)
    defects.flags.writeable = False
    return Diagnosis(
        defects, describe(list(instruments.values())), axes, source.origin, instruments
    )
