"""The estimated quality of a run's predictions, as calibrated by the study's approved masks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cogan.files import read_json, write_json
from cogan.quality.assessment import CaseQuality, assess_case
from cogan.quality.calibration import Calibration
from cogan.quality.evidence import compute_voxel_size
from cogan.quality.updating import CORRECTION_SCHEMA, Correction, update_calibration
from cogan.study.annotations import apply_annotations
from cogan.study.case_states import Status
from cogan.study.corrections import find_major_changes
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.tasks import Task, process_items


@dataclass(frozen=True)
class StudyQuality:
    """The estimates for the predictions of one run. They describe no later edit of a mask."""

    calibration: Calibration | None  # the model's, updated by the approved masks
    cases: Mapping[str, CaseQuality]  # of the cases with a prediction; empty with no calibration
    approved_names: frozenset[str] = frozenset()
    edited_names: frozenset[str] = frozenset()

    def get_sort_key(self, case_name: str) -> tuple[bool, float]:
        """Return a key that sorts flagged cases first, then by ascending expected Dice."""
        quality = self.cases.get(case_name, CaseQuality(()))
        dice = quality.expected_dice
        return not quality.is_flagged, math.inf if math.isnan(dice) else dice

    def get_size_interval(
        self, case_name: str, class_index: int, size: float
    ) -> tuple[float, float]:
        """Return the 90 % interval around the current `size`. NaN if unknown, or once approved."""
        quality = None if case_name in self.approved_names else self.cases.get(case_name)
        if quality is None or class_index > len(quality.structures):
            return math.nan, math.nan
        is_edited = case_name in self.edited_names
        return quality.structures[class_index - 1].get_size_interval(size, is_edited)


def assess_study(study: Study, run: Run | None) -> Task[StudyQuality]:
    """Return the estimates for the predictions of `run`. Only a newly approved mask is decoded."""
    if not (run and (calibration := run.read_calibration())):
        return StudyQuality(None, {})
    evidence = {name: e for name in study.cases if (e := run.read_evidence(name))}
    corrections = yield from read_corrections(study, run)
    calibration = update_calibration(
        calibration, [(evidence[name], c) for name, c in corrections.items() if name in evidence]
    )
    return StudyQuality(
        calibration,
        {name: assess_case(e, calibration) for name, e in evidence.items()},
        frozenset(study.states.read_case_names(Status.APPROVED)),
        frozenset(study.states.read_case_names(Status.EDITED)),
    )


def read_corrections(study: Study, run: Run) -> Task[dict[str, Correction]]:
    """Return by case name how each mask approved since `run` began differs from its prediction.

    An earlier one is left out: it was trained on, or was approved as another model's output.
    """
    record, approved_names = run.read_record(), study.states.read_case_names(Status.APPROVED)
    corrections, missing_names = {}, []
    for name, info in study.masks.read_infos().items():
        is_new = name in approved_names and info.id > record.newest_mask_id
        if is_new and name in study.cases and run.has_prediction(name):
            path = run.get_comparison_path(name)
            if path.exists() and (c := CORRECTION_SCHEMA.load(read_json(path))).mask_id == info.id:
                corrections[name] = c
            else:
                missing_names.append(name)

    def compare_case(name: str) -> None:
        case = study.cases[name]
        plane = study.get_plane(case)
        if not (stored := study.masks.read_mask(name, plane)):
            return
        info, approved = stored
        predicted = run.read_prediction(name, plane, with_generators=False).mask
        # The reader was shown the prediction under the labels that it was trained on.
        labels = study.labels.read_annotations(name)
        shown = (a for a in labels if a.label_id <= record.newest_label_id)
        apply_annotations(predicted, plane, shown)
        count = min(info.class_count, record.structure_count)
        removed, added = np.zeros((2, 256))
        is_major = False
        for old, new in zip(predicted, approved, strict=True):
            if (is_changed := (old != new) & (old <= count) & (new <= count)).any():
                removed += np.bincount(old[is_changed], minlength=256)
                added += np.bincount(new[is_changed], minlength=256)
                is_major = is_major or bool(find_major_changes(0 * old[None], is_changed[None]))
        sizes = np.array([removed, added]) * compute_voxel_size(case.grid, approved.size)
        removed_sizes, added_sizes = map(tuple, sizes[:, 1 : count + 1].tolist())
        corrections[name] = Correction(info.id, removed_sizes, added_sizes, is_major)
        write_json(run.get_comparison_path(name), CORRECTION_SCHEMA.dump(corrections[name]))

    if missing_names:
        yield from process_items("Comparing approved masks", missing_names, compare_case)
    return corrections
