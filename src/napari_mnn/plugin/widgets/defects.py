"""The Find fixed defects widget."""

import inspect
from functools import partial
from typing import Any

from magicgui.widgets import FloatSpinBox
from napari import Viewer

from napari_mnn.api import scene_of
from napari_mnn.defects import find_defects
from napari_mnn.plugin.outputs import mask_layer
from napari_mnn.plugin.pointing import add_layer
from napari_mnn.plugin.request import Request
from napari_mnn.plugin.suggestions import suggest
from napari_mnn.plugin.widgets.stack_panel import StackPanel

_PURPOSE = (
    "Finds hot and dead pixels and lines, also those too doubtful for Restore to replace by "
    "itself. You get a mask to check and edit; Restore then fills it."
)


class DefectsWidget(StackPanel):
    """Makes a Labels mask of a stack's fixed defects."""

    def __init__(self, napari_viewer: Viewer) -> None:
        threshold = FloatSpinBox(
            value=inspect.signature(find_defects).parameters["threshold"].default,
            min=1,
            max=1000,
            step=0.5,
            label="Threshold",
            tooltip="How far a defect must stand out, in standard deviations. Lower finds more.",
        )
        super().__init__(napari_viewer, "Find defects", _PURPOSE, {"threshold": threshold})

    def start(self) -> None:
        """Search the chosen layer."""
        request = self.request()
        search = partial(find_defects, request.image, **scene_of(request.options), **self.values())
        self.worker.start(lambda progress: search(progress=progress), partial(self._add, request))

    def _add(self, request: Request, defects: Any) -> None:
        source = request.sources[0]
        shape, placement = source.placement.for_every_plane(request.axes)
        metadata = suggest("missing", image=source.name)
        name = f"{source.name} defects"
        layer = mask_layer(
            defects.reshape(shape), name, "red", metadata=metadata, **placement.keywords()
        )
        layer.brush_size = 1
        add_layer(self.viewer, layer)
        self.say(
            f"Marked {defects.sum():,} of {defects.size:,} pixels. Correct the mask with the brush "
            "and eraser if need be, then go to Restore, where it is the mask to fill."
        )
