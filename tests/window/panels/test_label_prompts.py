from dataclasses import replace

import numpy as np
import pytest
from labelling_helpers import FIRST_CASE, SECOND_CASE, open_label_step, read_stored_masks
from prompt_helpers import use_stand_in_model
from qtpy.QtCore import Qt

from cogan.study.annotations import SliceKey

pytestmark = pytest.mark.slow


def read_truth(study):
    return study.read_ground_truth(study.cases[FIRST_CASE]).values == 1


def get_center(region):
    return tuple(np.argwhere(region).mean(axis=0).round())


def wait_for_answers(user):
    user.wait_until(lambda: not user.dock.label.prompts.controller.is_busy)


def test_prompt_tool_answers_on_the_prompted_slice_only(user, blank, gate, monkeypatch, tmp_path):
    model = use_stand_in_model(monkeypatch, tmp_path)
    encode_image = model.encode_image
    model.encode_image = lambda image: gate.released.wait(60) and encode_image(image)
    open_label_step(user, blank)
    controller, truth = user.dock.label.prompts.controller, read_truth(blank)
    assert user.dock.label.tools.prompt_button.isChecked()
    camera_center = user.viewer.scene.camera.center

    user.drag(get_center(truth[4]))
    user.go_to(SECOND_CASE, 4)
    assert "cancelled" in user.messages and not controller.is_busy
    user.go_to(FIRST_CASE, 4)
    user.drag(get_center(truth[4]))
    user.undo()
    assert not controller.is_busy

    corners = np.argwhere(truth[4])
    user.drag(corners.min(axis=0) - 1, corners.max(axis=0) + 1)
    user.press("k")
    assert "still working" in user.messages
    user.go_to(FIRST_CASE, 5)
    gate.released.set()
    wait_for_answers(user)
    assert user.painter.save_drafts() and not read_stored_masks(blank, SECOND_CASE)
    ((slice_index, mask),) = read_stored_masks(blank, FIRST_CASE).items()
    assert slice_index == 4 and (mask & truth[4]).sum() > 0.5 * (mask | truth[4]).sum()
    assert user.viewer.scene.camera.center == camera_center

    user.go_to(FIRST_CASE, 4)
    window = user.workspace.canvas.window
    user.drag(
        get_center(truth[4]), np.add(get_center(truth[4]), 3), button=Qt.MouseButton.RightButton
    )
    wait_for_answers(user)
    assert user.painter.mask.sum() < mask.sum() and user.workspace.canvas.window == window
    assert len(controller.get_prompts(user.painter.get_context())) == 2
    user.undo()
    assert np.array_equal(user.painter.mask, mask)
    assert len(controller.get_prompts(user.painter.get_context())) == 1
    user.press("z")
    assert not controller.is_selected


def test_carry_offers_download_then_drafts_unconfirmed_slices(user, blank, monkeypatch, tmp_path):
    use_stand_in_model(monkeypatch, tmp_path, has_weights=False)
    truth = read_truth(blank)
    confirmed = np.eye(*truth.shape[1:], dtype=np.uint8) * 2
    blank.labels.confirm({SliceKey(FIRST_CASE, "axial", 6): confirmed})
    open_label_step(user, blank)
    controls, service = user.dock.label.prompts.controls, user.workspace.prompts

    def answer_dialog(text):
        assert "156 MB" in controls.dialog.text()
        next(button for button in controls.dialog.buttons() if button.text() == text).click()

    user.press("a")
    answer_dialog("Not now")
    user.drag(get_center(truth[4]))
    wait_for_answers(user)
    grown = user.painter.mask.copy()
    assert grown.sum() > 20 and not service.has_weights

    user.press("t")
    answer_dialog("Download")
    user.wait_for_user_jobs()
    assert service.has_weights and not controls.isVisible()
    user.press("t")
    wait_for_answers(user)
    assert user.painter.save_drafts()
    masks = read_stored_masks(blank, FIRST_CASE)
    assert {3, 4, 5} <= {key.slice_index for key in blank.list_plane_drafts()} <= set(range(6))
    assert np.array_equal(masks[4], grown) and np.array_equal(masks[6], confirmed)
    host = user.dock.label.prompts.controller._host
    assert host.find_fixed_slices(user.painter.get_context()).corrected_indices == {4, 6}
    user.undo()
    assert user.painter.save_drafts() and set(read_stored_masks(blank, FIRST_CASE)) == {4, 6}


def test_find_fixed_slices_omits_labels_that_predate_the_structure(user, blank):
    mask = read_truth(blank)[4].astype(np.uint8)
    blank.labels.confirm({SliceKey(FIRST_CASE, "axial", 4): mask})
    blank.add_structure("later")
    open_label_step(user, blank)
    host, context = user.dock.label.prompts.controller._host, user.painter.get_context()
    assert host.find_fixed_slices(context) == ({4}, {0: {4}})
    later_context = replace(context, class_index=len(user.workspace.study.structures))
    assert host.find_fixed_slices(later_context) == (set(), {0: set()})


def test_get_context_has_the_displayed_channel_and_its_window(user, blank):
    open_label_step(user, blank)
    workspace, scan = user.workspace, user.workspace.scan
    two_channels = replace(scan, pixels=np.concatenate([scan.pixels, -scan.pixels]))
    workspace.case = None
    workspace.show_scan(blank.cases[FIRST_CASE], two_channels, 4)
    second_layer = workspace.canvas.channel_layers[1]
    second_layer.visible, second_layer.contrast_limits = True, (-50, 70)
    context = user.painter.get_context()
    assert np.array_equal(context.image, -scan.pixels[0]) and context.display_range == (-50, 70)
