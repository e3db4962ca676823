"""Holding patients out of the first part of a training, and what their labels then decide."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from cogan.inference.postprocessing_selection import LabelledPrediction, LabelledSlice
from cogan.inference.resizing import resize_labels
from cogan.io.grid import change_plane
from cogan.io.structures import IGNORE
from cogan.quality.fitting import CalibrationCase
from cogan.study.annotations import SliceKey
from cogan.study.approved_labels import ApprovedLabel
from cogan.study.split import TrainingSplit
from cogan.training.pools import LabelledPool
from cogan.training.segmented_cases import SegmentedCase

VALIDATION_FRACTION = 0.2  # of the labelled patients
MAX_PATIENT_COUNT = 30
MAX_HELD_OUT_FRACTION = 0.35  # of the slices that show any one structure
MIN_PATIENT_COUNT = 2  # that should show each structure


class CaseLabels(NamedTuple):
    """All labels of a case, at the working size in its prediction plane."""

    values: np.ndarray  # (slice, row, column), with IGNORE where there is no label
    is_class_known: np.ndarray  # (slice, structure)


def select_validation_patients(
    split: TrainingSplit, pool: LabelledPool, keys: Sequence[SliceKey], seed: int
) -> tuple[str, ...]:
    """Return about a fifth of the labelled patients, among whom each structure should occur.

    `keys` are those of the slices of `pool`. Labels from approved masks cannot validate.
    """
    has_structure = pool.soft_labels.numpy()[:, :-1].any((2, 3))
    slice_counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(split.structures), int))
    candidates = set()
    for key, row in zip(keys, has_structure, strict=True):
        slice_counts[patient := split.cases[key.case_name].patient] += row
        if not isinstance(split.labels[key], ApprovedLabel):
            candidates.add(patient)
    target_count = min(math.ceil(VALIDATION_FRACTION * len(candidates)), MAX_PATIENT_COUNT)
    remaining_counts = MAX_HELD_OUT_FRACTION * has_structure.sum(0)
    order = np.random.default_rng(seed).permutation(sorted(candidates)).tolist()
    selected, patient_counts = list[str](), np.zeros(len(split.structures), int)
    for patient in order:
        counts = slice_counts[patient]
        is_needed = (counts > 0) & (patient_counts < MIN_PATIENT_COUNT)
        if (len(selected) < target_count or is_needed.any()) and (counts <= remaining_counts).all():
            selected.append(patient)
            remaining_counts, patient_counts = (
                remaining_counts - counts,
                patient_counts + (counts > 0),
            )
    return tuple(selected)


def read_case_labels(
    split: TrainingSplit, segmented: SegmentedCase, is_trained_on: bool
) -> CaseLabels | None:
    """Return the labels of `segmented`, or None if it has none.

    Those of an approved mask count only if the patient `is_trained_on`, and so calibrates nothing.
    """
    keys = [
        key
        for key, label in split.labels.items()
        if key.case_name == segmented.case.name
        and (is_trained_on or not isinstance(label, ApprovedLabel))
    ]
    if not keys:
        return None
    values = np.full(segmented.mask.shape, IGNORE, np.uint8)
    is_class_known = np.ones((len(values), len(split.structures)), bool)
    for key in keys:
        unknown_columns = [index - 1 for index in split.labels[key].unknown_classes]
        if key.plane == segmented.plane:
            is_class_known[key.slice_index, unknown_columns] = False
        elif unknown_columns:
            continue
        view, mask = change_plane(values, segmented.plane, key.plane), split.read_mask(key)
        mask = resize_labels(mask, view.shape[1:])
        slice_count = segmented.case.grid.get_view_shape(key.plane)[0]
        view[int((key.slice_index + 0.5) * len(view) / slice_count)] = mask
    return CaseLabels(values, is_class_known)


def pair_with_labels(
    segmented: SegmentedCase, labels: CaseLabels, held_out_patients: Collection[str]
) -> LabelledPrediction:
    """Return `segmented` as `select_postprocessing_steps` takes it."""
    slices = [
        LabelledSlice(i, labels.values[i], frozenset(np.flatnonzero(~labels.is_class_known[i]) + 1))
        for i in np.flatnonzero((labels.values != IGNORE).any((1, 2))).tolist()
    ]
    is_held_out = segmented.case.patient in held_out_patients
    return LabelledPrediction(segmented.mask, segmented.confidence, slices, is_held_out)


def measure_case(
    segmented: SegmentedCase, labels: CaseLabels | None, held_out_patients: Collection[str]
) -> CalibrationCase:
    """Return the evidence of the post-processed `segmented`, and its errors on `labels`."""
    accumulator, patient = segmented.accumulator, segmented.case.patient
    return CalibrationCase(
        patient,
        accumulator.measure_case(segmented.mask, segmented.feature_slices),
        accumulator.compare_with_labels(segmented.mask, *labels) if labels else None,
        patient in held_out_patients,
    )
