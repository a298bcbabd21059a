"""A pyqtgraph plot that looks at home in napari's themes."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.utils.theme import Theme
from qtpy.QtWidgets import QWidget

from napari_mnn.plugin.widgets.fields import column

# From the Okabe–Ito palette, which colour-blind readers can tell apart.
_COLOURS = {"input": "#909090", "reference": "#009e73", "sparse": "#e69f00"}
_RESULT_COLOUR = "#2f9be0"
_FEW_POINTS = 32


class Plot(QWidget):
    """Named curves over one axis."""

    def __init__(self, *, logarithmic: bool = False) -> None:
        super().__init__()
        self._logarithmic = logarithmic
        self._view = pg.PlotWidget(enableMenu=False)
        self._item = self._view.getPlotItem()
        self._item.setLogMode(y=logarithmic)
        self._legend = pg.LegendItem(colCount=4, verSpacing=-4, frame=False)
        self._item.layout.removeItem(self._item.titleLabel)
        self._item.layout.addItem(self._legend, 0, 0, 1, 3)
        self._item.layout.setRowFixedHeight(0, 26)
        for side in ("left", "bottom"):
            self._item.getAxis(side).enableAutoSIPrefix(False)
        self.setMinimumHeight(200)
        column(self, self._view)

    def draw(self, x: Any, curves: Mapping[str, Any], x_label: str, y_label: str) -> None:
        """Replace the curves. Values that are not finite leave gaps."""
        self.clear()
        for name, values in curves.items():
            y, colour = np.asarray(values, float), _COLOURS.get(name, _RESULT_COLOUR)
            shown = np.isfinite(y) & (y > 0 if self._logarithmic else True)
            dots = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": colour}
            curve = self._item.plot(
                np.asarray(x, float),
                np.where(shown, y, np.nan),
                name=name,
                pen=colour,
                connect="finite",
                antialias=True,
                **(dots if shown.sum() <= max(_FEW_POINTS, len(y) / 2) else {}),
            )
            if len(curves) > 1:
                self._legend.addItem(curve, name)
        self._item.setLabels(bottom=html.escape(x_label), left=html.escape(y_label))
        self._item.enableAutoRange()

    def clear(self) -> None:
        """Remove the curves."""
        self._item.clear()
        self._legend.clear()

    def curves(self) -> dict[str, tuple[Any, Any]]:
        """Return the x and y values that are drawn, by name."""
        return {curve.name(): curve.getOriginalDataset() for curve in self._item.listDataItems()}

    def set_theme(self, theme: Theme) -> None:
        """Take the colours of a napari theme."""
        text = theme.text.as_hex()
        self._view.setBackground(theme.background.as_hex())
        self._legend.setLabelTextColor(text)
        for _, label in self._legend.items:
            label.setText(label.text)
        for side in ("left", "bottom"):
            self._item.getAxis(side).setPen(theme.secondary.as_hex())
            self._item.getAxis(side).setTextPen(text)
