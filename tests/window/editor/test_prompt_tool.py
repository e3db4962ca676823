import numpy as np
import pytest
from prompt_helpers import use_stand_in_model
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

from cogan.prompts import weights
from cogan.study.annotations import SliceKey

SHIFT, RIGHT_BUTTON = Qt.KeyboardModifier.ShiftModifier, Qt.MouseButton.RightButton
ORGAN_BOX = np.s_[3:11, 10:30, 30:50]


@pytest.fixture
def model(monkeypatch, tmp_path):
    return use_stand_in_model(monkeypatch, tmp_path)


@pytest.fixture
def mask(driver, model):
    """The open mask, which misses a bright organ, except for a corner given to the spleen."""
    pixels = np.zeros((14, 48, 64), np.float32)
    pixels[ORGAN_BOX] = 100
    mask = np.zeros(pixels.shape, np.uint8)
    mask[3:11, 10:14, 30:34] = 2
    driver.open_case(mask, pixels, point=(6, 20, 40))
    driver.press_key("a")
    return mask


def wait_for_answers(driver):
    driver.qtbot.waitUntil(lambda: not driver.editor.is_busy, timeout=60_000)


@pytest.mark.parametrize(("plane", "axis"), [("axial", 0), ("coronal", 1), ("sagittal", 2)])
def test_prompt_tool_edits_displayed_slice_of_each_view(driver, mask, plane, axis):
    before, point = mask.copy(), driver.state.point
    corners = np.array([(2, 8, 28), (11, 31, 51)])
    corners[:, axis] = point[axis]
    image_before = driver.grab_canvas(plane)
    driver.drag_voxels(*corners, plane=plane)
    assert (driver.grab_canvas(plane) != image_before).any()  # the box, before its answer
    wait_for_answers(driver)
    expected = np.zeros_like(mask)
    expected[ORGAN_BOX] = 1
    expected = np.where(before, before, expected)
    assert (mask != expected).take(point[axis], axis).sum() <= 4  # resampling rounds the corners
    assert np.array_equal(mask == 2, before == 2)
    assert set(np.nonzero(mask != before)[axis]) == {point[axis]}
    driver.drag_voxels(point, plane=plane, button=RIGHT_BUTTON)
    wait_for_answers(driver)
    assert mask[point] == 0
    driver.undo()
    driver.undo()
    assert np.array_equal(mask, before)


def test_prompt_tool_encodes_ahead_and_drops_prompts_of_closed_case(driver, mask, model):
    prefetcher = driver.state.prompts.prefetcher
    driver.qtbot.waitUntil(lambda: model.encoding_count and not prefetcher.is_busy)
    driver.drag_voxels((6, 20, 40))
    job = driver.prompt_service.jobs.get(driver.state.prompts._job_name)
    next_mask = driver.open_case(np.zeros_like(mask))
    assert job.ended_event.wait(60)
    driver.qtbot.waitUntil(lambda: not prefetcher.is_busy)
    assert not next_mask.any() and 1 not in mask
    assert "cancelled" in driver.warnings[0]


def test_prompt_is_answered_again_if_its_slice_changes_meanwhile(driver, mask):
    driver.drag_voxels((6, 20, 40))
    mask[6, 40:44, 2:6] = 2  # as a proposal that arrives
    wait_for_answers(driver)
    assert mask[6, 20, 40] == 1 and (mask[6, 40:44, 2:6] == 2).all()


def test_carry_leaves_confirmed_slices_of_every_plane(driver, mask):
    case = driver.state.open_case
    sagittal_index = case.geometries["sagittal"].get_slice_index((0, 0, 45))
    keys = [SliceKey(case.name, "axial", 9), SliceKey(case.name, "sagittal", sagittal_index)]
    driver.state.list_confirmed_slices = lambda *_: keys
    driver.drag_voxels((6, 20, 40))
    wait_for_answers(driver)
    before = mask.copy()
    driver.press_key("t")
    assert driver.state.prompt_controls.stop_button.isVisible()
    wait_for_answers(driver)
    assert np.flatnonzero(mask[:, 20, 40]).tolist() == [3, 4, 5, 6, 7, 8]
    assert np.flatnonzero(mask[:, 20, 45]).tolist() == [6]
    assert np.array_equal(mask == 2, before == 2)
    driver.undo()
    assert np.array_equal(mask, before)


def test_carry_between_fills_only_between_corrected_slices(driver, mask):
    for slice_index in (5, 8):
        driver.press_key("t", SHIFT)
        assert "two or more slices" in driver.warnings.pop()
        driver.editor.set_point((slice_index, 20, 40))
        driver.drag_voxels((slice_index, 20, 40))
        wait_for_answers(driver)
    driver.press_key("t", SHIFT)
    wait_for_answers(driver)
    assert np.flatnonzero(mask[:, 20, 40]).tolist() == [5, 6, 7, 8]


def test_stop_keeps_the_slices_carried_so_far(driver, mask, model, gate):
    driver.drag_voxels((6, 20, 40))
    wait_for_answers(driver)
    track_region = model.track_region

    def track_after_release(*arguments):
        gate.reached.set()
        assert gate.released.wait(60)
        return track_region(*arguments)

    model.track_region = track_after_release
    driver.press_key("t")
    assert gate.reached.wait(60)
    driver.state.prompt_controls.stop_button.click()
    gate.released.set()
    wait_for_answers(driver)
    assert np.count_nonzero(mask[:, 20, 40]) == 2


def test_choose_file_installs_it_in_place_of_the_download(driver, label_map, monkeypatch, tmp_path):
    use_stand_in_model(monkeypatch, tmp_path, has_weights=False)
    paths, local_path = [], tmp_path / "prompts.safetensors"
    monkeypatch.setattr(weights, "install_weights", paths.append)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(local_path), ""))
    driver.press_key("a")
    buttons = driver.state.prompt_controls.dialog.buttons()
    assert not paths
    next(button for button in buttons if button.text() == "Choose a file…").click()
    driver.qtbot.waitUntil(lambda: paths == [local_path])
