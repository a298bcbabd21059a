"""What every dock widget has: a scrolling body, a status line, and one request at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from napari import Viewer
from napari.utils.theme import get_theme
from qtpy.compat import getsavefilename
from qtpy.QtCore import QEvent, QSize, Qt, QTimer
from qtpy.QtWidgets import QFrame, QProgressBar, QScrollArea, QSizePolicy, QWidget

from napari_mnn.io.atomic import check_not_input
from napari_mnn.plugin.files import open_files
from napari_mnn.plugin.readout import as_csv, time_left
from napari_mnn.plugin.widgets.fields import Text, button, column, row
from napari_mnn.plugin.widgets.worker import Worker

# Errors whose text is written for users. Any other is shown with its type.
_EXPECTED = ValueError, TypeError, OSError, MemoryError, ImportError


def message(error: Exception) -> str:
    """Return the words for an error."""
    return str(error) if isinstance(error, _EXPECTED) else f"{type(error).__name__}: {error}"


class Panel(QWidget):
    """A dock widget whose main button and progress bar stay in view below a scrolling form."""

    def __init__(self, viewer: Viewer, action: str, tooltip: str) -> None:
        super().__init__()
        # Layers that come through napari's proxy are not the viewer's own objects.
        self.viewer: Viewer = getattr(viewer, "__wrapped__", viewer)
        self.worker = Worker(self)
        self.status = Text()
        self.run_button = button(action, tooltip, self._clicked)
        self.run_button.setStyleSheet("font-weight: bold; padding: 5px;")
        self.cancel_button = button("Cancel", "Stop, and keep nothing.", self.worker.cancel)
        self.progress_bar = QProgressBar()
        self._progress_row = row(self.progress_bar, self.cancel_button)
        self._progress_row.hide()
        self._clock = QTimer(self)
        self._clock.setInterval(100)
        self._clock.timeout.connect(self._tick)
        self._lay_out()
        self.worker.busy_changed.connect(self._show_busy)
        self.worker.failed.connect(self.complain)
        self.worker.cancelled.connect(self.say_cancelled)
        events = self.viewer.layers.events
        for event in (events.inserted, events.removed, events.reordered, events.renamed):
            event.connect(self.layers_changed)
        events.removing.connect(self._make_canvas_current)

    def _make_canvas_current(self) -> None:
        """Keep the removal of a layer, by us or by the user, from crashing the next paint.

        napari 0.10 then sends the canvas's pending OpenGL commands to whichever context is
        current, and after Qt has repainted the window that is the window's. The canvas has no
        public name.
        """
        self.viewer.window._qt_viewer.canvas.native.makeCurrent()

    def _lay_out(self) -> None:
        content = QWidget()
        self.body = column(content)
        self.body.setContentsMargins(0, 0, 2, 0)
        self.scroll_area = QScrollArea()
        self.scroll_area.setWidget(content)
        self.scroll_area.setWidgetResizable(True)
        self.scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.outer = column(
            self, self.scroll_area, self.status, self._progress_row, self.run_button
        )
        self.outer.setContentsMargins(6, 4, 6, 4)
        self.setMinimumWidth(310)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def sizeHint(self) -> QSize:
        """Ask for a dock that leaves most of a laptop's screen to the image."""
        return QSize(330, 500)

    def start(self) -> None:
        """Begin the main button's request."""
        raise NotImplementedError

    def layers_changed(self) -> None:
        """Bring the fields up to date with the viewer's layers."""

    def shut_down(self) -> None:
        """Stop all work, because the widget has been closed."""
        self.worker.cancel()

    def show_progress(self) -> None:
        """Show more of the work than its bar does. It is called ten times a second."""

    def open_widget(self, name: str) -> Any:
        """Bring one of the plugin's widgets to the front, and return it."""
        frame, widget = self.viewer.window.add_plugin_dock_widget("napari-mnn", name)
        frame.show()
        QTimer.singleShot(0, frame.raise_)  # a new tab cannot be raised until it is laid out
        return widget

    def save_csv(self, name: str, rows: Sequence[Sequence[Any]]) -> None:
        """Ask where to, and write a table."""
        path, _ = getsavefilename(self, "Save as CSV", name, "CSV (*.csv)")
        if path:
            with self.complaining():
                check_not_input([Path(path)], open_files())
                Path(path).write_text(as_csv(rows), encoding="utf-8-sig")
                self.say(f"Saved {path}.")

    def say(self, text: str) -> None:
        """Show `text` on the status line."""
        self.status.setStyleSheet("")
        self.status.say(text)

    def complain(self, error: Exception) -> None:
        """Show an error on the status line."""
        colour = get_theme(self.viewer.theme).error.as_hex()
        self.status.setStyleSheet(f"border: 2px solid {colour}; border-radius: 3px; padding: 4px;")
        self.status.say(message(error))

    @contextmanager
    def complaining(self) -> Iterator[None]:
        """Show what is wrong with the user's input, and carry on."""
        try:
            yield
        except _EXPECTED as error:
            self.complain(error)

    def event(self, event: Any) -> bool:
        """Notice the widget's closing, which napari does by taking it out of its dock."""
        kind = event.type()
        if kind == QEvent.Type.Close or (kind == QEvent.Type.ParentChange and not self.parent()):
            self.shut_down()
        return bool(super().event(event))

    def _clicked(self) -> None:
        if not self.worker.busy:
            self.say("")
            with self.complaining():
                self.start()

    def _show_busy(self, busy: bool) -> None:
        self.run_button.setEnabled(not busy)
        self._progress_row.setVisible(busy)
        if busy:
            self._tick()
            self._clock.start()
        else:
            self._clock.stop()

    def _tick(self) -> None:
        fraction, elapsed = self.worker.progress()
        self.progress_bar.setValue(int(100 * fraction))
        self.progress_bar.setFormat(f"%p%   {time_left(fraction, elapsed)}".strip())
        self.show_progress()

    def say_cancelled(self) -> None:
        """Confirm that the work has stopped."""
        self.say("Cancelled.")
