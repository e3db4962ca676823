"""The sentences that the Review step shows about a case and a run."""

from collections import Counter
from collections.abc import Mapping, Sequence

from cogan.evaluation.report import format_value
from cogan.evaluation.review import CaseReview
from cogan.evaluation.rows import format_training_use
from cogan.evaluation.summary import CaseSummary, Exposure, TrainingUse
from cogan.study.annotations import SliceKey
from cogan.study.case_states import CaseState, Status
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.tasks import format_truncated_list
from napari_cogan.reviewing.loading import LoadedCase

STATUS_TITLES = {
    Status.TO_REVIEW: "To review",
    Status.EDITED: "Edited",
    Status.APPROVED: "Approved",
    Status.EXCLUDED: "Excluded",
}
EXPOSURE_TITLES = {
    Exposure.LABELS: "labels",
    Exposure.IMAGES_ONLY: "images",
    Exposure.NONE: "nothing",
}


def format_state(state: CaseState) -> str:
    """Return the status of `state`, with who set it, when and why."""
    text = STATUS_TITLES[state.status]
    if state.time and state.status is not Status.TO_REVIEW:
        text += f" by {state.reader}, {state.time.astimezone():%Y-%m-%d %H:%M}"
    return f"{text}: {state.exclusion_reason}" if state.exclusion_reason else text


def format_case_tooltip(case_name: str, state: CaseState) -> str:
    """Return the full name, state and note of a case, which its row may truncate."""
    return "\n".join(filter(None, (case_name, format_state(state), state.note)))


def format_progress(states: Sequence[CaseState], unscored_count: int) -> str:
    """Return the progress over all `states`, as in "12 of 20 approved, 1 excluded"."""
    counts = Counter(state.status for state in states)
    text = f"{counts[Status.APPROVED]} of {len(states)} approved"
    text += f", {counts[Status.EXCLUDED]} excluded" if counts[Status.EXCLUDED] else ""
    return f"{text}. Scoring: {unscored_count} left" if unscored_count else text


def format_notice(study: Study, run: Run | None, states: Mapping[str, CaseState]) -> str:
    """Return the one thing to know about the whole study, or "" if there is none."""
    if all(states.get(name, CaseState()).status.is_final for name in study.cases):
        return "Every patient is finished. The results table is under Export."
    if not run:
        return "There is no model yet, so a mask holds only what you labelled or imported."
    count = sum(map(len, run.find_label_changes(study)))
    return f"Update model can learn from {count} new or changed slice(s)." if count else ""


def format_drafts(keys: Sequence[SliceKey]) -> str:
    """Return the warning that the drafts at `keys` are not in the mask, or "" without any."""
    slices = format_truncated_list(f"{key.plane} slice {key.slice_index}" for key in keys)
    return f"Painted in Label but not confirmed, and so not in this mask: {slices}." if keys else ""


def format_exposure(training_use: TrainingUse, slice_index: int) -> str:
    """Return what training had of one slice, in the words of `EXPOSURE_TITLES`."""
    if training_use.exposure is Exposure.LABELS:
        return "this label" if slice_index in training_use.slice_indices else "other labels"
    return EXPOSURE_TITLES[training_use.exposure]


def format_provenance(case_review: CaseReview, slice_index: int) -> str:
    """Return what the run was trained on, relative to one slice, or "" for two readers."""
    if not (context := case_review.evaluation.context):
        return ""
    training_use = context.training_use
    if slice_index in training_use.slice_indices:
        text = "Trained on this slice, so its score is optimistic."
    elif training_use.exposure is Exposure.NONE:
        text = "The model never saw this patient."
    elif training_use.exposure is Exposure.IMAGES_ONLY:
        text = "Trained on this patient's images, without labels."
    else:
        text = f"Trained on {format_training_use(training_use)} of this patient, not this one."
    if len(case_review.evaluation.generator_masks) == 1:
        text += "\nThis method has one generator, shown as both G1 and G2."
    return text


def format_truth_coverage(summary: CaseSummary) -> str:
    """Return how many slices the scores of `summary` are based on, and their unit."""
    if not summary.scored_slice_count:
        if summary.disagreement is None:
            return "No mask of this patient."
        return f"None. Uncertainty {summary.disagreement:.2f}: see Errors."
    coverage = f"{summary.scored_slice_count} of {summary.slice_count} slice(s)"
    suffix = ", structure means" if len(summary.structures) > 1 else ""
    return f"{coverage}, {summary.distance_unit}{suffix}"


def format_ratio(loaded: LoadedCase) -> str:
    """Return the cardiothoracic ratio, or "" if it is undefined."""
    ratio = loaded.measurements.cardiothoracic_ratio
    return f"Cardiothoracic ratio {ratio.ratio:.2f}" if ratio else ""


def format_run_comparison(run_ids: Sequence[int], summaries: Sequence[CaseSummary]) -> str:
    """Return the Dice of the two runs that are drawn side by side."""
    left, right = (
        f"run {run_id}, Dice {format_value(summary.scores.dice)}"
        for run_id, summary in zip(run_ids, summaries, strict=True)
    )
    return f"Left: {left}. Right: {right}."
