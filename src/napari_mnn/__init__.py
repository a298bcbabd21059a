"""Restore image stacks with the modified nuclear norm."""

from napari_mnn.api import TASKS, complete, restore, rpca
from napari_mnn.blocks.progress import Cancelled
from napari_mnn.blocks.sink import TooLargeError
from napari_mnn.diagnosis import Diagnosis, diagnose
from napari_mnn.result import Report, Result, open_result, save_result
from napari_mnn.solver.paper.operators import OPERATORS
from napari_mnn.version import __version__

__all__ = [
    "OPERATORS",
    "TASKS",
    "Cancelled",
    "Diagnosis",
    "Report",
    "Result",
    "TooLargeError",
    "__version__",
    "complete",
    "diagnose",
    "open_result",
    "restore",
    "rpca",
    "save_result",
]
