"""The Train step's description of what a training would use."""

from collections.abc import Sequence

from cogan.study.annotations import SliceKey
from cogan.study.case_states import Status
from cogan.study.study import Study
from cogan.tasks import format_truncated_list


def format_label_summary(study: Study) -> str:
    """Return the counts of the labels and approved masks of `study` that would be trained on."""
    labels, approved_count = study.read_training_labels(), len(study.read_approved_infos())
    case_count = len({label.key.case_name for label in labels})
    empty_count = sum(label.is_empty for label in labels)
    approved_text = f", and {approved_count} approved mask(s)" if approved_count else ""
    return (
        f"{len(labels)} confirmed slices ({empty_count} empty) "
        f"from {case_count} of {len(study.included_cases)} patients{approved_text}."
    )


def list_open_drafts(study: Study) -> list[SliceKey]:
    """Return the drafts of any plane, except those of excluded cases."""
    excluded_names = study.states.read_case_names(Status.EXCLUDED)
    return [key for key in study.labels.list_drafts() if key.case_name not in excluded_names]


def format_draft_notice(study: Study, drafts: Sequence[SliceKey]) -> str:
    """Return the notice that `drafts` are not trained on."""

    def format_key(key: SliceKey) -> str:
        plane = "" if study.is_in_plane(key) else f" {key.plane}"
        return f"{key.case_name}{plane} slice {key.slice_index}"

    names = format_truncated_list(map(format_key, drafts), 2)
    return f"Painted but not confirmed, and so not used: {names}."
