"""The mask of a case that is displayed, measured and exported."""

from dataclasses import dataclass

import numpy as np

from cogan.io.case import Case
from cogan.io.grid import Plane
from cogan.io.structures import Structure
from cogan.study.annotations import apply_annotations
from cogan.study.runs import Run
from cogan.study.study import Study


@dataclass(frozen=True, eq=False)
class CurrentMask:
    """The case's stored mask or else a run's prediction, with later confirmed labels on top.

    `values` is uint8, indexed (slice, row, column) in `plane`, and holds 0 for background and the
    1-based index into `structures`. Drafts are not part of it.
    """

    case: Case
    plane: Plane
    structures: tuple[Structure, ...]
    values: np.ndarray
    run: Run | None
    class_count: int  # the size of any later structure is unknown
    last_label_id: int  # of the newest label in `values`
    stored_mask_id: int | None = None  # of the stored mask that was read, or 0 if there was none


def read_current_mask(study: Study, case: Case, run: Run | None) -> CurrentMask:
    """Return the current mask of `case`. With no `run`, unlabelled voxels are background."""
    plane, class_count, applied_label_id = study.get_plane(case), 0, 0
    is_frozen = study.states.read_state(case.name).status.is_final
    values, stored_id = None, 0
    if stored := study.masks.read_mask(case.name, plane):
        info, values = stored
        class_count, applied_label_id, stored_id = info.class_count, info.last_label_id, info.id
    if run and not (stored and is_frozen):
        run_class_count = run.read_record().structure_count
        if values is None or run_class_count > class_count:
            predicted = run.read_prediction(case.name, plane, with_generators=False).mask
            if values is None:
                values = np.ascontiguousarray(predicted)
            else:  # structures that were added after the last edit
                labels = study.labels.read_annotations(case.name)
                apply_annotations(predicted, plane, (a for a in labels if a.is_independent))
                np.copyto(values, predicted, where=(predicted > class_count) & (values == 0))
            class_count = run_class_count
    if values is None:
        values = np.zeros(study.get_shape(case), np.uint8)
    annotations = list(study.labels.read_annotations(case.name, after_id=applied_label_id))
    apply_annotations(values, plane, annotations)
    last_label_id = max(
        (annotation.label_id for annotation in annotations), default=applied_label_id
    )
    return CurrentMask(
        case, plane, study.structures, values, run, class_count, last_label_id, stored_id
    )


def has_current_mask(study: Study, case: Case, run: Run | None) -> bool:
    """Return whether `case` has a stored mask, or a prediction of `run`."""
    is_predicted = run is not None and run.has_prediction(case.name)
    return is_predicted or study.masks.read_info(case.name) is not None
