"""One view of the editor: its title, its canvas and its slice slider."""

import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from qtpy.QtWidgets import QFrame, QWidget

from cogan.io.grid import Plane
from cogan.io.structures import get_structure_color
from napari_cogan.editor.interactive_canvas import InteractiveCanvas
from napari_cogan.editor.state import EditorState
from napari_cogan.widgets.basic import create_button, create_column, create_label, create_row

SLIDER_HEIGHT, SLIDER_MARGIN = 16, 5
BAR_COLOR, TRACK_COLOR, HANDLE_COLOR, KEY_SLICE_COLOR = "#1b1d23", "#414851", "#6ec8ff", "white"


class SliceSlider(QWidget):
    """Selects the slice of `canvas`, and marks the selected structure and its key slices."""

    def __init__(self, canvas: InteractiveCanvas) -> None:
        super().__init__()
        self._canvas, self._state = canvas, canvas.state
        self.occupied_slices: list[np.ndarray] | None = None  # see `find_occupied_slices`
        self.setFixedHeight(SLIDER_HEIGHT)
        self.setToolTip("Color: slices with the structure. White: slices that you corrected.")
        self._state.changed.connect(self.update)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._canvas.has_slice:
            slice_index = int((event.position().x() - SLIDER_MARGIN) // self._get_slice_width())
            self._state.set_slice_index(self._canvas.plane, slice_index)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._canvas.wheelEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._canvas.has_slice:
            return
        state, geometry = self._state, self._canvas.plane_geometry
        slice_count, slice_width = geometry.shape[0], self._get_slice_width()
        view_indices = np.arange(slice_count)[:: -1 if geometry.is_flipped[0] else 1]
        key_indices = state.open_case.history.get_key_indices(state.class_index, geometry.axis)
        occupied = view_indices[self.occupied_slices[geometry.axis] if self.occupied_slices else []]
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(BAR_COLOR))
            for indices, width, height, color in (
                ([(slice_count - 1) / 2], slice_count * slice_width, 4, TRACK_COLOR),
                (occupied, slice_width + 1, 4, get_structure_color(state.class_index)),
                ([self._canvas.slice_index], 6, 14, HANDLE_COLOR),
                (view_indices[key_indices], 2, 10, KEY_SLICE_COLOR),
            ):
                for index in indices:
                    left = SLIDER_MARGIN + (index + 0.5) * slice_width - width / 2
                    bounds = QRectF(left, (SLIDER_HEIGHT - height) / 2, width, height)
                    painter.fillRect(bounds, QColor(color))

    def _get_slice_width(self) -> float:
        return (self.width() - 2 * SLIDER_MARGIN) / self._canvas.plane_geometry.shape[0]


class PlaneView(QWidget):
    """The view of `plane`. A double click on its title makes it fill the editor."""

    def __init__(self, state: EditorState, plane: Plane) -> None:
        super().__init__()
        self._state, self._plane = state, plane
        self.canvas = InteractiveCanvas(state, plane)
        self.slider = SliceSlider(self.canvas)
        self.title_label = create_label(wrap=False)
        self.maximize_button = create_button(
            "",
            lambda: state.toggle_maximized(plane),
            "Switch between this view alone and all three (M, or double-click the title)",
        )
        fit_button = create_button("Fit", self.canvas.fit_view, "Show the whole slice (F)")
        self.title_bar = QFrame(objectName="viewTitle")
        row = create_row(self.title_label, None, fit_button, self.maximize_button)
        row.setContentsMargins(6, 0, 0, 0)
        self.title_bar.setLayout(row)
        create_column(self, self.title_bar, self.canvas, self.slider).setSpacing(0)
        self.layout().setStretchFactor(self.canvas, 1)
        state.changed.connect(self._update_title)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self._state.is_volume:
            self._state.toggle_maximized(self._plane)

    def _update_title(self) -> None:
        state, canvas = self._state, self.canvas
        if not canvas.has_slice:
            return
        last_index = canvas.plane_geometry.shape[0] - 1
        title = f"{self._plane.capitalize()}   {canvas.slice_index} / {last_index}"
        self.title_label.setText(title if state.is_volume else "Image")
        self.title_label.setEnabled(state.active_plane == self._plane)
        self.maximize_button.setText("Three views" if state.maximized_plane else "Enlarge")
        self.maximize_button.setVisible(state.is_volume)
        self.slider.setVisible(state.is_volume)
