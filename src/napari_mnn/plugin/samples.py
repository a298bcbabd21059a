"""The entries of File > Open Sample."""

import numpy as np
from napari.types import FullLayerData

from napari_mnn import samples
from napari_mnn.plugin.suggestions import suggest


def indian_pines() -> list[FullLayerData]:
    """Return the hyperspectral scene, clean and damaged."""
    return _layers(samples.indian_pines(), "band")


def paper_simulation() -> list[FullLayerData]:
    """Return the paper's simulated data, clean and damaged."""
    return _layers(samples.paper_simulation(), "plane")


def calcium_movie() -> list[FullLayerData]:
    """Return the simulated movie, clean and damaged."""
    return _layers(samples.calcium_movie(), "time")


def _layers(sample: samples.Sample, stack_label: str) -> list[FullLayerData]:
    shared = {
        "axis_labels": (stack_label, "y", "x"),
        "contrast_limits": np.quantile(sample.clean, (0.001, 0.999)).tolist(),
        "rgb": False,
    }
    reference = f"{sample.name} clean"
    clean = {"name": reference, "metadata": sample.metadata, "visible": False}
    damaged = {
        "name": sample.name,
        "metadata": sample.metadata | suggest("image", reference=reference),
    }
    return [(sample.clean, shared | clean, "image"), (sample.damaged, shared | damaged, "image")]
