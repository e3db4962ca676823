"""The control for one option of a tool."""

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QCheckBox, QComboBox, QDoubleSpinBox, QWidget

from napari_cogan.editor.registry import Option
from napari_cogan.editor.state import EditorState
from napari_cogan.widgets.basic import create_column, create_label, create_row

NUMBER_WIDTH = 112


class OptionControl(QWidget):
    """A check box, a list or a number field that edits `option` in `state`."""

    def __init__(self, state: EditorState, option: Option) -> None:
        super().__init__(toolTip=option.tooltip)
        self._state, self._option = state, option
        labels = []
        if isinstance(option.default, bool):
            self.field = QCheckBox(option.title, focusPolicy=Qt.FocusPolicy.TabFocus)
            self.field.toggled.connect(self._store_value)
        elif option.choices:
            labels.append(create_label(option.title, wrap=False))
            self.field = QComboBox(focusPolicy=Qt.FocusPolicy.TabFocus)
            self.field.addItems(option.choices)
            self.field.currentTextChanged.connect(self._store_value)
        else:
            labels.append(create_label(option.title, wrap=False))
            self.field = QDoubleSpinBox(decimals=option.decimal_count, keyboardTracking=False)
            self.field.setRange(*option.limits)
            self.field.setFixedWidth(NUMBER_WIDTH)
            self.field.valueChanged.connect(self._store_value)
        create_column(self, create_row(*labels, self.field))

    def show_value(self) -> None:
        """Display the option's present value."""
        value = self._state.get_option(self._option)
        with QSignalBlocker(self.field):
            if isinstance(self.field, QCheckBox):
                self.field.setChecked(value)
            elif isinstance(self.field, QComboBox):
                self.field.setCurrentText(value)
            else:
                unit = "mm" if self._state.open_case.scan.grid.is_calibrated else "px"
                if self._option.is_length and self.field.suffix() != f" {unit}":
                    self.field.setSuffix(f" {unit}")
                if self.field.value() != round(value, self._option.decimal_count):
                    self.field.setValue(value)  # which would discard text that is being typed

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Keep the Enter that ends a number from reaching Review, where it approves the patient."""
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.parentWidget().setFocus()
        else:
            event.ignore()

    def _store_value(self, value: object) -> None:
        self._state.set_option(self._option, value)
