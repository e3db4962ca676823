from pathlib import Path

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QImage, QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QApplication

from cogan.io.formats import ImageSource
from cogan.io.grid import Grid
from cogan.io.scan import Scan
from cogan.io.structures import enumerate_structures
from napari_cogan.editor.mask_editor import MaskEditor
from napari_cogan.jobs import Jobs
from napari_cogan.prompting.service import PromptService

LEFT_BUTTON, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier


class EditorDriver:
    """Sends mouse and key events to a bare editor, whose background jobs run on request."""

    def __init__(self, qtbot):
        self.qtbot, self.jobs, self.warnings, self.change_count = qtbot, [], [], 0
        self.prompt_service = PromptService(Jobs())
        self.prompt_service.jobs.error_reported.connect(lambda text, _: self.warnings.append(text))
        self.editor = MaskEditor(
            lambda *job: self.jobs.append(job), self.warnings.append, self.prompt_service
        )
        self.state, self.tool_bar = self.editor.state, self.editor.tool_bar
        self.editor.mask_changed.connect(self._count_change)
        qtbot.addWidget(self.editor)
        self.editor.resize(900, 700)
        self.editor.show()
        qtbot.waitExposed(self.editor)

    def open_case(self, label_map, pixels=None, grid=None, plane="axial", point=None, names=None):
        """Open `label_map`, by default as an axial volume of 1 × 1 × 2 mm voxels."""
        grid = grid or Grid(label_map.shape[::-1], np.diag([-1.0, -1.0, 2.0, 1.0]))
        pixels = np.zeros(label_map.shape, np.float32) if pixels is None else pixels
        scan = Scan(
            ImageSource((Path("scan.nii"),)), grid, plane, pixels.reshape(-1, *label_map.shape)
        )
        structures = enumerate_structures(names or ["liver", "spleen"])
        self.editor.set_case(scan, label_map, structures, "Jane Doe", point)
        QApplication.processEvents()
        return label_map

    def run_jobs(self):
        while self.jobs:
            work, on_result, on_end = self.jobs.pop(0)
            result = work()
            on_end()
            on_result(result)

    def get_canvas(self, plane="axial"):
        return self.editor.views[plane].canvas

    def press_key(self, key, modifiers=NO_MODIFIER):
        self.qtbot.keyClick(self.editor, key, modifiers)
        QApplication.processEvents()

    def undo(self):
        self.press_key("z", Qt.KeyboardModifier.ControlModifier)

    def redo(self):
        self.press_key("y", Qt.KeyboardModifier.ControlModifier)

    def send_mouse_event(self, widget, event_type, position, button, held_buttons):
        point = QPointF(*np.floor(position))
        QApplication.sendEvent(
            widget, QMouseEvent(event_type, point, point, button, held_buttons, NO_MODIFIER)
        )

    def drag_pointer(self, widget, *positions, button=LEFT_BUTTON):
        """Press at the first of the screen `positions`, and release at the last."""
        types = QEvent.Type
        self.send_mouse_event(widget, types.MouseButtonPress, positions[0], button, button)
        for position in positions[1:]:
            self.send_mouse_event(widget, types.MouseMove, position, NO_BUTTON, button)
        self.send_mouse_event(widget, types.MouseButtonRelease, positions[-1], button, NO_BUTTON)

    def drag_voxels(self, *voxels, plane="axial", button=LEFT_BUTTON):
        canvas = self.get_canvas(plane)
        self.drag_pointer(canvas, *map(canvas.to_screen, voxels), button=button)

    def turn_wheel(self, plane, step_count, position=(50, 50), modifiers=NO_MODIFIER):
        point, angle = QPointF(*position), QPoint(0, round(120 * step_count))
        phase = Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(point, point, QPoint(), angle, NO_BUTTON, modifiers, phase, False)
        QApplication.sendEvent(self.get_canvas(plane), event)

    def set_option(self, option, value):
        field = self.tool_bar.option_controls[option].field
        assert field.isVisible()
        if isinstance(value, bool):
            field.setChecked(value)
        elif isinstance(value, str):
            field.setCurrentText(value)
        else:
            field.setValue(value)

    def grab_canvas(self, plane="axial"):
        return self.to_array(self.get_canvas(plane).grab().toImage())

    @staticmethod
    def to_array(image):
        """Return `image` as (row, column, RGB)."""
        image = image.convertToFormat(QImage.Format.Format_RGBX8888)
        pixels = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8)
        return pixels.reshape(image.height(), image.width(), 4)[..., :3].astype(int)

    def _count_change(self):
        self.change_count += 1


@pytest.fixture
def driver(qtbot):
    return EditorDriver(qtbot)


@pytest.fixture
def label_map(driver):
    """The open mask: a liver, a spleen, and a false piece of spleen on 13 slices."""
    label_map = np.zeros((20, 48, 64), np.uint8)
    label_map[2:18, 6:26, 6:26] = 1
    label_map[4:16, 6:20, 40:56] = 2
    label_map[3:16, 34:40, 44:50] = 2
    return driver.open_case(label_map, point=(10, 24, 32))
