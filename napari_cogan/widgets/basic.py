"""Factories for the dock's labels, buttons and layouts, and its style sheet."""

from collections.abc import Callable, Iterable, Mapping

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from cogan.tasks import Progress

STYLE = """
QPushButton[primary="true"]:enabled { background: #0072b2; color: white; font-weight: bold; }
QPushButton[primary="true"] { padding: 7px; }
QPushButton[primary="true"]:hover { background: #1485c7; }
QPushButton { padding: 4px 3px; }
QPushButton:checked { background: #0072b2; color: white; }
QLabel[role="heading"] { font-size: 15px; font-weight: bold; }
QLabel[role="notice"] { background: #f6e2b3; color: #202020; padding: 4px; border-radius: 3px; }
QLabel[role="error"] { background: #b3261e; color: white; font-weight: bold; padding: 4px; }
QProgressBar::chunk { background: #0072b2; }
QTabBar::tab { padding: 4px 10px; }
"""


def create_label(text: str = "", role: str = "", wrap: bool = True) -> QLabel:
    """Return a plain-text label, so that a name such as `<b>x` is never parsed as HTML."""
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    label.setProperty("role", role)
    if wrap:  # so that one long word, such as a path, cannot widen the dock
        label.setMinimumWidth(1)
    return label


def set_text_or_hide(label: QLabel, text: str) -> None:
    """Set the text of `label`, and hide it if `text` is empty."""
    label.setText(text)
    label.setVisible(bool(text))


def set_row_visible(form: QFormLayout, field: QWidget, visible: bool) -> None:
    """Show or hide `field` and its label. Qt 5 lacks `QFormLayout.setRowVisible`."""
    field.setVisible(visible)
    form.labelForField(field).setVisible(visible)


def create_button(
    text: str, action: Callable[[], object], tooltip: str = "", primary: bool = False
) -> QPushButton:
    """Return a button that calls `action`, and leaves the keyboard focus on the canvas."""
    button = QPushButton(text, toolTip=tooltip, focusPolicy=Qt.FocusPolicy.TabFocus)
    button.setProperty("primary", primary)
    button.clicked.connect(lambda: action())
    return button


def create_menu_button(text: str, actions: Mapping[str, Callable[[], object]]) -> QPushButton:
    """Return a button whose menu has an entry for each text and callback in `actions`."""
    button = QPushButton(text, focusPolicy=Qt.FocusPolicy.TabFocus)
    button.setMenu(QMenu(button))
    for action_text, action in actions.items():
        button.menu().addAction(action_text, action)
    return button


def create_combo_box(
    on_selected: Callable[[], object] | None = None, items: Iterable[tuple[str, object]] = ()
) -> QComboBox:
    """Return a combo box of (text, value) `items`. A user's selection calls `on_selected`."""
    combo_box = QComboBox(focusPolicy=Qt.FocusPolicy.TabFocus, minimumContentsLength=6)
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    set_combo_items(combo_box, items)
    if on_selected:
        combo_box.activated.connect(lambda: on_selected())
    return combo_box


def set_combo_items(combo_box: QComboBox, items: Iterable[tuple[str, object]]) -> None:
    """Replace the (text, value) `items` of `combo_box`, keeping the current value if present."""
    current_value = combo_box.currentData()
    combo_box.clear()
    for text, value in items:
        combo_box.addItem(text, value)
    combo_box.setCurrentIndex(max(combo_box.findData(current_value), 0))


def create_color_icon(color: str) -> QIcon:
    """Return a square icon filled with `color`."""
    pixmap = QPixmap(12, 12)
    pixmap.fill(QColor(color))
    return QIcon(pixmap)


def create_row(*children: QWidget | QLayout | None) -> QHBoxLayout:
    """Return a horizontal layout of `children`, in which None is a stretch."""
    return _populate_layout(QHBoxLayout(), children)


def create_column(
    parent: QWidget | None, *children: QWidget | QLayout | None, margin: int = 0
) -> QVBoxLayout:
    """Return a vertical layout of `children` on `parent`, in which None is a stretch."""
    layout = _populate_layout(QVBoxLayout(parent) if parent else QVBoxLayout(), children)
    layout.setContentsMargins(margin, margin, margin, margin)
    return layout


def create_page(*children: QWidget | QLayout | None) -> QWidget:
    """Return a widget with a vertical layout of `children`."""
    page = QWidget()
    create_column(page, *children)
    return page


def create_scroll_area(page: QWidget, margin: int = 0) -> QScrollArea:
    """Return an area that scrolls `page` vertically, and may shrink to about two lines."""
    area = QScrollArea(widgetResizable=True, minimumHeight=40, focusPolicy=Qt.FocusPolicy.TabFocus)
    area.setWidget(content := QWidget())
    create_column(content, page, None, margin=margin)
    return area


class ProgressDisplay(QWidget):
    """A job's stage and progress bar, with a Cancel button for `on_cancel`. Starts hidden."""

    def __init__(self, on_cancel: Callable[[], object] | None = None) -> None:
        super().__init__()
        self.text_label, self.bar = (
            create_label(),
            QProgressBar(maximum=1000, maximumHeight=14, textVisible=False),
        )
        create_column(
            self,
            self.text_label,
            create_row(self.bar, *([create_button("Cancel", on_cancel)] if on_cancel else [])),
        )
        self.hide()

    def show_progress(self, progress: Progress, text: str = "") -> None:
        """Show `progress`, with `text` in place of its stage if given."""
        self.text_label.setText(text or progress.stage)
        self.bar.setValue(round(1000 * progress.fraction))
        self.show()


def _populate_layout(layout: QLayout, children: Iterable[QWidget | QLayout | None]) -> QLayout:
    """Add `children` to `layout`, and return it."""
    layout.setSpacing(4)
    for child in children:
        if child is None:
            layout.addStretch(1)
        elif isinstance(child, QLayout):
            layout.addLayout(child)
        else:
            layout.addWidget(child)
    return layout
