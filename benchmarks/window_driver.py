"""A real window for the benchmarks, with input events and timing."""

import resource
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import QEvent, QEventLoop, QPointF, Qt, QTimer
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDockWidget, QOpenGLWidget, QWidget

from napari_cogan.editor.plane_view import SLIDER_MARGIN
from napari_cogan.jobs import wait_for_cancelled_jobs

LEFT_BUTTON, NO_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
NO_MODIFIER, CONTROL = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ControlModifier
POLL_SECONDS, TIMEOUT_SECONDS = 0.002, 1200


def run_event_loop(seconds: float) -> None:
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), Qt.TimerType.PreciseTimer, loop.quit)
    loop.exec()


def print_timings(name: str, timings: Iterable[tuple[float, float]]) -> None:
    """Print the median and maximum duration, and the longest stall, of `measure` results."""
    durations, stalls = zip(*timings, strict=True)
    maximum = f"(max {max(durations):.3f})" if len(durations) > 1 else ""
    print(
        f"{name:46}{np.median(durations):8.3f} s {maximum:12} stall {max(stalls):.3f} s", flush=True
    )


def print_peak_memory() -> None:
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


class WindowDriver:
    """The window as `napari-cogan` opens it. `action_count` counts keys, clicks and strokes."""

    def __init__(self) -> None:
        self.viewer = napari.Viewer()
        container, self.dock = self.viewer.window.add_plugin_dock_widget("napari-cogan")
        self.window = self.dock.window()
        for other_container in set(self.window.findChildren(QDockWidget)) - {container}:
            other_container.hide()
        self.window.setGeometry(0, 0, 1366, 768)
        self.workspace, self.review = self.dock.workspace, self.dock.review
        self.jobs, self.editor = self.workspace.jobs, self.review.editor
        self.canvas = self.window.findChild(QOpenGLWidget)
        self.action_count = 0
        for notification in self.dock.find_notifications():
            notification.close()
        run_event_loop(1)

    def measure(
        self, action: Callable[[], object], is_done: Callable[[], object] = lambda: True
    ) -> tuple[float, float]:
        """Return the seconds from `action` until its result is drawn, and the longest stall."""
        timestamps = [time.perf_counter()]
        action()
        while not is_done():
            is_late = timestamps[-1] - timestamps[0] > TIMEOUT_SECONDS
            if self.dock.messages.persistent_warnings or is_late:
                raise RuntimeError(f"The action failed: {self.dock.messages.text()}")
            timestamps.append(time.perf_counter())
            run_event_loop(POLL_SECONDS)
        if not self.editor.isVisible():
            self.canvas.repaint()
        QApplication.processEvents()
        timestamps.append(time.perf_counter())
        return timestamps[-1] - timestamps[0], float(np.diff(timestamps).max())

    def report(
        self, name: str, action: Callable[[], object], is_done: Callable[[], object] = lambda: True
    ) -> None:
        """Measure `action` once, and print the result under `name`."""
        print_timings(name, [self.measure(action, is_done)])

    def wait_until(self, condition: Callable[[], object]) -> tuple[float, float]:
        return self.measure(lambda: None, condition)

    def wait_for_seconds(self, seconds: float) -> tuple[float, float]:
        deadline = time.perf_counter() + seconds
        return self.wait_until(lambda: time.perf_counter() >= deadline)

    def open_study(self, study_directory: Path) -> tuple[float, float]:
        def is_open() -> object:
            return self.workspace.study and not self.jobs.get("open case")

        return self.measure(lambda: self.dock.data.open([study_directory]), is_open)

    def close(self) -> None:
        self.viewer.close()
        wait_for_cancelled_jobs()

    def press_key(self, key: str, modifier: Qt.KeyboardModifier = NO_MODIFIER) -> None:
        self.action_count += 1
        QTest.keyClick(self.editor if self.editor.isVisible() else self.canvas, key, modifier)

    def click_button(self, button: QWidget) -> None:
        self.action_count += 1
        QTest.mouseClick(button, LEFT_BUTTON)

    def select_step(self, index: int) -> None:
        tab_bar = self.dock.steps.tabBar()
        center = tab_bar.tabRect(index).center()
        self.drag_pointer(tab_bar, [(center.x(), center.y())])

    def drag_pointer(
        self, widget: QWidget, positions: list, pressed: Qt.MouseButton = LEFT_BUTTON
    ) -> None:
        """Press at the first of the (x, y) `positions`, and release at the last."""
        self.action_count += 1
        for event_type, position, button, held_buttons in (
            (QEvent.Type.MouseButtonPress, positions[0], pressed, pressed),
            *((QEvent.Type.MouseMove, xy, NO_BUTTON, pressed) for xy in positions[1:]),
            (QEvent.Type.MouseButtonRelease, positions[-1], pressed, NO_BUTTON),
        ):
            point = QPointF(*np.floor(position))
            event = QMouseEvent(event_type, point, point, button, held_buttons, NO_MODIFIER)
            QApplication.sendEvent(widget, event)

    def drag_voxels(self, voxels: Iterable, plane: str = "axial") -> None:
        """Drag through the (slice, row, column) `voxels` in the editor's view of `plane`."""
        canvas = self.editor.views[plane].canvas
        self.drag_pointer(canvas, [canvas.to_screen(voxel) for voxel in voxels])

    def drag_pixels(self, pixels: Iterable, button: Qt.MouseButton = LEFT_BUTTON) -> None:
        """Drag through the (row, column) `pixels` of the slice on napari's canvas."""
        camera, spacing = self.viewer.scene.camera, self.workspace.scan.spacing[1:]
        offsets = (np.multiply(list(pixels), spacing) - camera.center[1:]) * camera.zoom
        center = np.divide((self.canvas.width(), self.canvas.height()), 2)
        self.drag_pointer(self.canvas, list(center + offsets[:, ::-1]), button)

    def show_axial_slice(self, slice_index: int) -> None:
        """Click the axial slider of the editor at `slice_index`, unless that slice is shown."""
        view = self.editor.views["axial"]
        if view.canvas.slice_index != slice_index:
            fraction = (slice_index + 0.5) / view.canvas.plane_geometry.shape[0]
            x = SLIDER_MARGIN + fraction * (view.slider.width() - 2 * SLIDER_MARGIN)
            self.drag_pointer(view.slider, [(x + 0.5, 8)])

    def save_screenshot(self, path: Path) -> None:
        run_event_loop(0.5)
        self.window.screen().grabWindow(self.window.winId()).save(str(path))
