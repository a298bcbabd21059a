"""Files to lazy arrays with their metadata, and back."""

from napari_mnn.io.axes import steering
from napari_mnn.io.formats import read, write
from napari_mnn.io.stack import Stack

__all__ = ["Stack", "read", "steering", "write"]
