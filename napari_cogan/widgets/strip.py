"""A slider over the slices of a scan, with an optional bar on each slice."""

from collections.abc import Mapping

from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget


class SliceStrip(QWidget):
    """Emits `slice_selected` with the slice index under the mouse on a press or drag."""

    slice_selected = Signal(int)

    def __init__(self, tooltip: str) -> None:
        super().__init__(toolTip=tooltip, cursor=Qt.CursorShape.PointingHandCursor)
        self.setFixedHeight(22)
        self.slice_count, self.slice_index = 1, 0
        self.bars: Mapping[int, tuple[float, str]] = {}  # a height from 0 to 1, and a color
        self.hide()

    def set_bars(self, slice_count: int, bars: Mapping[int, tuple[float, str]]) -> None:
        """Show `slice_count` slices, with `bars` as (height from 0 to 1, color) by slice index."""
        self.slice_count, self.bars = slice_count, bars
        self.setVisible(slice_count > 1)
        self.update()

    def set_slice_index(self, slice_index: int) -> None:
        """Mark the slice at `slice_index` as the current one."""
        self.slice_index = slice_index
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._draw_contents(painter)

    def _draw_contents(self, painter: QPainter) -> None:
        height = self.height()
        slice_width = self.width() / self.slice_count
        bar_width = max(slice_width - 1, 2)
        painter.fillRect(self.rect(), QColor("#14161a"))
        for index, (fraction, color) in self.bars.items():
            bar = QRectF(index * slice_width, height * (1 - fraction), bar_width, height * fraction)
            painter.fillRect(bar, QColor(color))
        painter.setPen(QPen(QColor("white"), 2))
        painter.drawRect(QRectF(self.slice_index * slice_width, 1, bar_width, height - 2))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.slice_selected.emit(
            min(max(event.pos().x() * self.slice_count // self.width(), 0), self.slice_count - 1)
        )

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)
