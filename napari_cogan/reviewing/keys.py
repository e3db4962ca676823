"""The keys of the Review step, which work wherever the focus is, except in a text field."""

from collections.abc import Callable, Iterable, Mapping

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QAbstractSpinBox, QApplication, QLineEdit, QTableView, QWidget

TEXT_FIELD_TYPES = (QLineEdit, QAbstractSpinBox)


class KeyFilter(QObject):
    """Calls `actions` by key while `is_enabled`. Each key goes to `forward_key` first.

    Enter in a watched text field calls `leave_field`, and no action.
    """

    def __init__(
        self,
        parent: QObject,
        actions: Mapping[int, Callable[[], object]],
        forward_key: Callable[[QKeyEvent], bool],
        leave_field: Callable[[], object],
    ) -> None:
        super().__init__(parent)
        self.is_enabled = False
        self._actions, self._forward_key = actions, forward_key
        self._leave_field = leave_field

    def watch_widgets(self, widgets: Iterable[QWidget]) -> None:
        """Filter the keys of `widgets`, and those that their children ignore."""
        for widget in widgets:
            widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.KeyPress or not self.is_enabled:
            return False
        if isinstance(watched, TEXT_FIELD_TYPES):
            if is_enter := event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
                self._leave_field()
            return is_enter
        if isinstance(QApplication.focusWidget(), TEXT_FIELD_TYPES):
            return False
        # First, because Enter closes an open outline. A table keeps its arrow keys.
        is_table_key = isinstance(watched, QTableView) and event.key() not in self._actions
        if not is_table_key and self._forward_key(event):
            return True
        is_plain = not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        if not (is_plain and (action := self._actions.get(event.key()))):
            return False
        if not event.isAutoRepeat() and QApplication.mouseButtons() == Qt.MouseButton.NoButton:
            action()
        return True
