"""What Inspect looks at: any stack, and if it is a result, the other arrays of its run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.source import Source, read
from napari_mnn.io.axes import band_axis, given_label, listed
from napari_mnn.plugin.outputs import Run
from napari_mnn.plugin.request import Request
from napari_mnn.profiles import Planes


@dataclass(frozen=True)
class Subject:
    """One stack of planes. `through` is an index in it, which picks its problem and channel."""

    request: Request
    run: Run | None
    through: tuple[int, ...]

    @property
    def problem(self) -> tuple[int, ...]:
        return tuple(self.through[axis] for axis in self.request.axes.others)

    @property
    def layer_problem(self) -> tuple[int, ...]:
        """The same, without an axis that runs across layers."""
        request = self.request
        return tuple(self.through[axis] for axis in request.axes.others if axis != request.split)

    def planes(self) -> dict[str, Planes]:
        """The "input" and, after a run, the "restored" stack."""
        request, axis = self.request, self.request.axes.channel_axis
        arrays = {"input": request.image} | (
            {"restored": self.run.result.restored} if self.run else {}
        )
        return {
            name: Planes(
                Source.checked(array, request.axes, request.options.get("nodata")),
                self.problem,
                0 if axis is None else self.through[axis],
            )
            for name, array in arrays.items()
        }

    def traces(self, pixel: Sequence[int]) -> dict[str, NDArray[np.float64]]:
        """The values along the stack at an index. The input is NaN where it was missing."""
        axes, run = self.request.axes, self.run
        box = tuple(slice(None) if a == axes.axis else slice(i, i + 1) for a, i in enumerate(pixel))
        arrays = {"input": self.request.image, "reference": self.request.reference}
        arrays |= {kind: run.array(kind) for kind in ("restored", "removed")} if run else {}
        traces = {
            name: np.ma.filled(read(array, box).astype(float), np.nan).ravel()
            for name, array in arrays.items()
            if array is not None
        }
        if run:
            filled = read(run.result.replaced, box) & (read(run.result.sparse, box) == 0)
            traces["input"][filled.ravel()] = np.nan
        return traces

    def positions(self) -> tuple[NDArray[Any], str]:
        """Each plane's wavelength, or else its place on the layer's axis, and their name."""
        axes, source = self.request.layer_axes, self.request.sources[0]
        if (axis := axes.axis) is None:
            return np.arange(self.request.axes.extent[0]), "plane"
        length, physical = axes.shape[axis], source.placement.physical
        wavelengths = listed(source.metadata, "wavelengths")
        labels = physical.axis_labels
        if len(wavelengths) == length and (
            band_axis(labels) == axis or not given_label(labels[axis])
        ):
            units = source.metadata.get("wavelength_units")
            name = given_label(labels[axis])
            name = "wavelength" if name.lower() in ("", "band", "bands", "c", "plane") else name
            return np.asarray(wavelengths, float), f"{name} ({units})" if units else name
        name = axis_name(labels, axis)
        if (units := f"{physical.units[axis]:~}") not in ("px", "pixel", ""):
            name += f" ({units})"
        return physical.translate[axis] + physical.scale[axis] * np.arange(length), name


def axis_name(labels: Sequence[str], axis: int) -> str:
    """Return an axis's label, or its number where napari has only numbered it."""
    return given_label(str(labels[axis])) or f"axis {axis}"
