"""A case's current mask against a second reader's, in the form that the views draw."""

from cogan.evaluation.case_evaluation import CaseEvaluation
from cogan.evaluation.maps import MapKind, RegionKind, Titles
from cogan.evaluation.review import CaseReview
from cogan.io.case import Case
from cogan.study.current_mask import read_current_mask
from cogan.study.runs import Run
from cogan.study.study import Study


def load_reader_review(study: Study, case: Case, run: Run | None, second_reader: str) -> CaseReview:
    """Return the review with the current mask as the prediction, and `second_reader`'s as truth.

    It has no truth if `second_reader` has no mask of `case`.
    """
    mask = read_current_mask(study, case, run)
    stored = study.masks.read_mask(case.name, mask.plane, second_reader)
    evaluation = CaseEvaluation(
        case.name,
        case.grid,
        mask.plane,
        study.structures,
        mask.values,
        stored[1] if stored else None,
        range(1, stored[0].class_count + 1) if stored else (),
    )
    first_reader = "Current mask"
    if info := study.masks.read_info(case.name):
        first_reader = ", ".join(info.editors) or study.states.read_state(case.name).reader
    if first_reader == second_reader:
        first_reader = "Current mask"
    titles: Titles = {
        MapKind.FINAL: first_reader,
        MapKind.TRUTH: second_reader,
        RegionKind.FALSE_POSITIVE: f"{first_reader} only",
        RegionKind.FALSE_NEGATIVE: f"{second_reader} only",
    }
    return CaseReview(evaluation, titles)
