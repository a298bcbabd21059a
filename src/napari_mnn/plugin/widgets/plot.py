"""A pyqtgraph plot that looks at home in napari's themes."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.utils.theme import Theme
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSizePolicy, QWidget

from napari_mnn.plugin.widgets.fields import column

# From the Okabe–Ito palette, which colour-blind readers can tell apart.
_COLOURS = {"input": "#909090", "reference": "#009e73", "sparse": "#e69f00"}
_RESULT_COLOUR = "#2f9be0"
_FEW_POINTS = 32


def _colour(curve: str) -> str:
    return _COLOURS.get(curve, _RESULT_COLOUR)


class Plot(QWidget):
    """Named curves over one axis."""

    def __init__(self, *, logarithmic: bool = False) -> None:
        super().__init__()
        self._logarithmic = logarithmic
        self._view = pg.PlotWidget(enableMenu=False)
        self._item = self._view.getPlotItem()
        self._item.ctrlMenu.setParent(self, Qt.WindowType.Popup)  # or it outlives the plot
        self._item.setLogMode(y=logarithmic)
        self._legend = QLabel()
        self._legend.setAlignment(Qt.AlignmentFlag.AlignCenter)
        for side in ("left", "bottom"):
            self._item.getAxis(side).enableAutoSIPrefix(False)
        self._view.setMinimumHeight(170)
        self._view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        column(self, self._legend, self._view).setStretch(1, 1)

    def draw(self, x: Any, curves: Mapping[str, Any], x_label: str, y_label: str) -> None:
        """Replace the curves. Values that are not finite leave gaps."""
        self.clear()
        for name, values in curves.items():
            y, colour = np.asarray(values, float), _colour(name)
            shown = np.isfinite(y) & (y > 0 if self._logarithmic else True)
            dots = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": colour}
            self._item.plot(
                np.asarray(x, float),
                np.where(shown, y, np.nan),
                name=name,
                pen=colour,
                connect="finite",
                antialias=True,
                **(dots if shown.sum() <= max(_FEW_POINTS, len(y) / 2) else {}),
            )
        keys = (f'<b style="color: {_colour(name)}">―</b> {name}' for name in curves)
        self._legend.setText(" &nbsp; ".join(keys) if len(curves) > 1 else "")
        self._item.setLabels(bottom=html.escape(x_label), left=html.escape(y_label))
        self._item.enableAutoRange()
        self._item.show()

    def clear(self) -> None:
        """Remove the curves and their axes."""
        self._item.clear()
        self._legend.clear()
        self._item.hide()

    def curves(self) -> dict[str, tuple[Any, Any]]:
        """Return the x and y values that are drawn, by name."""
        return {curve.name(): curve.getOriginalDataset() for curve in self._item.listDataItems()}

    def set_theme(self, theme: Theme) -> None:
        """Take the colours of a napari theme."""
        text = theme.text.as_hex()
        self._view.setBackground(theme.background.as_hex())
        for side in ("left", "bottom"):
            self._item.getAxis(side).setPen(theme.secondary.as_hex())
            self._item.getAxis(side).setTextPen(text)
