import shutil

import pytest
from labelling_helpers import FIRST_CASE, SECOND_CASE, open_label_step
from napari.components import ViewerModel
from napari.layers import Labels
from qtpy.QtCore import Qt

from cogan.editing.tools import TOOLS

pytestmark = pytest.mark.slow


def test_confirm_slice_accepts_unpainted_slice_only_as_empty(user, blank):
    open_label_step(user, blank)
    user.press("k")
    assert "press Y" in user.messages
    user.press("y")
    ((key, label),) = blank.read_plane_labels().items()
    assert key == (FIRST_CASE, "axial", 4) and label.is_empty
    assert user.workspace.slice_key != key
    assert user.messages == ""
    user.press("u")
    assert user.dock.label.status_label.text() == "Confirmed empty."


def test_confirm_slice_as_empty_only_clears_painted_slice_at_first(user, blank):
    open_label_step(user, blank)
    user.drag((10, 5), (10, 15))
    user.press("y")
    assert not (blank.read_plane_labels() or user.painter.mask.any())
    user.undo()
    assert user.painter.mask[10, 10]


def test_next_key_changes_no_label_and_confirm_opens_adjacent_slice(user, blank):
    open_label_step(user, blank)
    user.drag((10, 5), (10, 15))
    user.press("n")
    assert user.workspace.slice_key != (FIRST_CASE, "axial", 4)
    user.press("u")
    assert user.painter.mask[10, 10] and not blank.read_plane_labels()
    user.press("k", Qt.KeyboardModifier.ControlModifier)
    assert user.workspace.slice_key == (FIRST_CASE, "axial", 3)
    order_box = user.dock.label.order_box
    order_box.setCurrentIndex(order_box.findData(-1))
    for expected_index in (2, 1, 0):
        user.press("y")
        assert user.workspace.slice_key == (FIRST_CASE, "axial", expected_index)
    user.press("y")
    assert user.workspace.slice_key not in blank.read_plane_labels()
    assert {key.slice_index for key in blank.read_plane_labels()} == {0, 1, 2, 3, 4}


def test_brush_shortcut_is_the_same_as_in_review(user, blank):
    open_label_step(user, blank)
    layer = user.painter.layer
    preserve_labels = layer.preserve_labels
    user.press("e")
    assert layer.mode == "erase"
    user.press("b")
    assert (layer.mode, layer.preserve_labels) == ("paint", preserve_labels)


def test_shortcuts_collide_neither_with_napari_nor_with_each_other(user):
    keymaps = [ViewerModel.class_keymap, Labels.class_keymap]
    napari_keys = {str(key) for keymap in keymaps for key in keymap}
    assert {"P", "[", "V"} <= napari_keys
    assert not napari_keys & set(user.dock.label.shortcuts)
    expected_keys = [
        *"KYN",
        "Shift+K",
        "Ctrl+K",
        *"UAT",
        "Shift+T",
        *"IWQ",
        *(tool.key for tool in TOOLS.values()),
    ]
    assert list(user.dock.label.shortcuts) == expected_keys


def test_label_panel_reopens_at_last_slice_with_its_draft(user, blank):
    open_label_step(user, blank)
    user.go_to(SECOND_CASE, 7)
    user.drag((10, 5), (10, 15))
    user.viewer.window.remove_dock_widget(user.dock_container)
    user.open_dock()
    user.dock.data.open([blank.directory])
    user.wait_until(lambda: user.painter.layer is not None)
    assert user.workspace.slice_key == (SECOND_CASE, "axial", 7)
    assert user.painter.mask[10, 10]
    assert len(user.viewer.layers) == 2


def test_label_panel_names_unreadable_files_and_labels_other_cases(user, phantoms, tmp_path):
    image_directory = shutil.copytree(phantoms / "imagesTr", tmp_path / "<b>images")
    (image_directory / "empty.nii").write_bytes(b"")
    truncated_path = image_directory / "synthetic_04.nii.gz"
    truncated_path.write_bytes(truncated_path.read_bytes()[:3000])
    user.dock.data.open([image_directory])
    user.wait_until(user.dock.data.setup.isVisible)
    user.wait_until_idle()
    assert "empty.nii cannot be read" in user.messages
    user.click(user.dock.data.setup.start_button)
    assert "Name each structure" in user.messages
    user.workspace.show_warning("Another file is slow to fail.")
    assert "Name each structure" in user.messages
    assert "slow to fail" in user.messages
    user.dock.data.setup.structures.setText("organ, <b>x")
    user.click(user.dock.data.setup.start_button)
    for _ in range(7):
        user.press("y")
    assert "synthetic_04.nii.gz cannot be read" in user.messages
    assert user.dock.label.counter_label.text().startswith("7 /")
