import threading

import napari
import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication, QOpenGLWidget

from cogan.io.layouts import find_dataset
from cogan.study.create import Setup, create_study
from cogan.tasks import Progress, finish
from napari_cogan.jobs import wait_for_cancelled_jobs

LEFT_BUTTON, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
MOUSE_EVENT_INTERVAL_MS = 25  # vispy and napari both throttle mouse moves


class User:
    """Drives a real napari window with mouse and keyboard events."""

    def __init__(self, qtbot):
        self.qtbot, self.viewer = qtbot, napari.Viewer()
        self.open_dock()
        self.dock.window().setGeometry(0, 0, 1366, 768)
        self.canvas = self.dock.window().findChild(QOpenGLWidget)
        qtbot.waitExposed(self.canvas)

    def open_dock(self):
        self.dock_container, self.dock = self.viewer.window.add_plugin_dock_widget("napari-cogan")
        self.workspace, self.painter = self.dock.workspace, self.dock.label.painter

    def wait_until(self, condition, seconds=60):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=1000 * seconds)

    def open(self, study, step):
        self.dock.data.open([study.directory])
        self.wait_until(lambda: self.workspace.study and self.workspace.case)
        self.dock.show_step(step)
        self.wait_until_idle()

    def go_to(self, name, slice_index):
        self.workspace.show_slice(name, slice_index)
        self.wait_until_idle()

    def wait_until_idle(self):
        def is_busy():
            jobs = map(self.workspace.jobs.get, ("data", "open case", "run tool"))
            return (
                self.dock.label.controller.is_changing_slice
                or self.dock.review.is_busy
                or any(jobs)
            )

        self.wait_until(lambda: not is_busy())

    def open_comparison(self):
        review = self.dock.review
        self.wait_until(lambda: review.isVisible() and review.session.loaded)
        self.click(review.compare_button)
        assert review.results.view_models

    def wait_for_user_jobs(self):
        self.wait_until(lambda: not self.workspace.jobs.get_user_jobs())

    def click(self, widget):
        assert widget.isVisible() and widget.isEnabled()
        self.qtbot.mouseClick(widget, LEFT_BUTTON)
        self.wait_until_idle()

    def click_row(self, table, row):
        position = table.visualRect(table.model().index(row, 0)).center()
        self.qtbot.mouseClick(table.viewport(), LEFT_BUTTON, pos=position)
        self.wait_until_idle()

    def press(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.qtbot.keyClick(self.canvas, key, modifier)
        self.wait_until_idle()

    def undo(self):
        self.press("z", Qt.KeyboardModifier.ControlModifier)

    def get_screen_position(self, pixel):
        camera = self.viewer.scene.camera
        offset = (
            np.multiply(pixel, self.workspace.scan.spacing[1:]) - camera.center[1:]
        ) * camera.zoom
        return QPointF(self.canvas.width() / 2 + offset[1], self.canvas.height() / 2 + offset[0])

    def drag(self, *pixels, button=LEFT_BUTTON, before_release=lambda: None):
        """Drag the mouse through (row, column) `pixels` of the displayed slice."""
        event_types = QEvent.Type
        moves = [(event_types.MouseMove, pixel, NO_BUTTON, button) for pixel in pixels[1:]]
        for event_type, pixel, changed_button, held_buttons in (
            (event_types.MouseButtonPress, pixels[0], button, button),
            *moves,
            (event_types.MouseButtonRelease, pixels[-1], button, NO_BUTTON),
        ):
            if held_buttons == NO_BUTTON:
                before_release()
            position = self.get_screen_position(pixel)
            event = QMouseEvent(
                event_type,
                position,
                position,
                changed_button,
                held_buttons,
                Qt.KeyboardModifier.NoModifier,
            )
            QApplication.sendEvent(self.canvas, event)
            self.qtbot.wait(MOUSE_EVENT_INTERVAL_MS)

    def get_layer(self, name):
        return self.viewer.layers[name]

    def get_visible_layer_names(self):
        return {layer.name for layer in self.viewer.layers if layer.visible}

    @property
    def messages(self):
        return self.dock.messages.text()


class TaskGate:
    """Blocks a task on its worker thread until the test releases it."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def wrap_task(self, create_task, event_index=0):
        def run_task(*arguments, **keywords):
            task = create_task(*arguments, **keywords)
            for _ in range(event_index):
                yield next(task)
            self.reached.set()
            assert self.released.wait(60)
            yield Progress("Released", 0.0)
            return (yield from task)

        return run_task


@pytest.fixture
def gate():
    gate = TaskGate()
    yield gate
    gate.released.set()


@pytest.fixture
def user(qtbot):
    user = User(qtbot)
    yield user
    if user.viewer is not None:
        user.viewer.close()
    wait_for_cancelled_jobs()


@pytest.fixture
def blank(phantoms, tmp_path):
    """A study with no labels, whose masks are a reference."""
    setup = Setup(mask_use="reference")
    return finish(create_study(tmp_path / "blank", finish(find_dataset(phantoms)), setup))
