"""Shared steps of the window tests of the Label step."""

from cogan.study.study import Study

FIRST_CASE, SECOND_CASE = "synthetic_01", "synthetic_02"


def open_label_step(user, study):
    """Open `study` in the Label step, at slice 4 of `FIRST_CASE`."""
    user.open(study, "Label")
    user.go_to(FIRST_CASE, 4)


def read_stored_masks(study, case_name):
    """Return the drafts and labels of `case_name` by slice index, as stored on disk."""
    return Study(study.directory).labels.read_slice_masks(case_name, "axial", with_drafts=True)
