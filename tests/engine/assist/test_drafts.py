import numpy as np
import pytest

from cogan.assist.drafts import DraftTracker

SHAPE = (10, 48, 40)


@pytest.fixture
def prediction():
    label_map = np.zeros(SHAPE, np.uint8)
    label_map[3:7, 15:30, 20:30] = 1
    return label_map


@pytest.mark.parametrize("slice_index", [4, 8])
def test_save_drafts_deletes_draft_that_equals_proposal(study, prediction, slice_index):
    name = min(study.held_out_case_names)
    tracker = DraftTracker(study, name, "axial")
    label_map = tracker.read_label_map(SHAPE)
    tracker.proposals[slice_index] = label_map[slice_index] = prediction[slice_index]
    label_map[slice_index, 0, 0] = 1
    tracker.save_drafts(label_map, {slice_index})
    assert study.list_plane_drafts() == [(name, "axial", slice_index)]
    label_map[slice_index, 0, 0] = 0
    tracker.save_drafts(label_map, {slice_index})
    assert not (study.list_plane_drafts() or tracker.annotated_indices)
