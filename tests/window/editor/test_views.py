import numpy as np
import pytest
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QApplication
from scipy.spatial.transform import Rotation

from cogan.io.grid import PLANE_DIRECTIONS, Grid
from cogan.io.structures import get_structure_rgb
from napari_cogan.editor.options import RADIUS

CONTROL, BUTTONS = Qt.KeyboardModifier.ControlModifier, Qt.MouseButton
# The RAS directions toward the right and the bottom of the screen.
SCREEN_DIRECTIONS = {
    "axial": ((-1, 0, 0), (0, -1, 0)),
    "coronal": ((-1, 0, 0), (0, 0, -1)),
    "sagittal": ((0, -1, 0), (0, 0, -1)),
}


def create_oblique_grid(rng):
    """Return an anisotropic grid with permuted and flipped axes, tilted by up to 17 degrees."""
    axes = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3) * rng.uniform(0.8, 2.5, 3)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec(rng.uniform(-0.17, 0.17, 3)).as_matrix() @ axes
    return Grid(tuple(rng.integers(9, 15, 3).tolist()), affine)


def find_bright_center(screen):
    """Return the (x, y) centroid of the bright, gray pixels."""
    return np.argwhere(screen.min(2) > 200).mean(0)[::-1] + 0.5


@pytest.mark.parametrize("seed", range(6))
def test_brush_click_edits_the_voxel_displayed_under_it(driver, seed):
    rng = np.random.default_rng(seed)
    grid, study_plane = create_oblique_grid(rng), list(PLANE_DIRECTIONS)[seed % 3]
    shape = grid.get_view_shape(study_plane)
    for plane in PLANE_DIRECTIONS:
        voxel = tuple(rng.integers(3, np.subtract(shape, 3)).tolist())
        pixels = np.zeros(shape, np.float32)
        pixels[voxel] = 1
        label_map = driver.open_case(np.zeros(shape, np.uint8), pixels, grid, study_plane, voxel)
        canvas = driver.get_canvas(plane)
        # The crosshair leaves the bright voxel, but stays in its slice.
        driver.editor.set_point(np.where(np.arange(3) == canvas.plane_geometry.axis, voxel, 0))
        driver.press_key("b")
        driver.set_option(RADIUS, 0.1)
        if seed >= 3:
            driver.qtbot.mouseClick(driver.editor.views[plane].maximize_button, BUTTONS.LeftButton)
            QApplication.processEvents()
        if seed:
            driver.turn_wheel(plane, rng.uniform(1, 6), canvas.to_screen(voxel), CONTROL)
            driver.drag_pointer(
                canvas, (50, 50), rng.uniform(35, 65, 2), button=BUTTONS.MiddleButton
            )
        QApplication.sendEvent(canvas, QEvent(QEvent.Type.Leave))  # hides the intensity text
        center = find_bright_center(driver.grab_canvas(plane))
        # Qt interpolates in steps of a sixteenth of a voxel.
        assert (
            abs(center - canvas.to_screen(voxel)) < 1 + canvas.viewport.magnification / 16
        ).all()
        position = center + rng.uniform(-0.35, 0.35, 2) * canvas.viewport.magnification
        driver.drag_pointer(canvas, position)
        assert np.argwhere(label_map).tolist() == [list(voxel)]
        driver.state.set_attributes(maximized_plane=None)


def test_brush_click_agrees_with_the_mask_at_its_boundary(driver, label_map):
    driver.turn_wheel("axial", 1.3, (123, 77), CONTROL)
    canvas, screen = driver.get_canvas(), driver.grab_canvas()
    row = int(canvas.to_screen((10, 15, 0))[1])
    first_column = np.flatnonzero((screen[row] == get_structure_rgb(1)).all(1))[0]
    driver.press_key("e")
    driver.set_option(RADIUS, 0.1)
    driver.drag_pointer(canvas, (first_column - 1, row))
    assert driver.change_count == 0
    driver.drag_pointer(canvas, (first_column, row))
    assert driver.change_count == 1 and label_map[10, 15, 6] == 0


@pytest.mark.parametrize("study_plane", PLANE_DIRECTIONS)
def test_views_have_radiological_orientation_and_true_proportions(driver, study_plane):
    grid = Grid((20, 30, 10), np.diag([1.0, 0.5, -3.0, 1.0]))
    indices = np.moveaxis(np.indices(grid.shape), 0, -1)
    world = grid.to_view(indices @ grid.affine[:3, :3].T, study_plane)
    driver.open_case(np.zeros(world.shape[:3], np.uint8), grid=grid, plane=study_plane)
    letters = {"axial": "APRL", "coronal": "SIRL", "sagittal": "SIAP"}
    for plane, directions in SCREEN_DIRECTIONS.items():
        canvas = driver.get_canvas(plane)
        assert canvas.plane_geometry.orientation_letters == letters[plane]
        offset_mm = np.array(directions) @ (world[7, 8, 9] - world[1, 1, 1])
        offset = canvas.to_screen((7, 8, 9)) - canvas.to_screen((1, 1, 1))
        assert offset == pytest.approx(offset_mm * canvas.viewport.scale)
    assert max(PLANE_DIRECTIONS, key=lambda p: driver.get_canvas(p).width()) == study_plane


def test_navigation_links_the_views_and_changes_no_voxel(driver, label_map):
    editor, before = driver.editor, label_map.copy()
    driver.drag_voxels((10, 30, 12))
    assert editor.point == (10, 30, 12)
    driver.turn_wheel("axial", 2)
    driver.turn_wheel("coronal", -0.5)
    driver.turn_wheel("coronal", -0.5)
    assert editor.point == (12, 29, 12)
    driver.drag_voxels((5, 8, 12), plane="sagittal")
    slider = editor.views["axial"].slider
    driver.drag_pointer(slider, (50, 5), (slider.width() + 50, 5))
    assert editor.point == (19, 8, 12)
    driver.press_key(Qt.Key.Key_M)
    assert sum(view.isVisible() for view in editor.views.values()) == 1
    driver.press_key(Qt.Key.Key_M)
    driver.qtbot.mouseDClick(editor.views["coronal"].title_bar, BUTTONS.LeftButton)
    driver.qtbot.mouseRelease(editor.views["coronal"].title_bar, BUTTONS.LeftButton)
    assert [plane for plane, view in editor.views.items() if view.isVisible()] == ["coronal"]
    driver.press_key(Qt.Key.Key_PageUp)
    driver.press_key(Qt.Key.Key_Down)
    assert editor.views["coronal"].title_label.text() == "Coronal   17 / 47"
    driver.run_jobs()
    assert np.flatnonzero(slider.occupied_slices[0]).tolist() == list(range(2, 18))
    driver.press_key("2")
    driver.press_key("l")
    driver.run_jobs()
    assert label_map[editor.point] == 2
    assert np.array_equal(label_map, before) and driver.change_count == 0


def test_space_drag_pans_and_does_not_paint(driver, label_map):
    canvas = driver.get_canvas()
    start = canvas.to_screen((10, 30, 30))
    driver.press_key("b")
    driver.qtbot.keyPress(canvas, Qt.Key.Key_Space)
    driver.drag_pointer(canvas, start, start + 20)
    driver.qtbot.keyRelease(canvas, Qt.Key.Key_Space)
    assert canvas.to_screen((10, 30, 30)) == pytest.approx(start + 20)
    assert driver.change_count == 0
    driver.drag_voxels((10, 30, 30))
    assert driver.change_count == 1


@pytest.mark.parametrize("intensity", [0, 1])
def test_outline_contrasts_with_black_and_white(driver, label_map, intensity):
    driver.open_case(label_map, np.full(label_map.shape, intensity, np.float32))
    driver.state.set_attributes(window=(0.0, 1.0))
    x, y = driver.get_canvas().to_screen((10, 10, 5.5)).astype(int)
    profile = driver.grab_canvas()[y, x - 3 : x + 4]
    assert (profile == get_structure_rgb(1)).all(1).any() and profile.max(1).min() < 70
    driver.press_key("v")
    assert (driver.grab_canvas()[y, x - 3 : x + 4] == 255 * intensity).all()


def test_set_case_keeps_layout_tool_brush_and_only_a_ct_window(driver):
    labels = np.zeros((8, 20, 20), np.uint8)
    ct = np.where(np.indices(labels.shape)[1] < 8, -1000, 40).astype(np.int16)
    driver.open_case(labels, ct)
    for key in "qbm":
        driver.press_key(key)
    driver.set_option(RADIUS, 7)
    driver.open_case(labels, ct)
    assert (
        driver.state.window == (-1200, 200) and driver.tool_bar.preset_box.currentText() == "Lung"
    )
    assert driver.tool_bar.tool_buttons["brush"].isChecked()
    assert driver.state.get_option(RADIUS) == 7
    assert sum(view.isVisible() for view in driver.editor.views.values()) == 1
    canvas = driver.get_canvas(driver.state.maximized_plane)
    driver.drag_pointer(canvas, (50, 50), (150, 100), button=BUTTONS.RightButton)
    low, high = driver.state.window
    assert high - low > 1400 and (low + high) / 2 > -500
    driver.open_case(labels, np.stack([ct + 1000, ct + 3000]))
    assert driver.state.window == (0, 1040)
    driver.qtbot.keyClick(driver.tool_bar.channel_box, Qt.Key.Key_Down)
    assert driver.state.window == (2000, 3040)


def test_radiograph_has_one_view_and_no_volume_tools(driver):
    label_map = np.zeros((1, 60, 50), np.uint8)
    driver.open_case(label_map, grid=Grid.from_radiograph(60, 50), plane="coronal")
    assert [p for p, view in driver.editor.views.items() if view.isVisible()] == ["coronal"]
    assert not driver.editor.views["coronal"].slider.isVisible()
    assert not driver.tool_bar.command_controls["interpolate"].isVisible()
    assert driver.tool_bar.tool_buttons["move"].isChecked()
    driver.editor.set_annotation_lines([((30, 10), (30, 40))], "")
    x, y = driver.get_canvas("coronal").to_screen((0, 30, 25)).astype(int)
    assert driver.grab_canvas("coronal")[y, x].min() > 200
    driver.press_key("b")
    driver.drag_voxels((0, 20, 30), plane="coronal")
    assert label_map[0, 20, 30] == 1
    driver.editor.clear("No patient")
    assert driver.editor.message_label.isVisible() and not driver.tool_bar.isEnabled()


def test_tool_bar_wraps_in_a_narrow_editor(driver, label_map):
    driver.editor.resize(570, 700)
    QApplication.processEvents()
    assert driver.editor.width() == 570
    for button in (*driver.tool_bar.tool_buttons.values(), driver.tool_bar.mask_button):
        if button.isVisible():
            assert button.width() >= button.sizeHint().width()
            assert driver.tool_bar.rect().contains(button.geometry())
