"""The prompt tool on napari's canvas: its mouse input, and the drawing of its prompts."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from cogan.editing.tools import EditContext
from cogan.prompts.inputs import Position
from napari_cogan.prompting.controller import PromptController
from napari_cogan.prompting.strokes import MAX_CLICK_DISTANCE, Stroke, draw_prompts
from napari_cogan.viewing.painter import Painter
from napari_cogan.widgets.cover import Cover
from napari_cogan.workspace import Workspace

EVENTS, BUTTONS = QEvent.Type, Qt.MouseButton
PRESS_EVENTS = (EVENTS.MouseButtonPress, EVENTS.MouseButtonDblClick)


class PromptOverlay(QWidget):
    """A transparent widget over `canvas_widget`, since a napari layer takes 300 ms to create.

    While the tool of `prompts` is selected, it takes the left and right buttons from napari.
    """

    def __init__(
        self,
        workspace: Workspace,
        painter: Painter,
        prompts: PromptController,
        canvas_widget: QWidget,
    ) -> None:
        super().__init__()
        self._workspace, self._painter, self._prompts = workspace, painter, prompts
        self._stroke: Stroke | None = None
        self._button, self._press_position, self._is_click = BUTTONS.NoButton, np.zeros(2), True
        self._is_pan_key_down = False
        Cover(self, canvas_widget)
        self.setAutoFillBackground(False)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        canvas_widget.installEventFilter(self)
        for signal in (prompts.changed, painter.changed, painter.edited, workspace.slice_changed):
            signal.connect(self._update_display)
        for signal in (workspace.slice_changed, workspace.leaving_case):
            signal.connect(self._discard_stroke)
        self._update_display()

    def paintEvent(self, event: QPaintEvent) -> None:
        if context := self._painter.get_context():
            prompts = self._prompts.get_prompts(context)
            prompts += [self._stroke.to_prompt(self._is_click)] if self._stroke else []
            with QPainter(self) as painter:
                draw_prompts(painter, prompts, self._build_projection())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        event_type = event.type()
        if event_type in (EVENTS.KeyPress, EVENTS.KeyRelease):
            return self._handle_key(event)
        if event_type == EVENTS.FocusOut:
            self._is_pan_key_down = False  # its release will go elsewhere
        elif event_type in PRESS_EVENTS:
            return bool(self._workspace.wrap_with_error_handler(self._start_stroke)(event))
        elif self._stroke and event_type == EVENTS.MouseMove:
            self._extend_stroke(event)
        elif event_type == EVENTS.MouseButtonRelease and event.button() == self._button:
            stroke, self._stroke, self._button = self._stroke, None, BUTTONS.NoButton
            if stroke:
                self._painter.retain_proposal()
                self._prompts.add_prompt(stroke.context, stroke.to_prompt(self._is_click))
            return True
        return self._stroke is not None and event_type in (EVENTS.MouseMove, EVENTS.Wheel)

    def _handle_key(self, event: QEvent) -> bool:
        is_press = event.type() == EVENTS.KeyPress
        if event.key() == Qt.Key.Key_Space and not event.isAutoRepeat():
            self._is_pan_key_down = is_press
        if is_press and event.key() == Qt.Key.Key_Escape:
            self._discard_stroke()
            self._prompts.stop_work()
        return False

    def _start_stroke(self, event: QMouseEvent) -> bool:
        """Return whether the tool takes the press `event`."""
        is_tool_button = event.button() in (BUTTONS.LeftButton, BUTTONS.RightButton)
        if not (self._prompts.is_selected and is_tool_button) or self._is_pan_key_down:
            return False
        if not (self._stroke and event.buttons() & self._button & ~event.button()):
            context: EditContext = self._painter.get_validated_context()
            self._stroke = Stroke.from_buttons(context, event.button(), event.modifiers())
            self._button, self._is_click = event.button(), True
            self._press_position = _get_position(event)
            self.parentWidget().setFocus()
            self._extend_stroke(event)
        return True

    def _extend_stroke(self, event: QMouseEvent) -> None:
        assert self._stroke
        self._workspace.jobs.throttle_training()
        position, to_screen = _get_position(event), self._build_projection()
        self._is_click &= bool(np.hypot(*(position - self._press_position)) <= MAX_CLICK_DISTANCE)
        origin = to_screen((0, 0))
        self._stroke.add_position(((position - origin) / (to_screen((1, 1)) - origin))[::-1])
        self.update()

    def _discard_stroke(self) -> None:
        self._stroke = None
        self.update()

    def _build_projection(self) -> Callable[[Position], np.ndarray]:
        """Return the function from a slice's (row, column) to this widget's (x, y)."""
        scan, camera = self._workspace.scan, self._workspace.viewer.scene.camera
        assert scan
        scale = np.multiply(scan.spacing[1:], camera.zoom)
        offset = np.divide((self.height(), self.width()), 2)
        offset -= np.multiply(camera.center[1:], camera.zoom)
        return lambda position: (scale * position + offset)[::-1]

    def _update_display(self) -> None:
        is_selected, canvas_widget = self._prompts.is_selected, self.parentWidget()
        if is_selected != self.isVisibleTo(canvas_widget):
            self.setVisible(is_selected)
            layer = self._painter.layer
            if not is_selected and (layer is None or layer.mode == "pan_zoom"):
                canvas_widget.unsetCursor()  # in any other mode, napari has set its own
        if is_selected:
            canvas_widget.setCursor(Qt.CursorShape.CrossCursor)
            self.update()


def _get_position(event: QMouseEvent) -> np.ndarray:
    return np.array([event.position().x(), event.position().y()])
