import threading

import numpy as np
import pytest
from labelling_helpers import FIRST_CASE, open_label_step, read_stored_masks
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication

from cogan.editing.mask_edit import MaskEdit
from cogan.editing.tools import TOOLS, Tool

pytestmark = pytest.mark.slow


@pytest.fixture
def may_return(monkeypatch):
    """Register a tool that marks a box on three slices, once the returned event is set."""
    event = threading.Event()

    def mark_box(context):
        event.wait(60)
        return MaskEdit((context.slice_index, 0, 0), np.ones((3, 2, 2), np.uint8))

    monkeypatch.setitem(TOOLS, "mark_box", Tool("Box", "0", "Mark a box", mark_box))
    return event


def test_every_tool_changes_slice_in_one_undo_step(user, blank):
    open_label_step(user, blank)
    for slice_index in (2, 6):
        user.go_to(FIRST_CASE, slice_index)
        user.drag((24, 20), (24, 30))
    user.go_to(FIRST_CASE, 4)
    user.drag((20, 24), (20, 31), (28, 31), (28, 24), (20, 24))
    user.press("[")
    user.drag((40, 10))
    before = user.painter.mask.copy()
    for name, tool in TOOLS.items():
        user.press(tool.key.lower())
        assert not np.array_equal(user.painter.mask, before), name
        user.undo()
        assert np.array_equal(user.painter.mask, before), name


def test_registered_tool_gets_button_and_key_and_yields_to_stroke(may_return, user, blank):
    open_label_step(user, blank)
    user.dock.label.tools.tool_buttons["mark_box"].click()
    user.drag((10, 5), (10, 15))
    may_return.set()
    user.wait_until_idle()
    assert not user.painter.mask[0, 0]
    user.press("0")
    masks = read_stored_masks(blank, FIRST_CASE)
    assert {index: mask[0, 0] for index, mask in masks.items()} == {4: 1, 5: 1, 6: 1}


def test_label_step_handles_wheel_window_presets_and_orientation_letters(user, blank):
    open_label_step(user, blank)
    position, zoom = user.get_screen_position((20, 20)), user.viewer.scene.camera.zoom
    state = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    QApplication.sendEvent(
        user.canvas, QWheelEvent(position, position, QPoint(), QPoint(0, 120), *state, False)
    )
    assert (user.workspace.slice_index, user.viewer.scene.camera.zoom) == (5, zoom)

    assert user.workspace.canvas.window == (-135, 215)
    user.press("q")
    assert user.workspace.canvas.window == (-1200, 200)
    center = user.viewer.scene.camera.center
    user.press("w")
    user.drag((20, 10), (20, 20), (20, 30))
    low, high = user.workspace.canvas.window
    assert high - low > 1500
    assert user.viewer.scene.camera.center == center
    assert not user.painter.mask.any()

    overlays = user.viewer.canvas.overlays
    assert (overlays["cogan_middle_left"].text, overlays["cogan_top_center"].text) == ("R", "A")
    user.viewer.dims.transpose()
    assert not overlays["cogan_middle_left"].visible
