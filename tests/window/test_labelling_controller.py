import numpy as np
import pytest
from labelling_helpers import read_stored_masks

from cogan.study.annotations import SliceKey
from napari_cogan.labelling_controller import PROPOSAL_JOB

pytestmark = pytest.mark.slow


def test_proposal_is_stored_only_when_accepted_and_never_replaces_draft(user, trained):
    name, draft = min(trained.held_out_case_names), np.eye(48, 40, dtype=np.uint8)
    trained.labels.save_drafts({SliceKey(name, "axial", 4): draft})
    user.open(trained, "Label")
    user.go_to(name, 5)
    user.wait_until(lambda: user.painter.has_unedited_proposal and user.painter.mask.any())
    user.go_to(name, 4)
    timer = user.dock.label.controller._proposal_timer
    user.wait_until(lambda: not (timer.isActive() or user.workspace.jobs.get(PROPOSAL_JOB)))
    assert user.painter.save_drafts()
    assert np.array_equal(user.painter.mask, draft)
    assert not user.painter.layer.data[5].any()
    assert list(read_stored_masks(trained, name)) == [4]

    user.go_to(name, 5)
    user.wait_until(lambda: user.painter.has_unedited_proposal)
    proposal = user.painter.mask.copy()
    user.press("k")
    assert np.array_equal(trained.labels.read_slice_masks(name, "axial")[5], proposal)
    assert trained.labels.read_proposal_scores() == [(24, 1.0)]
    assert trained.read_plane_labels()[name, "axial", 5].is_model_assisted
    user.wait_until(lambda: user.painter.has_unedited_proposal)
    assert not user.dock.messages.persistent_warnings
