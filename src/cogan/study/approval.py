"""Saving edited masks, and changing a case's status. Each change is one transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cogan.errors import CoganError
from cogan.io.case import Case
from cogan.io.grid import change_plane
from cogan.study import volume_masks
from cogan.study.case_states import Status, check_not_frozen, read_state, write_status
from cogan.study.corrections import find_contradicted_labels, find_major_changes
from cogan.study.current_mask import CurrentMask
from cogan.study.study import Study
from cogan.study.volume_masks import EncodedMask, compute_slice_checksums


def save_edited_mask(study: Study, mask: CurrentMask, reader: str) -> None:
    """Store `mask`, which `reader` has changed, so that no later run replaces it.

    Raises `CaseFrozenError` if the case is approved or excluded.
    """
    _store_mask(study, mask, Status.EDITED, reader, mask.class_count)


def approve_mask(study: Study, mask: CurrentMask, reader: str) -> None:
    """Store `mask` and freeze it. A structure that was added after its run stays unknown.

    Raises `CaseFrozenError` if the case is already approved or excluded.
    """
    class_count = mask.class_count if mask.run else len(mask.structures)
    _store_mask(study, mask, Status.APPROVED, reader, class_count)


def exclude_case(study: Study, case_name: str, reason: str, reader: str) -> None:
    """Remove `case_name` from all training and statistics. Its mask and labels are kept."""
    if not reason.strip():
        raise CoganError(f"Give a reason for excluding {case_name}.")
    with _lock_database(study) as connection:
        write_status(connection, case_name, Status.EXCLUDED, reader, reason.strip())


def reopen_case(study: Study, case_name: str, reader: str) -> None:
    """Make an approved or excluded case editable again. Its mask does not change."""
    with _lock_database(study) as connection:
        if read_state(connection, case_name).status.is_final:
            info = volume_masks.read_info(connection, case_name)
            status = Status.EDITED if info and info.editors else Status.TO_REVIEW
            write_status(connection, case_name, status, reader)


def discard_edited_mask(study: Study, case_name: str, reader: str) -> None:
    """Delete the stored mask of `case_name`, so that its current mask follows the run again."""
    with _lock_database(study) as connection:
        _delete_edited_mask(connection, case_name, reader)


def revert_edited_mask(study: Study, mask: CurrentMask, reader: str) -> None:
    """Delete the stored mask, since every edit of `mask`, which began from none, is undone."""
    with _lock_database(study) as connection:
        _check_not_stale(connection, study, mask)
        _delete_edited_mask(connection, mask.case.name, reader)


def save_second_reader_mask(study: Study, case: Case, values: np.ndarray, reader: str) -> None:
    """Store the class indices `values`, in the case's plane, as the mask of the second `reader`."""
    if not (reader := reader.strip()):
        raise CoganError("A second reader's mask needs the reader's name.")
    encoded = EncodedMask.from_values(values, study.get_plane(case))
    with _lock_database(study) as connection:
        volume_masks.write_mask(
            connection,
            case.name,
            encoded,
            class_count=len(study.structures),
            editors=[reader],
            second_reader=reader,
        )


def _store_mask(
    study: Study, mask: CurrentMask, status: Status, reader: str, class_count: int
) -> None:
    case_name, run, predicted_checksums = mask.case.name, mask.run, None
    previous = study.masks.read_info(case_name)
    plane = previous.plane if previous else mask.plane  # that of the stored checksums
    values = change_plane(mask.values, mask.plane, plane)
    if stored := study.masks.read_mask(case_name, plane):
        major_indices = find_major_changes(stored[1], values) | stored[0].major_slice_indices
    elif run and run.has_prediction(case_name):
        predicted = run.read_prediction(case_name, plane, with_generators=False).mask
        predicted_checksums = compute_slice_checksums(predicted)
        major_indices = find_major_changes(predicted, values)
    else:
        major_indices = find_major_changes(np.zeros_like(values), values)
    annotations = [
        a for a in study.labels.read_annotations(case_name) if a.label_id <= mask.last_label_id
    ]
    superseded_label_ids = find_contradicted_labels(values, plane, annotations)
    class_count = max(class_count, int(values.max()))
    encoded = EncodedMask.from_values(values, plane)
    editors = [*(previous.editors if previous else ()), *[reader] * (status is Status.EDITED)]
    with _lock_database(study) as connection:
        check_not_frozen(connection, case_name)
        _check_not_stale(connection, study, mask)
        if status is Status.APPROVED:
            _check_no_later_label(connection, mask)
        mask_id = volume_masks.write_mask(
            connection,
            case_name,
            encoded,
            class_count=class_count,
            editors=list(dict.fromkeys(editors)),
            last_label_id=mask.last_label_id,
            predicted_checksums=predicted_checksums,
            major_slice_indices=major_indices,
            superseded_label_ids=superseded_label_ids,
        )
        write_status(connection, case_name, status, reader)
    study.masks.written_ids.add(mask_id)


def _delete_edited_mask(connection: sqlite3.Connection, case_name: str, reader: str) -> None:
    check_not_frozen(connection, case_name)
    volume_masks.delete_mask(connection, case_name)
    write_status(connection, case_name, Status.TO_REVIEW, reader)


def _check_not_stale(connection: sqlite3.Connection, study: Study, mask: CurrentMask) -> None:
    """Raise CoganError if another program has stored this case's mask since `mask` was read."""
    info = volume_masks.read_info(connection, mask.case.name)
    if info is None or mask.stored_mask_id is None or info.id in study.masks.written_ids:
        return
    if info.id != mask.stored_mask_id:
        raise CoganError(
            f"Another program changed the mask of {mask.case.name} after it was opened here, so "
            "this change is not stored. Open the patient again."
        )


def _check_no_later_label(connection: sqlite3.Connection, mask: CurrentMask) -> None:
    query = "SELECT 1 FROM labels WHERE patient = ? AND id > ? AND mask IS NOT NULL"
    if connection.execute(query, (mask.case.name, mask.last_label_id)).fetchone():
        raise CoganError(
            f"A slice of {mask.case.name} was labelled after its mask was opened. Open it again."
        )


@contextmanager
def _lock_database(study: Study) -> Iterator[sqlite3.Connection]:
    with study.database.transaction() as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection
