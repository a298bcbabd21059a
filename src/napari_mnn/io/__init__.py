"""Files to lazy arrays with their metadata, and back."""

from napari_mnn.io.axes import steering
from napari_mnn.io.errors import FileWarning
from napari_mnn.io.formats import read, write
from napari_mnn.io.stack import Stack

__all__ = ["FileWarning", "Stack", "read", "steering", "write"]
