"""Mouse input on a slice: tools, pan, zoom, window and level, and the component menu."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QMenu

from cogan.io.grid import Plane
from cogan.io.structures import get_structure_color
from napari_cogan.editor.geometry import round_to_voxel
from napari_cogan.editor.mouse_tools import delete_piece, keep_only_piece, reassign_piece
from napari_cogan.editor.registry import MOUSE_TOOLS, Gesture
from napari_cogan.editor.slice_canvas import SliceCanvas
from napari_cogan.editor.state import EditorState
from napari_cogan.prompting.strokes import MAX_CLICK_DISTANCE
from napari_cogan.widgets.basic import create_color_icon

BUTTONS = Qt.MouseButton
ZOOM_MODIFIERS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
WHEEL_STEP_ANGLE, ZOOM_STEP_FACTOR = 120, 1.15
WINDOW_DRAG_DISTANCE = 250  # screen pixels that shift the level by one window width
MIN_WINDOW_WIDTH = 1e-6


class InteractiveCanvas(SliceCanvas):
    """A `SliceCanvas` that handles the mouse. A drag belongs to the button that started it."""

    def __init__(self, state: EditorState, plane: Plane) -> None:
        super().__init__(state, plane)
        self._button = BUTTONS.NoButton
        self._handle_drag: Callable[[np.ndarray], None] | None = None
        self._press_position = self._last_position = np.zeros(2)
        self._is_click, self._wheel_angle = False, 0
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        state.changed.connect(self._update_cursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self.has_slice or event.buttons() & self._button & ~event.button():
            return
        state, tool = self.state, MOUSE_TOOLS[self.state.tool_name]
        self.pointer = self._press_position = self._last_position = _get_position(event)
        self._button, self._is_click, self._handle_drag = event.button(), True, None
        is_left, is_right = self._button == BUTTONS.LeftButton, self._button == BUTTONS.RightButton
        is_panning = state.is_pan_key_down or tool.action == "pan"
        if self._button == BUTTONS.MiddleButton or (is_left and is_panning):
            self._handle_drag = self._drag_slice
        elif (is_right and not tool.is_prompt) or (is_left and tool.action == "window"):
            self._handle_drag = partial(self._drag_window, state.window)
        elif (is_left or is_right) and callable(tool.action):
            if not self._get_gesture():
                state.end_gesture()
                state.set_attributes(active_plane=self.plane, status_text="")
                if tool.is_edit and not state.check_editable(tool.is_prompt):
                    return
                state.gesture = tool.action(state, self.plane_geometry)
                state.gesture.set_buttons(self._button, event.modifiers())
            self._handle_drag = self._drag_tool
            if gesture := self._get_gesture():
                gesture.press(self.to_voxel(self.pointer))
        self.update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.pointer = position = _get_position(event)
        if self.has_slice and self._handle_drag and event.buttons() & self._button:
            self._is_click &= np.hypot(*(position - self._press_position)) <= MAX_CLICK_DISTANCE
            self._handle_drag(position)
            self._last_position = position
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() != self._button:
            return
        was_tool_drag = self._handle_drag == self._drag_tool
        self._button, self._handle_drag = BUTTONS.NoButton, None
        if was_tool_drag and (gesture := self._get_gesture()):
            gesture.release(bool(self._is_click))
        elif event.button() == BUTTONS.RightButton and self._is_click and self.has_slice:
            if gesture := self._get_gesture():
                gesture.finish()
            elif not MOUSE_TOOLS[self.state.tool_name].is_prompt:
                self._show_component_menu(self._press_position)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (gesture := self._get_gesture()) and event.button() == BUTTONS.LeftButton:
            gesture.finish()
        else:
            self.mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not self.has_slice:
            return
        angle = event.angleDelta().y() or event.angleDelta().x()  # macOS turns Shift+wheel
        if event.modifiers() & ZOOM_MODIFIERS or not self.state.is_volume:
            self.zoom_view(ZOOM_STEP_FACTOR ** (angle / WHEEL_STEP_ANGLE), _get_position(event))
            return
        self._wheel_angle += event.angleDelta().y()  # a touchpad sends fractions of a step
        step_count = int(self._wheel_angle / WHEEL_STEP_ANGLE)
        self._wheel_angle -= step_count * WHEEL_STEP_ANGLE
        self.state.move_slice(self.plane, step_count)

    def leaveEvent(self, event: QEvent) -> None:
        self.pointer = None
        self.update()

    def _get_gesture(self) -> Gesture | None:
        gesture = self.state.gesture
        return gesture if gesture and gesture.geometry.plane == self.plane else None

    def _drag_tool(self, position: np.ndarray) -> None:
        if gesture := self._get_gesture():
            gesture.drag(self.to_voxel(position))

    def _drag_slice(self, position: np.ndarray) -> None:
        self.pan_view(position - self._last_position)

    def _drag_window(self, start_window: tuple[float, float], position: np.ndarray) -> None:
        if self._is_click:
            return
        (low, high), (dx, dy) = start_window, (position - self._press_position)
        level = (low + high) / 2 + dy / WINDOW_DRAG_DISTANCE * (high - low)
        width = max((high - low) * np.exp(dx / WINDOW_DRAG_DISTANCE), MIN_WINDOW_WIDTH)
        self.state.set_attributes(window=(float(level - width / 2), float(level + width / 2)))

    def _show_component_menu(self, position: np.ndarray) -> None:
        state, case = self.state, self.state.open_case
        voxel = round_to_voxel(self.to_voxel(position))
        if not (class_index := case.get_class_index(voxel)):
            return
        names = [structure.name.replace("&", "&&") for structure in case.structures]
        name = names[class_index - 1]
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        state.case_changed.connect(menu.close)
        menu.addAction(f"Delete this piece of {name}", lambda: delete_piece(state, voxel))
        menu.addAction(f"Keep only this piece of {name}", lambda: keep_only_piece(state, voxel))
        if class_index != state.class_index:
            menu.addAction(f"Select {name}", lambda: state.set_class_index(class_index))
        menu.addSeparator()
        for index, other_name in enumerate(names, 1):
            if index != class_index:
                menu.addAction(
                    create_color_icon(get_structure_color(index)),
                    f"Give it to {other_name}",
                    partial(reassign_piece, state, voxel, index),
                )
        menu.popup(self.mapToGlobal(QPoint(*position.astype(int).tolist())))

    def _update_cursor(self) -> None:
        state, shapes = self.state, Qt.CursorShape
        if state.is_pan_key_down:
            self.setCursor(shapes.OpenHandCursor)
        elif state.case and state.case.is_tool_running:
            self.setCursor(shapes.BusyCursor)
        else:
            is_edit = MOUSE_TOOLS[state.tool_name].is_edit
            self.setCursor(shapes.CrossCursor if is_edit else shapes.ArrowCursor)


def _get_position(event: QMouseEvent | QWheelEvent) -> np.ndarray:
    """Return the center of the screen pixel under the pointer, where the mask is sampled too."""
    position = event.position()
    return np.floor([position.x(), position.y()]) + 0.5
