"""The diagnosis in the Restore form: a line for each finding, with its remedy beside it."""

import html
from functools import partial
from typing import Any

from napari import Viewer
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel, QWidget

from napari_mnn.checkup import Checkup
from napari_mnn.options import OPTIONS
from napari_mnn.plugin.pointing import face, go_to, point_at
from napari_mnn.plugin.request import Request
from napari_mnn.plugin.widgets.form import RestoreForm
from napari_mnn.plugin.widgets.panel import message
from napari_mnn.plugin.widgets.worker import Worker
from napari_mnn.solver.sensor.findings import Finding

_NOTHING = {
    "outliers": "Looking for rays…",
    "defects": "No hot pixels found",
    "denoise": "No noise found",
    "stripes": "No stripes found",
}


class Findings(QWidget):
    """Looks at the form's image in the background, whenever that is another."""

    checked = Signal(object)  # the Checkup, after each of its steps

    def __init__(self, viewer: Viewer, form: RestoreForm) -> None:
        super().__init__()
        self._viewer, self._form, self._fields = viewer, form, form.settings.fields
        self._request: Request | None = None
        self._direction = "columns"
        self.found: list[Finding] = []
        self.worker = Worker(self)
        self.lines = {topic: self._line() for topic in (*_NOTHING, "notes")}
        self.stripes = QCheckBox("Remove stripes")
        self.stripes.setToolTip(OPTIONS["stripes"].meaning)
        self._lay_out()
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._look)
        self.worker.failed.connect(self._fail)
        self.stripes.clicked.connect(self._switch_stripes)
        form.changed.connect(self._show_stripes)
        form.scene_changed.connect(self._outdate)
        self._outdate()

    def _line(self) -> QLabel:
        line = QLabel()
        line.setTextFormat(Qt.TextFormat.RichText)
        line.setWordWrap(True)
        line.setMinimumWidth(1)
        line.linkActivated.connect(self.show_example)
        return line

    def _lay_out(self) -> None:
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 4, 0, 4)
        grid.setSpacing(3)
        grid.setColumnStretch(0, 1)
        for at, topic in enumerate(_NOTHING):
            grid.addWidget(self.lines[topic], at, 0)
            grid.addWidget(
                self.stripes if topic == "stripes" else self._fields[topic].native, at, 1
            )
        grid.addWidget(self.lines["notes"], len(_NOTHING), 0, 1, 2)

    def stop(self) -> None:
        """Stop looking."""
        self._timer.stop()
        self.worker.cancel()

    def show_example(self, number: str) -> None:
        """Go to the example of the finding with this number."""
        found, request = self.found[int(number)], self._request
        if request is None or found.example is None:
            return
        channel, point = request.in_layer(found.example)
        layer = self._form.images()[channel]
        face(self._viewer, layer, request.layer_axes.spatial)
        self._form.example_wanted.emit()
        layer.visible = True
        (point_at if found.topic in ("outliers", "defects") else go_to)(self._viewer, layer, point)

    def _outdate(self) -> None:
        self.worker.cancel()
        self._request = None
        self._say("" if self._form.image.value is None else "Looking at the stack…")
        self._timer.start(0)

    def _look(self) -> None:
        if self._form.image.value is None:
            return
        try:
            self._request = request = self._form.scene()
        except (ValueError, TypeError) as error:
            self._fail(error)
        else:
            self.worker.start(partial(Checkup.of, request.image, request.options), self._go_on)

    def _go_on(self, checkup: Checkup) -> None:
        self._show(checkup)
        self.worker.start(checkup.with_rays, self._show)

    def _show(self, checkup: Checkup) -> None:
        self.found, self._direction = checkup.findings, checkup.stripe_direction
        self.checked.emit(checkup)
        colour = self.palette().windowText().color().name()
        for topic, line in self.lines.items():
            own = {
                number: found
                for number, found in enumerate(self.found)
                if (found.topic if found.topic in _NOTHING else "notes") == topic
            }
            texts = (
                _linked(number, found, topic == "notes", colour) for number, found in own.items()
            )
            line.setText("<br>".join(texts) or _NOTHING.get(topic, ""))
            line.setToolTip("Click to see an example." * any(f.example for f in own.values()))
            line.setVisible(bool(line.text()))

    def _fail(self, error: Exception) -> None:
        self._say(f"No diagnosis: {message(error)}")

    def _say(self, text: str) -> None:
        self.found = []
        for topic, line in self.lines.items():
            line.setText(html.escape(text) if topic == "notes" else "")
        self.lines["notes"].setVisible(bool(text))

    def _switch_stripes(self, on: bool) -> None:
        self._fields["stripes"].value = self._direction if on else None

    def _show_stripes(self) -> None:
        self.stripes.setChecked(self._fields["stripes"].value is not None)
        self.stripes.setVisible(self._form.settings.applies("stripes"))


def _linked(number: int, found: Finding, advised: bool, colour: Any) -> str:
    text = html.escape(found.text)
    if found.example is not None:
        text = f'<a href="{number}" style="color: {colour}">{text}</a>'
    return text + f". {html.escape(found.advice)}" * advised
