"""The live preview of the Restore widget."""

from functools import partial
from typing import Any

from napari import Viewer
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_mnn.blocks.regions import Region
from napari_mnn.plugin.job import Job
from napari_mnn.plugin.outputs import RECORD, RUNS, Run, preview_layers
from napari_mnn.plugin.readout import summary
from napari_mnn.plugin.region import drawn_corners, region, restore_region, visible_corners
from napari_mnn.plugin.widgets.fields import Choice, Text, column, form
from napari_mnn.plugin.widgets.form import RestoreForm
from napari_mnn.plugin.widgets.panel import add_layer, message
from napari_mnn.plugin.widgets.runner import Runner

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
        self._job: Job | None = None
        self.runner = Runner(self)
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
        self._timer.setInterval(_DELAY_MS)
        self._timer.timeout.connect(self._update)
        self.runner.failed.connect(self._fail)
        self.mode.changed.connect(self._switch)
        restore_form.changed.connect(self._outdate)
        camera = viewer.scene.camera.events
        for event in (camera.center, camera.zoom, viewer.dims.events.point):
            event.connect(self._schedule)
        viewer.layers.events.removed.connect(self._schedule)
        viewer.layers.events.removing.connect(self._make_canvas_current)

    def _make_canvas_current(self) -> None:
        """Keep the removal of a layer, by us or by the user, from crashing the next paint.

        napari 0.10 then sends the canvas's pending OpenGL commands to whichever context is
        current, and after Qt has repainted the window that is the window's. The canvas has no
        public name.
        """
        self._viewer.window._qt_viewer.canvas.native.makeCurrent()

    def _switch(self) -> None:
        self._timer.stop()
        self.runner.cancel()
        self._remove([*self.layers, self.rectangle])
        self.layers, self.rectangle = [], None
        self.status.say("")
        if self.mode.value == "rectangle":
            self.rectangle = self._new_rectangle()
        self._outdate()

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
        self._job = self._box = None
        self._schedule()

    def _schedule(self) -> None:
        if self.mode.value is not None:
            self._timer.start()

    def _update(self) -> None:
        ours = [layer for layer in (*self.layers, self.rectangle) if layer is not None]
        if any(layer not in self._viewer.layers for layer in ours):
            self.mode.value = None
            return
        try:
            self._job = job = self._job or self._new_job()
            box = region(self._form.image.value, job.axes, self._corners())
        except (ValueError, TypeError) as error:
            self.runner.cancel()
            self._box = None
            self._fail(error)
            return
        if box != self._box:
            self._box = box
            self.status.say("Updating the preview…")
            self.runner.start(partial(restore_region, job, box), self._show)

    def _new_job(self) -> Job:
        for field in self._form.masks.values():
            if isinstance(layer := field.layer.value, Labels):
                layer.events.paint.connect(self._outdate)
                layer.events.data.connect(self._outdate)
        return self._form.job(in_memory=True)

    def _corners(self) -> Any:
        if self.rectangle is None:
            return visible_corners(self._viewer)
        return drawn_corners(self._viewer, self.rectangle)

    def _show(self, run: Run) -> None:
        fresh = preview_layers(run)
        if list(map(_identity, fresh)) == list(map(_identity, self.layers)):
            for layer, new in zip(self.layers, fresh, strict=True):
                RUNS[layer] = run
                layer.data, layer.translate, layer.metadata = new.data, new.translate, new.metadata
        else:
            self._replace(fresh)
        size = "×".join(str(run.job.axes.shape[axis]) for axis in run.job.axes.spatial)
        self.status.say(f"In these {size} pixels: {summary(run.result.report)}")

    def _replace(self, fresh: list[Image]) -> None:
        """Swap the layers, below any masks and shapes, and leave the user's tool in hand.

        They get no bounding box: napari 0.10 can crash on removing a layer that shows one.
        """
        layers = self._viewer.layers
        self._remove(self.layers)
        self.layers, selected = fresh, layers.selection.active
        for layer in fresh:
            images = [at for at, other in enumerate(layers) if isinstance(other, Image)]
            add_layer(self._viewer, layer, at=max(images, default=-1) + 1)
        layers.selection.active = selected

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
