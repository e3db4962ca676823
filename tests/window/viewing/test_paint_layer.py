import numpy as np
import pytest
from labelling_helpers import FIRST_CASE, SECOND_CASE, open_label_step, read_stored_masks
from qtpy.QtCore import Qt

from cogan.editing.mask_edit import MaskEdit

pytestmark = pytest.mark.slow


def press_redo(user):
    user.press("z", Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier)


def test_paint_layer_disables_box_of_private_brush_overlay(user):
    assert user.viewer.canvas.overlays["_brush_circle"].box is False


def test_undo_and_redo_replay_strokes_and_edits_one_step_each(user, blank):
    open_label_step(user, blank)
    layer = user.painter.layer

    def drag_in_mode(mode, *pixels):
        layer.mode = mode
        user.drag(*pixels)

    actions = [
        lambda: drag_in_mode("paint", (10, 5), (10, 15), (20, 15), (20, 5), (10, 5)),
        lambda: drag_in_mode("fill", (15, 10)),
        lambda: layer.paint_polygon([(4, 30, 5), (4, 30, 15), (4, 40, 10)], 1),
        lambda: drag_in_mode("erase", (15, 2), (15, 10), (15, 18)),
        lambda: user.painter.apply_edit(MaskEdit((3, 0, 30), np.ones((3, 5, 5), np.uint8))),
        lambda: drag_in_mode("paint", (44, 5), (44, 15)),
    ]
    states = [layer.data.copy()]
    for action in actions:
        action()
        assert not np.array_equal(layer.data, states[-1])
        states.append(layer.data.copy())
    user.click(user.dock.label.tools.undo_button)
    for expected in reversed(states[:-1]):
        assert np.array_equal(layer.data, expected)
        user.undo()
    for expected in states[1:]:
        press_redo(user)
        assert np.array_equal(layer.data, expected)
    assert user.painter.save_drafts()
    stored_masks = read_stored_masks(blank, FIRST_CASE)
    assert np.array_equal([stored_masks.pop(index) for index in (3, 4, 5)], states[-1][3:6])
    assert not stored_masks


def test_undo_and_redo_never_change_another_case(user, blank):
    open_label_step(user, blank)
    user.drag((10, 5), (10, 15))
    user.press("e")
    user.drag((10, 8), (10, 9))
    user.drag((10, 12), (10, 13))
    user.undo()
    user.go_to(SECOND_CASE, 4)
    press_redo(user)
    user.undo()
    user.undo()
    assert not user.painter.layer.data.any()
    assert read_stored_masks(blank, FIRST_CASE)[4][10, 13]


def test_undo_and_redo_go_to_modified_slice(user, blank):
    open_label_step(user, blank)
    user.drag((10, 5), (10, 15))
    user.go_to(FIRST_CASE, 7)
    user.undo()
    assert user.workspace.slice_index == 4
    assert not user.painter.mask.any()
    user.go_to(FIRST_CASE, 1)
    press_redo(user)
    assert user.workspace.slice_index == 4
    assert user.painter.save_drafts()
    assert read_stored_masks(blank, FIRST_CASE)[4][10, 5:16].all()


@pytest.mark.parametrize("action", ["delete labels", "delete all", "rename"])
def test_paint_layer_keeps_strokes_when_layer_is_deleted_or_renamed(user, blank, action):
    open_label_step(user, blank)
    user.drag((10, 5), (10, 15))
    if action == "rename":
        user.get_layer("Your labels").name = "mine"
    elif action == "delete labels":
        user.viewer.layers.remove("Your labels")
    else:
        while user.viewer.layers:
            user.viewer.layers.pop(0)
        for _ in range(3):
            user.canvas.repaint()
    user.go_to(SECOND_CASE, 3)
    user.drag((20, 5), (20, 15))
    user.press("k")
    assert list(read_stored_masks(blank, FIRST_CASE)) == [4]
    assert list(blank.read_plane_labels()) == [(SECOND_CASE, "axial", 3)]
    assert len(user.viewer.layers) == 2
