"""Setting a case's status by name, for programs and the command line."""

from cogan.errors import CoganError
from cogan.study import approval
from cogan.study.case_states import Status
from cogan.study.current_mask import has_current_mask, read_current_mask
from cogan.study.readers import get_reader_name
from cogan.study.runs import find_latest_run
from cogan.study.study import Study

STATUS_ACTIONS = ("approved", "excluded", "reopen")


def set_status(
    study: Study, case_name: str, action: str, *, reader: str | None = None, reason: str = ""
) -> None:
    """Approve the current mask of `case_name` under its latest prediction, exclude it or reopen it.

    Args:
        study: The study that has the case.
        case_name: The case to change. One that is already approved keeps its reader and time.
        action: One of `STATUS_ACTIONS`.
        reader: Who makes the change. The default is `get_reader_name()`.
        reason: Why the case is excluded. An exclusion requires it.
    """
    case, reader = study.get_case(case_name), (reader or "").strip() or get_reader_name()
    if action not in STATUS_ACTIONS:
        raise CoganError(f"action must be one of {STATUS_ACTIONS}, got {action!r}.")
    if action == "excluded":
        approval.exclude_case(study, case_name, reason, reader)
    elif action == "reopen":
        approval.reopen_case(study, case_name, reader)
    elif study.states.read_state(case_name).status is not Status.APPROVED:
        if not has_current_mask(study, case, run := find_latest_run(study, case_name)):
            raise CoganError(
                f"{case_name} has no mask to approve. Segment the study first, by opening Review "
                "or with the export command, or import a mask."
            )
        approval.approve_mask(study, read_current_mask(study, case, run), reader)
