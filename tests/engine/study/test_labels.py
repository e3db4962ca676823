import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cogan.study.annotations import SliceKey
from cogan.study.database import Database
from cogan.study.labels import LabelStore
from cogan.study.study import Study

EDITS = st.tuples(st.sampled_from(["paint", "confirm"]), st.integers(0, 2), st.integers(0, 2))


def test_confirm_from_two_studies_keeps_both_versions(study):
    other, key = Study(study.directory), next(iter(study.read_plane_labels()))
    masks = [np.tri(48, 40, k, np.uint8) for k in (0, 5)]
    for opened, mask in zip((study, other), masks, strict=True):
        opened.labels.confirm({key: mask})
    newest, older, _ = (
        study.labels.read_mask(label) for label, *_ in study.labels.list_versions(key)
    )
    assert np.array_equal([older, newest], masks)


@pytest.mark.slow
@given(st.lists(EDITS, max_size=10))
def test_label_store_matches_a_dictionary_for_any_edit_sequence(edits):
    confirmed, drafts = {}, {}
    with tempfile.TemporaryDirectory() as directory:
        labels = LabelStore(Database.create(Path(directory, "study.sqlite")))
        for action, slice_index, value in edits:
            key, mask = SliceKey("a", "axial", slice_index), np.full((2, 3), value, np.uint8)
            if action == "paint":
                labels.save_drafts({key: mask})
                drafts[slice_index] = value
                if value == confirmed.get(slice_index, 0):
                    del drafts[slice_index]
            else:
                labels.confirm({key: mask})
                confirmed[slice_index] = value
                drafts.pop(slice_index, None)
        reopened = LabelStore(Database.open(Path(directory)))
        assert {
            k.slice_index: reopened.read_mask(label).max()
            for k, label in reopened.read_labels().items()
        } == confirmed
        assert {key.slice_index for key in reopened.list_drafts()} == drafts.keys()
        masks = reopened.read_slice_masks("a", "axial", with_drafts=True)
        assert {
            slice_index: mask.max() for slice_index, mask in masks.items()
        } == confirmed | drafts


def test_delete_drafts_keeps_labels_and_other_drafts(tmp_path):
    labels = LabelStore(Database.create(tmp_path / "study.sqlite"))
    first, second, third = (SliceKey("a", "axial", index) for index in range(3))
    labels.confirm({first: np.ones((2, 2), np.uint8)})
    labels.save_drafts(dict.fromkeys((first, second), np.full((2, 2), 2, np.uint8)))
    labels.delete_drafts([first, third])
    masks = labels.read_slice_masks("a", "axial", with_drafts=True)
    assert {index: mask.max() for index, mask in masks.items()} == {0: 1, 1: 2}
