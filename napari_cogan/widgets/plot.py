"""A small plot of values from 0 to 1."""

from collections.abc import Collection, Sequence

import pyqtgraph
from qtpy.QtCore import QSize, Qt


class Plot(pyqtgraph.PlotWidget):
    """A non-interactive plot of named series, with the axis labels `x_label` and `y_label`."""

    def __init__(self, x_label: str, y_label: str) -> None:
        super().__init__(background="#14161a", enableMenu=False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumHeight(90)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setYRange(0, 1)
        self.setLabels(bottom=x_label, left=y_label)
        self.getAxis("bottom").enableAutoSIPrefix(False)
        self.showGrid(y=True, alpha=0.2)
        self.addLegend(offset=(-5, -5), labelTextColor="#d0d0d0", verSpacing=-6)
        self.series: dict[str, pyqtgraph.PlotDataItem] = {}

    def sizeHint(self) -> QSize:
        return QSize(300, 120)

    def set_series(
        self,
        name: str,
        color: str,
        x_values: Sequence[float],
        y_values: Sequence[float],
        as_markers: bool = False,
        dashed: bool = False,
    ) -> None:
        """Set the points of the series `name`. Its color and style are fixed by the first call."""
        if name not in self.series:
            marker_style = {
                "pen": None,
                "symbol": "o",
                "symbolSize": 4,
                "symbolPen": None,
                "symbolBrush": color,
            }
            line_style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
            pen = pyqtgraph.mkPen(color, style=line_style)
            self.series[name] = self.plot(
                name=name, **(marker_style if as_markers else {"pen": pen})
            )
        self.series[name].setData(list(x_values), list(y_values))

    def retain_series(self, names: Collection[str]) -> None:
        """Remove every series that is not in `names`."""
        for name in self.series.keys() - set(names):
            self.removeItem(self.series.pop(name))
