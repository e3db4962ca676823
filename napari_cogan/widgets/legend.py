"""The legend of the overlays: named swatches, or the color bar of the signed distance."""

from collections.abc import Mapping

import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from cogan.evaluation.drawing import SCALE_IN_TOLERANCES, get_distance_colors


class Legend(QWidget):
    """A one-line legend, hidden while it is empty."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(26)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.swatches: Mapping[str, str] = {}
        self.scale: tuple[float, str] | None = None
        self.hide()

    def set_contents(self, swatches: Mapping[str, str], scale: tuple[float, str] | None) -> None:
        """Show `swatches`, a color by title, or a color bar for `scale`, (tolerance, unit)."""
        self.swatches, self.scale = swatches, scale
        self.setVisible(bool(swatches or scale))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._draw_contents(painter)

    def _draw_contents(self, painter: QPainter) -> None:
        left = 0
        for title, color in self.swatches.items():
            painter.fillRect(left, 7, 12, 12, QColor(color))
            painter.drawText(left + 16, 18, title)
            left += 26 + painter.fontMetrics().horizontalAdvance(title)
        if self.scale:
            tolerance, unit = self.scale
            limit = SCALE_IN_TOLERANCES * tolerance
            colors = get_distance_colors(np.linspace(-limit, limit, self.width()), tolerance)
            for x, rgba in enumerate(colors):
                painter.fillRect(x, 0, 1, 9, QColor.fromRgbF(*rgba))
            text_rectangle, alignment = QRectF(0, 10, self.width(), 16), Qt.AlignmentFlag
            painter.drawText(text_rectangle, alignment.AlignLeft, f"−{limit:g} too small")
            painter.drawText(text_rectangle, alignment.AlignHCenter, f"±{tolerance:g} {unit}")
            painter.drawText(text_rectangle, alignment.AlignRight, f"too large +{limit:g}")
