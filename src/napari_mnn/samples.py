"""Sample stacks that need no network, each clean and damaged, with the stack axis first."""

from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn import simulate


@dataclass(frozen=True)
class Sample:
    """A stack, a damaged copy of it, and the metadata that their layers carry."""

    name: str
    clean: NDArray[Any]
    damaged: NDArray[Any]
    metadata: dict[str, Any] = field(default_factory=dict)


def indian_pines() -> Sample:
    """Return farmland seen by AVIRIS, 200 bands of 96×96, with 10% random impulses.

    The metadata hold the wavelengths, and the credit that the data's licence asks for.
    """
    folder = files("napari_mnn") / "data"
    with (folder / "indian_pines.npz").open("rb") as file, np.load(file) as archive:
        clean, wavelengths = archive["data"], archive["wavelengths"]
    metadata = {
        "wavelengths": wavelengths.tolist(),
        "wavelength_units": "nm",
        "credit": (folder / "indian_pines.txt").read_text(encoding="utf-8"),
    }
    return Sample("Indian Pines", clean, simulate.damage(clean, impulses=0.1).image, metadata)


def paper_simulation() -> Sample:
    """Return the paper's simulated data; see `napari_mnn.simulate.paper_data`."""
    return Sample("Paper simulation", *simulate.paper_data())


def calcium_movie() -> Sample:
    """Return `napari_mnn.simulate.calcium_movie` with shot noise, 300 rays and 20 hot pixels."""
    return Sample("Calcium movie", *simulate.calcium_movie(spikes=0, rays=300, hot_pixels=20))
