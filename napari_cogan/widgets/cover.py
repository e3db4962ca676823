"""A widget that lies over the whole of another."""

from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QWidget


class Cover(QObject):
    """Makes `widget` a child of `target`, and keeps it at the size of `target`."""

    def __init__(self, widget: QWidget, target: QWidget) -> None:
        super().__init__(widget)
        self._widget = widget
        widget.setParent(target)
        widget.setAutoFillBackground(True)
        widget.setGeometry(target.rect())
        target.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._widget.setGeometry(watched.rect())
        return False
