"""The tab of principal components."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_mnn.plugin.subject import Subject
from napari_mnn.plugin.widgets.pages.page import Page
from napari_mnn.plugin.widgets.panel import Panel
from napari_mnn.profiles import COMPONENTS, components

_SIDE, _ACROSS = 94, 3


class ComponentsPage(Page):
    """The leading components' images, above their weights along the stack."""

    title = "PCA"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        sheet = QWidget()
        grid = QGridLayout(sheet)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(1)
        self.pictures, self.captions = ([QLabel() for _ in range(COMPONENTS)] for _ in range(2))
        for number, pair in enumerate(zip(self.pictures, self.captions, strict=True)):
            for line, label in enumerate(pair):
                place = 2 * (number // _ACROSS) + line, number % _ACROSS
                grid.addWidget(label, *place, Qt.AlignmentFlag.AlignCenter)
        self.body.insertWidget(0, sheet)
        self.follow_planes()

    def look_at(self, subject: Subject | None, layer: Any) -> None:
        """Take the last pictures down first."""
        for label in (*self.pictures, *self.captions):
            label.clear()
        super().look_at(subject, layer)

    def start(self, subject: Subject) -> None:
        """Decompose the layer."""
        planes = list(subject.planes().values())[-1]
        self.note.say("Reading…")
        self.worker.start(lambda _: components(planes), partial(self._draw, subject))

    def _draw(self, subject: Subject, found: Any) -> None:
        images, weights, shares, planes = found
        for number, image in enumerate(images):
            self.pictures[number].setPixmap(_picture(image))
            self.captions[number].setText(f"{number + 1}: {100 * shares[number]:.3g}%")
        positions, label = subject.positions()
        groups = {str(number): {"weight": each} for number, each in enumerate(weights, 1)}
        self.plot.draw_groups(positions[planes], groups, label, "weight", most=_ACROSS)
        self.note.say("With their shares of the variance.")


def _picture(image: Any) -> QPixmap:
    image = np.atleast_2d(image[len(image) // 2] if image.ndim == 3 else image)
    low, high = np.quantile(image, (0.005, 0.995))
    grey = np.ascontiguousarray(255 * ((image - low) / ((high - low) or 1)).clip(0, 1), np.uint8)
    height, width = grey.shape
    picture = QImage(grey.tobytes(), width, height, width, QImage.Format.Format_Grayscale8).copy()
    how = Qt.TransformationMode
    smooth = how.SmoothTransformation if max(grey.shape) > _SIDE else how.FastTransformation
    return QPixmap.fromImage(picture).scaled(
        _SIDE, _SIDE, Qt.AspectRatioMode.KeepAspectRatio, smooth
    )
