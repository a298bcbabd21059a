"""An array with what its file says about it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Stack:
    """An image stack as a file holds it.

    Attributes
    ----------
    data : array-like
        The values. Readers leave them on disk until they are sliced.
    name : str
        What to call the stack.
    axis_labels : tuple of str
        One for each axis. ``"t"``, ``"z"``, ``"c"``, ``"band"``, ``"plane"``, ``"y"``, ``"x"``
        and ``"rgb"`` have a meaning, and ``""`` is unknown.
    scale, translate : tuple of float
        The step and the origin of each axis, in `units`.
    units : tuple of str
        One for each axis, such as ``"µm"``; ``""`` where there is none.
    metadata : dict
        Where the file has them: ``wavelengths``, ``wavelength_units``, ``fwhm``, ``band_names``,
        ``bad_bands`` (indices from 0), ``nodata``, ``crs`` (WKT), ``transform`` (six numbers, in
        rasterio's order) and ``envi`` (the header's other keys). ``source_files`` lists what was
        read, and no writer replaces those files.
    levels : tuple of array-like
        Smaller copies of `data`, if the file holds a pyramid.
    """

    data: Any
    name: str = ""
    axis_labels: tuple[str, ...] = ()
    scale: tuple[float, ...] = ()
    units: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    translate: tuple[float, ...] = ()
    levels: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        ndim = len(self.data.shape)
        for name, blank in {"axis_labels": "", "scale": 1.0, "units": "", "translate": 0.0}.items():
            values = tuple(map(type(blank), getattr(self, name))) or (blank,) * ndim
            if len(values) != ndim:
                raise ValueError(f"{name} has {len(values)} entries, but the data has {ndim} axes.")
            object.__setattr__(self, name, values)
