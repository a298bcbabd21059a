"""What every tab of Inspect has: a plot, a note, and one job at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Image
from qtpy.QtWidgets import QWidget

from napari_mnn.plugin.pointing import go_to
from napari_mnn.plugin.subject import Subject
from napari_mnn.plugin.widgets.fields import Text, column
from napari_mnn.plugin.widgets.panel import Panel, message
from napari_mnn.plugin.widgets.plot import Plot
from napari_mnn.plugin.widgets.worker import Worker


class Page(QWidget):
    """A tab. It is brought up to date only while it is the one shown."""

    title = ""

    def __init__(self, panel: Panel, *, logarithmic: bool = False) -> None:
        super().__init__()
        self.panel, self.viewer = panel, panel.viewer
        self.subject: Subject | None = None
        self.layer: Image | None = None
        self.worker, self.plot, self.note = Worker(self), Plot(logarithmic=logarithmic), Text()
        self.body = column(self, self.plot, self.note)
        self.body.setStretch(0, 2)
        self.worker.failed.connect(self.fail)

    def look_at(self, subject: Subject | None, layer: Image | None) -> None:
        """Show another stack, or none."""
        self.subject, self.layer = subject, layer
        self.worker.cancel()
        self.plot.clear()
        self.note.say("")
        if subject is not None:
            self.start(subject)

    def start(self, subject: Subject) -> None:
        """Begin to fill the page."""
        raise NotImplementedError

    def again(self) -> None:
        """Show the same stack anew."""
        self.look_at(self.subject, self.layer)

    def rows(self) -> list[Sequence[Any]]:
        """Return what the page shows, with a header."""
        return self.plot.rows

    def fail(self, error: Exception) -> None:
        """Show an error in place of the plot."""
        self.plot.clear()
        self.note.say(message(error))

    def plane(self) -> int:
        """Return the position along the stack that the viewer shows."""
        assert self.subject is not None and self.layer is not None
        axes = self.subject.request.layer_axes
        if axes.axis is None:
            return 0
        at = round(float(self.layer.world_to_data(self.viewer.dims.point)[axes.axis]))
        return int(np.clip(at, 0, axes.extent[0] - 1))

    def show_plane(self) -> None:
        """Draw a line where the viewer is along the stack."""
        if self.subject is not None:
            self.plot.rule(self.subject.positions()[0][self.plane()])

    def go_to_plane(self, position: float) -> None:
        """Move the viewer to the plane nearest to a position on the plot."""
        if (
            self.subject
            and self.layer
            and (axis := self.subject.request.layer_axes.axis) is not None
        ):
            point = np.array(self.layer.world_to_data(self.viewer.dims.point))
            point[axis] = np.abs(self.subject.positions()[0] - position).argmin()
            go_to(self.viewer, self.layer, point.tolist())

    def follow_planes(self) -> None:
        """For a plot along the stack: tie it to the viewer's slider, both ways."""
        self.plot.clicked.connect(self.go_to_plane)
        self.plot.drawn.connect(self.show_plane)
        self.viewer.dims.events.point.connect(self.show_plane)
