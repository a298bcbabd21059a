"""The first tab: one pixel's trace and, after a run, the events to check and correct."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton

from napari_mnn.plugin.event_list import EventList
from napari_mnn.plugin.outputs import Run
from napari_mnn.plugin.pointing import face, point_at
from napari_mnn.plugin.subject import Subject
from napari_mnn.plugin.widgets.fields import button, row
from napari_mnn.plugin.widgets.pages.page import Page
from napari_mnn.plugin.widgets.panel import Panel
from napari_mnn.plugin.widgets.table import ListView
from napari_mnn.plugin.widgets.worker import Worker

_MARKS = {"ray": "Mark a ray", "defect": "Mark a hot pixel"}


class EventsPage(Page):
    """A click on an event goes there. A click on the image plots that pixel, or marks it."""

    title = "Events"
    channel_wanted = Signal(object)  # an index of the image

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._point: Sequence[float] | None = None
        self._events: EventList | None = None
        self._wanted: Sequence[int] | None = None  # the event to select when the list is new
        self.editing, self.list = Worker(self), ListView()
        self.back_button = button("Put back", "Return this event's measured values.", self._back)
        self.undo_button = button("Undo", "Take back the last edit.", self._undo)
        self.list_button = button("Save list…", "Save the events as CSV.", self._save_list)
        self.marks = {kind: QPushButton(text) for kind, text in _MARKS.items()}
        for mark in self.marks.values():
            mark.setCheckable(True)
            mark.setToolTip("Then click it in the image, to replace one that was missed.")
            mark.toggled.connect(self._mark_toggled)
        self._controls = [
            self.list,
            row(self.back_button, self.undo_button, self.list_button),
            row(*self.marks.values()),
        ]
        for at, control in enumerate(self._controls):
            self.body.insertWidget(at, control, 2 * (control is self.list))
        self.list.chosen.connect(self.show_event)
        self.editing.failed.connect(panel.complain)
        self.editing.busy_changed.connect(self._show_controls)
        self.follow_planes()

    def look_at(self, subject: Subject | None, layer: Any) -> None:
        """List the events anew if they are others."""
        run = subject.run if subject else None
        if not (run and run.result.events is not None):
            self._events = None
            self.list.show_columns({})
        elif self._events is None or self._events.of is not run.result.events:
            self._events = EventList(run)
            self.list.show_columns(self._events.columns)
            self.list.select(self._events.find(self._wanted))
        super().look_at(subject, layer)
        self._show_controls()

    def start(self, subject: Subject) -> None:
        """Plot the pixel that was clicked last."""
        pixel = self._pixel()
        if pixel is None:
            self.note.say(f"Click {'an event or ' * bool(self._events)}a pixel of the image.")
        else:
            self.worker.start(lambda _: subject.traces(pixel), partial(self._draw, subject, pixel))

    def show_pixel(self, point: Sequence[float]) -> None:
        """Plot the values at a point in world coordinates, or mark it if that was asked for."""
        self._point = point
        kind = next((kind for kind, mark in self.marks.items() if mark.isChecked()), None)
        if kind and (pixel := self._pixel()) and not self.editing.busy:
            self.marks[kind].setChecked(False)
            self._edit(lambda run: run.editor.mark(pixel, kind))
        self.again()

    def show_event(self, number: int) -> None:
        """Go to an event of the list, and plot its pixel."""
        assert self._events is not None and self.subject is not None and self.subject.run
        run = self.subject.run
        channel, point = run.request.in_layer(self._events.positions[number].tolist())
        layer: Any = run.layers["restored"].get(channel, self.layer)
        face(self.viewer, layer, run.request.layer_axes.spatial)
        point_at(self.viewer, layer, point)
        self._point = layer.data_to_world(point)
        self.channel_wanted.emit(self._events.positions[number].tolist())
        self.again()

    def _pixel(self) -> tuple[int, ...] | None:
        if self.subject is None or self.layer is None or self._point is None:
            return None
        if len(self._point) < self.layer.ndim:
            return None
        return self.subject.request.index(
            self.layer.world_to_data(self._point), self.subject.through
        )

    def _draw(self, subject: Subject, pixel: Sequence[int], traces: dict[str, Any]) -> None:
        positions, label = subject.positions()
        self.plot.draw(positions, traces, label, "value", hidden=["removed"])
        place = ", ".join(str(pixel[axis]) for axis in subject.request.axes.spatial)
        self.note.say(f"Pixel {place}.")

    def _show_controls(self) -> None:
        for control in self._controls:
            control.setVisible(self._events is not None)
            control.setEnabled(control is self.list or not self.editing.busy)
        if self._events is not None and self.subject and self.subject.run:
            number = self.list.selected()
            self.back_button.setEnabled(number is not None and self._events.is_removed(number))
            self.undo_button.setEnabled(self.subject.run.editor.can_undo)

    def _mark_toggled(self, on: bool) -> None:
        for mark in self.marks.values() if on else ():
            mark.setChecked(mark is self.sender())
        self.panel.say("Now click it in the image." * on)

    def _back(self) -> None:
        if self._events is not None and (number := self.list.selected()) is not None:
            position = self._events.positions[number].tolist()
            self._edit(lambda run: run.editor.put_back(position))

    def _undo(self) -> None:
        self._edit(lambda run: run.editor.undo())

    def _edit(self, change: Callable[[Run], None]) -> None:
        if self.panel.worker.busy:  # it may be saving these very arrays
            self.panel.say("Wait for the job below, and then click again.")
        elif self.subject and (run := self.subject.run):
            self.editing.start(lambda _: change(run), partial(self._edited, run))

    def _edited(self, run: Run, _: None) -> None:
        before, after = (r.report.get("edits", []) for r in (run.result, run.editor.result))
        edit = max(before, after, key=len)[-1]
        self._wanted = edit["position"]
        run.take_edits()
        done = edit["action"].capitalize() if len(after) > len(before) else "Undone"
        kept = "It is saved in the store." if "store" in run.request.options else "Save to keep it."
        self.panel.say(f"{done}: {edit['size']:,} value{'s' * (edit['size'] > 1)}. {kept}")

    def _save_list(self) -> None:
        if self._events is not None:
            self.panel.save_csv("events.csv", self._events.rows())
