import numpy as np
import pytest

from cogan.errors import CoganError
from cogan.study import approval
from cogan.study.current_mask import read_current_mask
from cogan.study.readers import get_reader_name
from napari_cogan import training_prefetcher
from napari_cogan.panels.mask_import_dialog import MaskImportDialog


@pytest.mark.slow
def test_add_scans_imports_a_mask_that_label_shows_and_keeps_frozen(
    user, study, tmp_path, monkeypatch
):
    case, panel = study.training_cases[0], user.dock.label
    expected = study.read_ground_truth(case).values
    panel.controller.set_proposals_enabled(False)
    user.open(study, "Data")
    study = user.workspace.study
    stale_mask = read_current_mask(study, case, None)
    user.dock.data.add_scans([(study.dataset.root / case.label_map).copy_into(tmp_path)])
    user.wait_until(lambda: user.dock.data.findChild(MaskImportDialog))
    user.click(user.dock.data.findChild(MaskImportDialog).import_button)
    assert "Imported 1 mask(s)." in user.messages
    with pytest.raises(CoganError, match="after it was opened"):
        approval.approve_mask(study, stale_mask, "Ada")

    user.dock.show_step("Label")
    user.wait_until_idle()
    user.go_to(case.name, 5)
    assert np.array_equal(panel.painter.layer.data, expected)
    user.dock.show_step("Data")
    mask = read_current_mask(study, case, None)
    mask.values[5] = 0
    approval.approve_mask(study, mask, "Ada")
    user.dock.show_step("Label")
    assert not panel.painter.mask.any() and "is approved" in panel.status_label.text()

    key = user.workspace.slice_key
    user.drag((4, 4), (4, 12))
    user.wait_until(lambda: "kept as a draft" in user.messages)
    user.press("k")
    assert "Reopen it in Review" in user.messages
    user.go_to(study.training_cases[1].name, 2)
    assert user.workspace.case != case and study.labels.list_drafts() == [key]
    approval.reopen_case(study, case.name, "Ada")
    user.go_to(case.name, 5)
    user.press("k")
    assert read_current_mask(study, case, None).values[5, 4, 8] == 1
    assert study.labels.list_versions(key)[0][2] == get_reader_name()

    monkeypatch.setattr(training_prefetcher, "MIN_VOXEL_COUNT", 0)
    user.dock.show_step("Train")
    case_count = len(study.training_cases)
    user.wait_until(lambda: len(list(study.cache_directory.glob("[!.]*.npy"))) == case_count)
