"""A row of controls that wraps, for the narrow canvas between napari's own docks."""

from qtpy.QtCore import QRect, QSize
from qtpy.QtWidgets import QWidget
from superqt import QFlowLayout


class WrappingRow(QFlowLayout):
    """Lays out `widgets` from left to right. Unlike its base, it leaves no gap for a hidden one.

    A widget whose horizontal size policy is `Ignored` takes the rest of its line.
    """

    def __init__(self, *widgets: QWidget, gap: int = 4) -> None:
        super().__init__()
        self._gap = gap
        for widget in widgets:
            self.addWidget(widget)

    def heightForWidth(self, width: int) -> int:
        return max((cell.bottom() + 1 for cell in self._compute_cells(width).values()), default=0)

    def setGeometry(self, bounds: QRect) -> None:
        for index, cell in self._compute_cells(bounds.width()).items():
            self.itemAt(index).setGeometry(cell.translated(bounds.topLeft()))

    def _compute_cells(self, width: int) -> dict[int, QRect]:
        """Return the rectangle of each visible item, by index."""
        indices = [index for index in range(self.count()) if not self.itemAt(index).isEmpty()]
        sizes: list[QSize] = [self.itemAt(index).sizeHint() for index in indices]
        height = max((size.height() for size in sizes), default=0)
        cells, left, top = {}, 0, 0
        for index, size in zip(indices, sizes, strict=True):
            if left and size.width() and left + size.width() > width:
                left, top = 0, top + height + self._gap
            cells[index] = QRect(
                left, top, min(size.width(), width) or max(width - left, 0), height
            )
            left += size.width() + self._gap
        return cells
