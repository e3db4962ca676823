import numpy as np
import pytest
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QApplication, QMenu

from cogan.editing.mask_edit import MaskEdit
from cogan.io.grid import PLANE_DIRECTIONS, Grid
from napari_cogan.editor import options
from napari_cogan.editor.registry import COMMANDS, MOUSE_TOOLS

BUTTONS = Qt.MouseButton
FALSE_PIECE, FALSE_VOXEL = np.s_[3:16, 34:40, 44:50], (10, 36, 46)


def draw_rectangle(driver, slice_index, top, left, bottom, right):
    """Draw around the axial voxels from (top, left) up to, but excluding, (bottom, right)."""
    driver.turn_wheel("axial", slice_index - driver.editor.point[0])
    corners = (top, left), (top, right), (bottom, right), (bottom, left)
    driver.drag_voxels(*((slice_index, row - 0.5, column - 0.5) for row, column in corners))
    driver.run_jobs()


def choose_from_component_menu(driver, voxel, text):
    driver.drag_voxels(voxel, button=BUTTONS.RightButton)
    (menu,) = (menu for menu in driver.get_canvas().findChildren(QMenu) if menu.isVisible())
    (action,) = (action for action in menu.actions() if action.text() == text)
    driver.qtbot.mouseClick(menu, BUTTONS.LeftButton, pos=menu.actionGeometry(action).center())
    driver.run_jobs()


def test_delete_piece_removes_a_13_slice_blob_in_two_actions(driver, label_map):
    before, expected = label_map.copy(), label_map.copy()
    expected[FALSE_PIECE] = 0
    driver.press_key("r")
    driver.drag_voxels(FALSE_VOXEL)
    driver.run_jobs()
    assert np.array_equal(label_map, expected)
    driver.undo()
    assert np.array_equal(label_map, before)
    driver.press_key("z")
    choose_from_component_menu(driver, FALSE_VOXEL, "Delete this piece of spleen")
    assert np.array_equal(label_map, expected) and driver.change_count == 3


def test_keep_and_give_act_on_the_clicked_piece(driver, label_map):
    before = label_map.copy()
    driver.press_key("o")
    driver.drag_voxels((10, 10, 46))
    driver.run_jobs()
    assert np.count_nonzero(label_map != before) == 13 * 36 and not label_map[FALSE_PIECE].any()
    driver.undo()
    driver.press_key("g")
    driver.drag_voxels(FALSE_VOXEL)
    driver.run_jobs()
    assert (label_map[FALSE_PIECE] == 1).all()
    driver.open_case(label_map, point=FALSE_VOXEL, names=["liver", "<b>R&D"])
    choose_from_component_menu(driver, FALSE_VOXEL, "Give it to <b>R&&D")
    assert np.array_equal(label_map, before)


def test_fill_between_restores_8_slices_from_3(driver):
    slices, rows, columns = np.ogrid[:16, :48, :48]
    radii = 12 - 0.08 * (slices - 7.5) ** 2
    truth = (np.hypot(rows - 24, columns - 20 - slices / 2) <= radii).astype(np.uint8)
    is_missed = (slices >= 4) & (slices < 12) & (columns >= 24) & (truth > 0)
    label_map = driver.open_case(truth * ~is_missed, truth.astype(np.float32))
    driver.press_key("d")
    angles = np.linspace(0, 2 * np.pi, 24)
    for index in (4, 8, 11):
        driver.turn_wheel("axial", index - driver.editor.point[0])
        offsets = radii[index, 0, 0] * np.column_stack([np.sin(angles), np.cos(angles)])
        driver.drag_voxels(*((index, 24 + dy, 20 + index / 2 + dx) for dy, dx in offsets))
    corrected, history = label_map.copy(), driver.state.case.history
    driver.press_key(".")
    driver.run_jobs()
    restored = (label_map > 0) & ~(truth * ~is_missed > 0)
    assert 2 * (restored & is_missed).sum() / (restored.sum() + is_missed.sum()) > 0.9
    assert history.get_key_indices(1, 0) == []
    driver.undo()
    assert np.array_equal(label_map, corrected) and history.get_key_indices(1, 0) == [4, 8, 11]
    driver.undo()
    driver.undo()
    driver.press_key(".")
    assert len(driver.warnings) == 1 and "two or more slices" in driver.warnings[0]
    driver.redo()
    assert history.get_key_indices(1, 0) == [4, 8]


def test_brush_stroke_is_one_undo_step_and_protects_other_structures(driver, label_map):
    before = label_map.copy()
    driver.press_key("b")
    driver.set_option(options.RADIUS, 3)
    driver.drag_voxels((10, 12, 20), (10, 12, 35), (10, 12, 60))
    assert driver.change_count == 1 and (label_map[10, 10:15, 26:40] == 1).all()
    assert np.array_equal(label_map == 2, before == 2)
    assert set(np.argwhere(label_map != before)[:, 0]) == {10}
    painted = label_map.copy()
    driver.turn_wheel("axial", 5)
    driver.undo()
    assert np.array_equal(label_map, before) and driver.editor.point[0] == 10
    modifiers = Qt.KeyboardModifier
    driver.press_key("z", modifiers.ControlModifier | modifiers.ShiftModifier)
    assert np.array_equal(label_map, painted)


def test_sphere_brush_keeps_to_its_radius_and_intensity_range(driver):
    label_map = np.zeros((12, 30, 30), np.uint8)
    slices, rows, columns = np.indices(label_map.shape)
    driver.open_case(label_map, columns.astype(np.float32), point=(6, 15, 15))
    driver.press_key("b")
    driver.set_option(options.RADIUS, 5)
    driver.set_option(options.IS_SPHERE, True)
    driver.set_option(options.IS_LIMITED, True)
    driver.set_option(options.MIN_INTENSITY, 14)
    driver.drag_voxels((6, 15, 15), plane="coronal")
    is_in_sphere = (2 * (slices - 6)) ** 2 + (rows - 15) ** 2 + (columns - 15) ** 2 <= 25
    assert np.array_equal(label_map, is_in_sphere & (columns >= 14))


@pytest.mark.parametrize(
    ("depth", "slices"),
    [("This slice", np.s_[4:5]), ("Nearby slices", np.s_[:10]), ("All slices", np.s_[:])],
)
def test_scissors_cut_the_selected_structure_through_the_range(driver, label_map, depth, slices):
    before, is_inside = label_map.copy(), np.zeros(label_map.shape[1:], bool)
    is_inside[10:16, 20:50] = True
    driver.press_key("x")
    driver.set_option(options.CUT_DEPTH, depth)
    for side, is_cut in (("Inside", is_inside), ("Outside", ~is_inside)):
        driver.set_option(options.CUT_SIDE, side)
        draw_rectangle(driver, 4, 10, 20, 16, 50)
        expected = before.copy()
        expected[slices][(before[slices] == 1) & is_cut] = 0
        assert np.array_equal(label_map, expected)
        driver.undo()


@pytest.mark.parametrize("plane", ["coronal", "sagittal"])
def test_outline_of_clicks_fills_its_polygon_in_any_plane(driver, label_map, plane):
    driver.editor.set_point((10, 30, 32))
    canvas, expected = driver.get_canvas(plane), label_map.copy()
    geometry, index = canvas.plane_geometry, canvas.slice_index
    geometry.get_slice(expected, index)[3:8, 5:20] = 1
    corners = [
        geometry.to_voxel((index, *c)) for c in np.array([(3, 5), (3, 20), (8, 20), (8, 5)]) - 0.5
    ]
    driver.press_key("d")
    for key in (Qt.Key.Key_Escape, Qt.Key.Key_Return):
        for corner in corners:
            driver.drag_voxels(corner, plane=plane)
        assert driver.editor.is_busy and driver.change_count == 0
        driver.press_key(key)
    assert np.array_equal(label_map, expected) and not driver.editor.is_busy


@pytest.mark.parametrize("study_plane", PLANE_DIRECTIONS)
def test_clear_removes_the_named_side(driver, study_plane):
    grid = Grid((7, 7, 7), np.eye(4))  # stored in RAS order
    label_map = np.ones((7, 7, 7), np.uint8)
    driver.open_case(label_map, grid=grid, plane=study_plane, point=(3, 3, 3))
    sides = [("left", "right"), ("posterior", "anterior"), ("below", "above")]
    for axis, names in enumerate(sides):
        for name, expected in zip(names, ([0, 1, 2], [4, 5, 6]), strict=True):
            driver.tool_bar.command_controls[f"clear_{name}"].trigger()
            driver.run_jobs()
            cleared = np.argwhere(grid.to_source(label_map, study_plane) == 0)
            assert np.unique(cleared[:, axis]).tolist() == expected
            driver.undo()
            driver.editor.set_point((3, 3, 3))
    assert label_map.all()


def test_smooth_and_fill_holes_are_one_undo_step_each(driver, label_map):
    label_map[9:11, 14:17, 14:17] = 0
    label_map[10, 15, 26] = 1
    before = label_map.copy()
    for key, voxel, expected in (("h", (10, 15, 15), 1), ("s", (10, 15, 26), 0)):
        driver.press_key(key)
        driver.run_jobs()
        assert label_map[voxel] == expected and np.array_equal(label_map == 2, before == 2)
        driver.undo()
        assert np.array_equal(label_map, before)


def test_read_only_refuses_every_edit_with_its_message(driver, label_map):
    driver.press_key("b")
    driver.drag_voxels((10, 30, 30))
    before = label_map.copy()
    driver.editor.set_read_only("Approved.")
    tools = [tool for tool in MOUSE_TOOLS.values() if tool.is_edit]
    for tool in tools:
        driver.press_key(tool.key.lower())
        driver.drag_voxels((10, 10, 10), (10, 10, 46), FALSE_VOXEL)
    commands = [command for name, command in COMMANDS.items() if name != "locate"]
    for command in commands:
        command.run(driver.state)
    driver.editor.apply_edit(MaskEdit((0, 0, 0), np.zeros_like(label_map)))
    choose_from_component_menu(driver, FALSE_VOXEL, "Delete this piece of spleen")
    assert driver.warnings == ["Approved."] * (len(tools) + len(commands) + 2)
    assert np.array_equal(label_map, before)


def test_running_tool_blocks_edits_and_its_result_skips_the_next_case(driver, label_map):
    before = label_map.copy()
    driver.press_key("r")
    driver.drag_voxels(FALSE_VOXEL)
    driver.press_key("b")
    driver.drag_voxels((10, 30, 30))
    assert driver.editor.is_busy and np.array_equal(label_map, before)
    next_label_map = driver.open_case(before.copy())
    assert not driver.editor.is_busy
    driver.run_jobs()
    assert np.array_equal(label_map, before) and np.array_equal(next_label_map, before)


def test_handle_key_leaves_review_its_keys(driver, label_map):
    for key in (Qt.Key.Key_K, Qt.Key.Key_Return, Qt.Key.Key_N, Qt.Key.Key_P, Qt.Key.Key_C):
        event = QKeyEvent(QEvent.Type.KeyPress, key, Qt.KeyboardModifier.NoModifier)
        assert not driver.editor.handle_key(event)


def test_enter_in_a_number_field_is_consumed(driver, label_map):
    driver.press_key("b")
    control = driver.tool_bar.option_controls[options.RADIUS]
    control.field.selectAll()
    driver.qtbot.keyClicks(control.field, "12")
    event = QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_Return, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(control.field, event)
    assert event.isAccepted() and driver.state.get_option(options.RADIUS) == 12
    assert driver.editor.class_index == 1
