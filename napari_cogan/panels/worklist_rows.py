"""The worklist's filters, and the columns of its tables. A key means the same in both."""

from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.summary import CaseSummary, SliceResult
from cogan.quality.assessment import CaseQuality
from cogan.study.case_states import CaseState, Status
from napari_cogan.panels import review_text
from napari_cogan.reviewing.scoring import WorklistEntry

FLAG_SYMBOL = "\N{BLACK FLAG}"
ALL_FILTER, FLAGGED_FILTER, SAMPLE_FILTER = "All patients", "Flagged", "Random sample"
STATUS_FILTERS: dict[str, set[Status]] = {
    ALL_FILTER: set(Status),
    "Unfinished": {status for status in Status if not status.is_final},
    **{title: {status} for status, title in review_text.STATUS_TITLES.items()},
    FLAGGED_FILTER: {status for status in Status if not status.is_final},
    SAMPLE_FILTER: set(Status),
}
PATIENT_HEADINGS = {
    "case": "Patient",
    "status": "Status",
    "flag": FLAG_SYMBOL,
    "expected_dice": "Exp. Dice",
    "dice": "Dice",
    "compared_dice": "",  # the compared run
    "scored_slices": "Slices",
    "hd95": "HD95",
    "disagreement": "Uncertainty",
    "size": "",  # the size unit
    "trained": "Model saw",
    "note": "Note",
}
MASK_VIEW_COLUMNS = {"case", "status", "dice", "disagreement", "size", "note"}
CALIBRATED_COLUMNS = MASK_VIEW_COLUMNS - {"disagreement"} | {"flag", "expected_dice"}
COMPARISON_COLUMNS = PATIENT_HEADINGS.keys() - {"flag", "expected_dice", "size", "note"}
SLICE_HEADINGS = {
    "case": "Patient",
    "slice": "Slice",
    "dice": "Dice",
    "error_area": "Error area",
    "disagreement_area": "G1 ≠ G2 area",
    "trained": "Model saw",
}
HEADING_TOOLTIPS = {
    "flag": "Flagged: open the patient to see why",
    "expected_dice": "The expected Dice of the patient's worst structure",
    "dice": "The overlap of the two masks that Compare scores, from 0 to 1",
    "scored_slices": "The number of slices that the scores rest on, if not all",
    "hd95": "The error that 95 % of the boundary stays within",
    "disagreement": "From 0 to 1. It rises where G1 and G2 disagree, and where both are unsure.",
    "size": "The size of the current mask",
    "trained": "What training had of this patient or slice: labels, the images alone, or nothing",
    "error_area": "False positives and false negatives, in mm² or pixels",
    "disagreement_area": "The area that only one generator segments, in mm² or pixels",
}
DESCENDING_COLUMNS = {"hd95", "disagreement", "error_area", "disagreement_area"}  # worst first


def select_columns(is_comparing: bool, is_calibrated: bool) -> set[str]:
    """Return the keys of the patient columns to show."""
    mask_view_columns = CALIBRATED_COLUMNS if is_calibrated else MASK_VIEW_COLUMNS
    return COMPARISON_COLUMNS if is_comparing else mask_view_columns


def matches_search(name: str, state: CaseState, text: str) -> bool:
    """Return whether `text` is in the name, note, reason or reader of a case."""
    fields = (name, state.note, state.exclusion_reason, state.reader)
    return any(text.strip().casefold() in field.casefold() for field in fields)


def format_case_row(
    name: str, state: CaseState, entry: WorklistEntry | None, quality: CaseQuality | None
) -> Row:
    """Return all columns of a case. A finished one has no estimates, an excluded one no scores."""
    row: Row = {
        "case": name,
        "status": review_text.STATUS_TITLES[state.status],
        "note": "; ".join(filter(None, (state.exclusion_reason, state.note))) or None,
    }
    if quality and not state.status.is_final:
        row["flag"] = FLAG_SYMBOL if quality.is_flagged else None
        row["expected_dice"] = quality.expected_dice
    if not entry or state.status is Status.EXCLUDED:
        return row
    summary, scores, training_use = entry.summary, entry.summary.scores, entry.summary.training_use
    scored_count = summary.scored_slice_count
    return row | {
        "dice": scores.dice,
        "compared_dice": entry.compared_dice,
        "scored_slices": scored_count if 0 < scored_count < summary.slice_count else None,
        "hd95": scores.hd95,
        "disagreement": summary.disagreement,
        "size": summary.total_size,
        "trained": training_use and review_text.EXPOSURE_TITLES[training_use.exposure],
    }


def format_slice_row(summary: CaseSummary, result: SliceResult) -> Row:
    """Return the columns of one slice of the case of `summary`."""
    training_use = summary.training_use
    return {
        "case": summary.name,
        "slice": result.slice_index,
        "dice": result.dice,
        "error_area": result.error_area,
        "disagreement_area": result.disagreement_area if training_use else None,
        "trained": training_use and review_text.format_exposure(training_use, result.slice_index),
    }
