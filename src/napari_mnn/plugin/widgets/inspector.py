"""The Inspect widget."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image
from napari.utils.theme import get_theme
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QTabWidget

from napari_mnn.plugin.files import PART
from napari_mnn.plugin.outputs import RECORD, RUNS, Run
from napari_mnn.plugin.reopen import is_reopened, run_of
from napari_mnn.plugin.request import Request
from napari_mnn.plugin.subject import Subject
from napari_mnn.plugin.widgets.compare import Compare
from napari_mnn.plugin.widgets.fields import Choice, LayerChoice, StackAxisChoice, form, row
from napari_mnn.plugin.widgets.pages.components import ComponentsPage
from napari_mnn.plugin.widgets.pages.events import EventsPage
from napari_mnn.plugin.widgets.pages.metrics import MetricsPage
from napari_mnn.plugin.widgets.pages.page import Page
from napari_mnn.plugin.widgets.pages.planes import PlanesPage
from napari_mnn.plugin.widgets.pages.regions import RegionsPage
from napari_mnn.plugin.widgets.pages.spectra import SpectraPage
from napari_mnn.plugin.widgets.panel import Panel

_CLICK_PIXELS = 3  # a press that moves further is a drag of the view
_COLOURS = "red", "green", "blue", "alpha"


class InspectWidget(Panel):
    """Plots and tables for any image layer, and the checking of a result."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, "Export CSV…", "Save what this tab plots.")
        self.subject: Subject | None = None
        self._shown: Any = None
        self.image = LayerChoice(label="Image", tooltip="Any stack, or a restored layer.")
        self.axis, self.channel = StackAxisChoice(self.image), Choice(label="Channel")
        self.compare = Compare(self)
        self.events, self.regions = EventsPage(self), RegionsPage(self)
        self.spectra, self.planes = SpectraPage(self), PlanesPage(self)
        self.components, self.metrics = ComponentsPage(self), MetricsPage(self)
        self.pages: list[Page] = [self.events, self.regions, self.spectra, self.planes]
        self.pages += [self.components, self.metrics]
        self._lay_out_pages()
        self._listen()
        self.events.channel_wanted.connect(self._look_through)
        self._set_theme()
        self.layers_changed()
        self.image.take_active(self.viewer.layers)
        if (active := self.viewer.layers.selection.active) and PART in active.metadata:
            self._take_reopened()
        self._image_changed()

    def _lay_out_pages(self) -> None:
        self._form = form(self.image, self.axis, self.channel)
        self.tabs = QTabWidget()
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 5px; margin: 0; min-width: 0; }")
        for page in self.pages:
            self.tabs.addTab(page, page.title)
        self.body.addWidget(self._form.native)
        self.body.addWidget(self.tabs, 1)
        self.outer.insertWidget(2, self.compare)
        self.run_button.setStyleSheet("")
        self.outer.addWidget(row(self.run_button, self.compare.save_button))

    def _listen(self) -> None:
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._take_reopened)
        self.image.changed.connect(self._image_changed)
        self.axis.changed.connect(self._axis_changed)
        for signal in (self.channel.changed, self.viewer.dims.events.point):
            signal.connect(self._update)
        self.tabs.currentChanged.connect(self._update)
        self.viewer.events.theme.connect(self._set_theme)
        self.viewer.layers.events.inserted.connect(self._inserted, position="last")
        self.viewer.mouse_drag_callbacks.append(self._clicked_image)

    @property
    def run(self) -> Run | None:
        """The run behind the chosen layer."""
        return self.subject.run if self.subject else None

    @property
    def page(self) -> Page:
        """The tab that is shown."""
        return self.pages[self.tabs.currentIndex()]

    def layers_changed(self) -> None:
        """List the images, the regions and the possible references."""
        self.image.refresh(layer for layer in self.viewer.layers if _kind(layer) != "split")
        self.regions.list_layers()
        self.metrics.list_layers()

    def shut_down(self) -> None:
        """Stop all work, and stop listening."""
        super().shut_down()
        for page in self.pages:
            page.look_at(None, None)
        self.viewer.dims.events.point.disconnect(self._update)
        if self._clicked_image in self.viewer.mouse_drag_callbacks:
            self.viewer.mouse_drag_callbacks.remove(self._clicked_image)

    def start(self) -> None:
        """Export the tab that is shown."""
        if len(rows := self.page.rows()) < 2:
            raise ValueError("This tab has nothing to export yet.")
        self.save_csv(
            f"{'pixel' if self.page is self.events else self.page.title.lower()}.csv", rows
        )

    def show_pixel(self, point: Sequence[float]) -> None:
        """Plot the values at a point in world coordinates."""
        self.events.show_pixel(point)

    def show_events(self, layer: Image) -> None:
        """Turn to the events of a restored layer."""
        self.image.value = layer
        self.tabs.setCurrentWidget(self.events)

    def _look_through(self, index: Sequence[int]) -> None:
        """Turn to the channel that holds this index of the image."""
        if self.run is not None:
            request = self.run.request
            layer = self.run.layers["restored"].get(request.in_layer(index)[0])
            if layer in self.image.choices:
                self.image.value = layer
            if request.axes.channel_axis not in (None, request.split):
                self.channel.value = index[request.axes.channel_axis or 0]

    def _inserted(self, event: Any) -> None:
        """Turn to a new result. A store's layers come one by one, so wait for the rest."""
        if _kind(event.value) == "restored" and event.value in RUNS:
            self.layers_changed()
            self.image.value = event.value
        elif is_reopened(event.value):
            self._timer.start(0)

    def _take_reopened(self) -> None:
        if layer := next(filter(is_reopened, reversed(self.viewer.layers)), None):
            run_of(layer, self.viewer.layers)
            self.image.value = layer

    def _image_changed(self) -> None:
        if old := self.run:
            old.changed.disconnect(self._update)
        layer, self.subject = self.image.value, None
        with self.complaining():
            self.subject = self._new_subject(layer)
        if run := self.run:
            run.changed.connect(self._update)
        self.compare.follow(run if _kind(layer) != "preview" else None)
        self.axis.visible = run is None
        self.tabs.setTabText(0, "Events" if run and run.result.events is not None else "Pixel")
        axes = self.subject.request.layer_axes if self.subject else None
        count = axes.channels if axes else 1
        names = _COLOURS if layer is not None and layer.rgb else range(count)
        self.channel.offer([(str(names[i]), i) for i in range(count)], self.channel.value)
        self.channel.visible = count > 1
        self._update()

    def _new_subject(self, layer: Image | None) -> Subject | None:
        if layer is None:
            return None
        layer.events.data.connect(self._data_changed)
        run = run_of(layer, self.viewer.layers)
        return Subject(
            run.request if run else Request.from_layers(layer, axis=self.axis.value), run, ()
        )

    def _axis_changed(self) -> None:
        if self.run is None:
            self._image_changed()

    def _data_changed(self, event: Any) -> None:
        if event.source is self.image.value and (
            self.run is None or _kind(event.source) == "preview"
        ):
            self._image_changed()

    def _update(self) -> None:
        """Bring the tab that is shown up to date, unless it is so."""
        layer, run = self.image.value, self.run
        if self.subject is not None and layer is not None:
            known = run.request if run else self.subject.request
            point = layer.world_to_data(self.viewer.dims.point)
            own = (
                next((c for c, x in run.layers["restored"].items() if x is layer), 0) if run else 0
            )
            self.subject = Subject(known, run, known.through(point, own, self.channel.value or 0))
        request = self.subject and self.subject.request
        state = self.page, layer, request, run and run.result, run and run.assessment
        key = tuple(map(id, state)), self.subject and self.subject.through
        if self._shown is None or key != self._shown[0]:
            self._shown = key, state
            for page in self.pages:
                page.look_at(*((self.subject, layer) if page is self.page else (None, None)))

    def _clicked_image(self, _viewer: Viewer, event: Any) -> Iterator[None]:
        pressed_at, point = np.array(event.pos), event.position
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(event.pos - pressed_at).max() <= _CLICK_PIXELS:
            self.show_pixel(point)

    def _set_theme(self) -> None:
        for page in self.pages:
            page.plot.set_theme(get_theme(self.viewer.theme))


def _kind(layer: Any) -> str | None:
    account = None if layer is None else layer.metadata.get(RECORD)
    return account.get("layer") if isinstance(account, dict) else None
