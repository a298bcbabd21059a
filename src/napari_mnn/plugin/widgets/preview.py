"""The live preview of the Restore widget."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari import Viewer
from napari.layers import Image, Shapes
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_mnn.blocks.regions import Region
from napari_mnn.checkup import Checkup
from napari_mnn.plugin.outputs import RECORD, RUNS, Run, preview_layers
from napari_mnn.plugin.pointing import add_image, add_layer
from napari_mnn.plugin.readout import summary
from napari_mnn.plugin.region import (
    Trial,
    draft,
    draft_region,
    drawn_corners,
    region,
    visible_corners,
)
from napari_mnn.plugin.request import Request
from napari_mnn.plugin.widgets.fields import Choice, Text, column, form
from napari_mnn.plugin.widgets.form import RestoreForm
from napari_mnn.plugin.widgets.panel import message
from napari_mnn.plugin.widgets.worker import Worker

_DELAY_MS = 200  # long enough to let typing, painting and zooming finish
_EDGE_PIXELS = 2


class Preview(QWidget):
    """Keeps one layer (for each channel) up to date with the form, on a part of the image."""

    def __init__(self, viewer: Viewer, restore_form: RestoreForm) -> None:
        super().__init__()
        self._viewer, self._form = viewer, restore_form
        self.layers: list[Image] = []
        self.rectangle: Shapes | None = None
        self._box: Region | None = None
        self._shown: Region | None = None
        self._trial = Trial()
        self.worker = Worker(self)
        self.mode = Choice(
            [("visible region", "visible"), ("a rectangle I draw", "rectangle")],
            none="off",
            label="Preview",
            tooltip="Try the settings on part of the image. It follows every change.",
        )
        self.status = Text()
        self._row = form(self.mode)
        column(self, self._row.native, self.status)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._update)
        self.worker.failed.connect(self._fail)
        self.mode.changed.connect(self._switch)
        restore_form.changed.connect(self._outdate)
        restore_form.scene_changed.connect(self._forget)
        camera = viewer.scene.camera.events
        for event in (camera.center, camera.zoom, viewer.dims.events.point):
            event.connect(self._schedule)
        viewer.layers.events.removed.connect(self._schedule)

    def _switch(self) -> None:
        self._timer.stop()
        self.worker.cancel()
        self._remove([*self.layers, self.rectangle])
        self.layers, self.rectangle = [], None
        self.status.say("")
        if self.mode.value == "rectangle":
            self.rectangle = self._new_rectangle()
        self._box = None
        if self.mode.value is not None:
            self._timer.start(0)

    def _new_rectangle(self) -> Shapes:
        layers = self._viewer.layers
        shapes = Shapes(
            name="preview region", ndim=2, face_color="transparent", edge_color="yellow"
        )
        if layers.extent.units is not None:
            shapes.units = layers.extent.units[-2:]
        shapes.scale = layers.extent.step[-2:]
        shapes.current_edge_width = _EDGE_PIXELS / self._viewer.scene.camera.zoom / shapes.scale[-1]
        shapes.events.data.connect(self._schedule)
        add_layer(self._viewer, shapes)
        shapes.mode = "add_rectangle"
        return shapes

    def _outdate(self) -> None:
        self._box = None
        self._schedule()

    def _forget(self) -> None:
        self._trial = Trial()  # not the one that a worker may still be using
        self._outdate()

    def _schedule(self) -> None:
        if self.mode.value is not None:
            self._timer.start(_DELAY_MS)

    def _update(self) -> None:
        """Whatever may have changed, the trial finds out in its thread whether it did."""
        ours = [layer for layer in (*self.layers, self.rectangle) if layer is not None]
        if any(layer not in self._viewer.layers for layer in ours):
            self.mode.value = None
            return
        try:
            request = self._new_request()
            box = region(self._form.image.value, request.axes, self._corners())
        except (ValueError, TypeError) as error:
            self.worker.cancel()
            self._box = None
            self._fail(error)
            return
        if box == self._box and self.worker.busy:
            self._schedule()
            return
        new = self._box is None or not self._trial.covers(request, box)
        self._box = box
        work = partial(self._trial.restore, request, box)
        finish = partial(self.worker.start, work, partial(self._show, box))
        if new:
            self.status.say("Updating the preview…")
        if new and request.options.get("denoise") and (part := self._draft(request, box)):
            self.worker.start(
                partial(draft, request, part), partial(self._show_draft, part, finish)
            )
        else:
            finish()

    def _draft(self, request: Request, box: Region) -> Region | None:
        point = self._form.image.value.world_to_data(self._viewer.dims.point)
        return draft_region(box, request.axes, round(point[request.axes.axis or 0]))

    def _show_draft(self, box: Region, finish: Callable[[], None], run: Run) -> None:
        self._show(box, run)
        self.status.say("A draft, from a few planes. The real preview follows…")
        finish()

    def take_checkup(self, checkup: Checkup) -> None:
        """Use what has been found out about the present image."""
        self._trial.checkup = checkup

    def _new_request(self) -> Request:
        """An undo announces nothing but the layer's new slice."""
        masks = (field.layer.value for field in self._form.masks.values())
        for layer in filter(None, (*self._form.images(), *masks)):
            for name in {"set_data", "data", "paint"} & set(layer.events.emitters):
                layer.events[name].connect(self._schedule)
        return self._form.request(in_memory=True)

    def _corners(self) -> Any:
        if self.rectangle is None:
            return visible_corners(self._viewer)
        return drawn_corners(self._viewer, self.rectangle)

    def _show(self, box: Region, run: Run) -> None:
        size = "×".join(str(run.request.axes.shape[axis]) for axis in run.request.axes.spatial)
        wider = self._trial.is_wider(box)
        self.status.say(
            f"In {'and around ' * wider}these {size} pixels: {summary(run.result.report)}"
        )
        if (
            self.layers
            and self._shown == box
            and RUNS[self.layers[0]].result.report is run.result.report
        ):
            return
        self._shown = box
        fresh = preview_layers(run)
        if list(map(_identity, fresh)) == list(map(_identity, self.layers)):
            for layer, new in zip(self.layers, fresh, strict=True):
                RUNS[layer] = run
                layer.data, layer.translate, layer.metadata = new.data, new.translate, new.metadata
        else:
            self._replace(fresh)

    def _replace(self, fresh: list[Image]) -> None:
        """Swap the layers, below any masks and shapes, and leave the user's tool in hand.

        They get no bounding box: napari 0.10 can crash on removing a layer that shows one.
        """
        self._remove(self.layers)
        self.layers = fresh
        for layer in fresh:
            add_image(self._viewer, layer)

    def _fail(self, error: Exception) -> None:
        """Take down a preview that no longer shows the form's settings."""
        self._remove(self.layers)
        self.layers = []
        self.status.say(message(error))

    def _remove(self, layers: list[Any]) -> None:
        for layer in layers:
            if layer is not None and layer in self._viewer.layers:
                self._viewer.layers.remove(layer)


def _identity(layer: Image) -> Any:
    """Return what must be equal for one preview layer to take another's data."""
    return layer.metadata[RECORD]["images"], layer.ndim, layer.rgb, tuple(layer.scale)
