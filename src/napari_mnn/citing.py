"""A sentence for the methods section of a paper, with its references."""

from collections.abc import Mapping
from typing import Any

from napari_mnn.version import __version__

_PAPER = "Peng et al., Beyond low-rankness: guaranteed matrix recovery via modified nuclear norm."
_EDGES = "van Dokkum, Cosmic-ray rejection by Laplacian edge detection. PASP 113, 1420 (2001)."
_NOISE = (
    "Foi, Trimeche, Katkovnik and Egiazarian, Practical Poissonian-Gaussian noise modeling and "
    "fitting for single-image raw-data. IEEE Trans. Image Processing 17, 1737 (2008)."
)
_PATCHES = (
    "Lebrun, Buades and Morel, A nonlocal Bayesian image denoising algorithm. SIAM J. Imaging "
    "Sciences 6, 1665 (2013)."
)


def methods(task: str, settings: Mapping[str, Any]) -> tuple[str, list[str]]:
    """Say what a run with all these settings does. Numbers in brackets count the references."""
    references = [_PAPER]

    def cite(reference: str) -> str:
        references.append(reference)
        return f"[{len(references)}]"

    start = f"Image stacks were restored with napari-mnn {__version__}"
    if task != "restore":
        model = "robust PCA" if task == "rpca" else "matrix completion"
        operator = settings["operator"]
        return f"{start} by modified-nuclear-norm {model} [1] (operator {operator}).", references
    steps = []
    if settings["outliers"]:
        faults = "cosmic rays and impulses" + ", hot pixels and dead lines" * settings["defects"]
        steps.append(
            f"{faults} were told from signal by their sharpness {cite(_EDGES)} and replaced "
            f"(sensitivity {settings['sensitivity']:g})"
        )
    steps.append("any missing values were filled")
    if settings["stripes"]:
        steps.append(f"stripes along {settings['stripes']} were removed")
    if settings["denoise"]:
        steps.append(
            f"noise was fitted as Poisson-Gaussian {cite(_NOISE)} and removed by low-rank and "
            f"non-local Bayes filtering {cite(_PATCHES)} (strength {settings['strength']:g})"
        )
    if not (settings["stripes"] or settings["denoise"]):
        steps.append("all other values are as measured")
    model = "a local low-rank model that builds on the modified nuclear norm [1]"
    return f"{start}, using {model}: {'; '.join(steps)}.", references
