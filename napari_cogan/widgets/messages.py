"""The dock's message area."""

from typing import Literal

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QPlainTextEdit, QWidget

from napari_cogan.widgets.basic import create_button, create_column, create_row

MAX_LINE_COUNT = 4

type MessageKind = Literal["info", "transient_warning", "persistent_warning"]


class Messages(QWidget):
    """One transient message, above the persistent warnings in `problems`, newest first."""

    def __init__(self) -> None:
        super().__init__()
        self.persistent_warnings: list[str] = []
        self._transient_message, self._is_transient_warning = "", False
        self._text_box = QPlainTextEdit(readOnly=True, focusPolicy=Qt.FocusPolicy.NoFocus)
        create_column(self, create_row(self._text_box, create_button("OK", self.dismiss)))
        self.hide()

    def text(self) -> str:
        """Return the displayed messages, one on each line."""
        return self._text_box.toPlainText()

    def add(self, message: str, kind: MessageKind) -> None:
        """Show `message`. Any kind but a persistent warning replaces the transient message.

        A persistent warning can arrive from a background job at any time, so it clears an info
        message but not a transient warning.
        """
        if kind != "persistent_warning":
            self._transient_message = message
            self._is_transient_warning = kind == "transient_warning"
        else:
            self.persistent_warnings = [
                message,
                *(older for older in self.persistent_warnings if older != message),
            ]
            self._transient_message = self._transient_message if self._is_transient_warning else ""
        self._refresh()

    def clear_transient_message(self) -> None:
        """Clear the transient message."""
        self.add("", "info")

    def dismiss(self) -> None:
        """Clear all messages."""
        self.persistent_warnings = []
        self.clear_transient_message()

    def _refresh(self) -> None:
        lines = [line for line in (self._transient_message, *self.persistent_warnings) if line]
        self.setVisible(bool(lines))
        if "\n".join(lines) != self.text():
            self._text_box.setPlainText("\n".join(lines))
            background = (
                "#f6d0bd" if self.persistent_warnings or self._is_transient_warning else "#cfe8f7"
            )
            self._text_box.setStyleSheet(f"background: {background}; color: #202020")
            metrics = self._text_box.fontMetrics()
            line_count = sum(metrics.horizontalAdvance(line) // 320 + 1 for line in lines)
            self._text_box.setFixedHeight(
                min(line_count, MAX_LINE_COUNT) * metrics.lineSpacing() + 16
            )
