"""The commands that change a study's review: `status` and `import-mask`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cogan.errors import CoganError
from cogan.study.case_states import CaseState
from cogan.study.mask_import import import_case_masks
from cogan.study.readers import get_reader_name
from cogan.study.status import STATUS_ACTIONS, set_status
from cogan.study.study import Study
from cogan.tasks import process_items
from napari_cogan.cli.console import Console
from napari_cogan.study_lock import StudyLock


def add_status_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, metavar="STUDY")
    add("cases", nargs="*", metavar="CASE", help="default: list every case")
    add("--set", choices=STATUS_ACTIONS, dest="action", help="change the status of each CASE")
    add("--reason", default="", metavar="TEXT", help="required with --set excluded")
    add("--note", metavar="TEXT", help="replace the note of each CASE")
    _add_reader_argument(parser)


def add_import_mask_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, metavar="STUDY")
    add("inputs", type=Path, nargs="+", metavar="FILE_OR_FOLDER")
    add("--case", metavar="CASE", help="default: the case that each file is named after")
    add("--second-reader", action="store_true", help="keep the current mask; needs --reader")
    add("--overwrite", action="store_true", help="replace an edited mask or this reader's")
    _add_reader_argument(parser)


def run_status(args: Namespace, console: Console) -> None:
    """Change the status or the note of `args.cases`, if asked, and print their states."""
    study = Study(args.study)
    case_names = [study.get_case(name).name for name in args.cases]
    if args.reason and args.action != "excluded":
        raise CoganError("--reason goes with --set excluded. For other text, give --note.")

    def update_case(case_name: str) -> None:
        if args.action:
            set_status(study, case_name, args.action, reader=args.reader, reason=args.reason)
        if args.note is not None:
            study.states.set_note(case_name, args.note)

    if args.action or args.note is not None:
        if not case_names:
            raise CoganError("Name each CASE that --set or --note should change.")
        with _lock_study(study):
            console.run_task(process_items("Updating", case_names, update_case))
    states = study.states.read_states()
    console.print_table(
        [_format_state(name, states.get(name, CaseState())) for name in case_names or study.cases]
    )


def run_import_mask(args: Namespace, console: Console) -> None:
    """Import the masks in `args.inputs` onto the cases of `args.study`."""
    if args.second_reader and not args.reader:
        raise CoganError("--second-reader needs that reader's name. Give --reader NAME.")
    study = Study(args.study)
    task = import_case_masks(
        study,
        args.inputs,
        reader=args.reader or get_reader_name(),
        as_second_reader=args.second_reader,
        overwrite=args.overwrite,
        case_name=args.case,
    )
    with _lock_study(study):
        print(f"Imported {len(console.run_task(task))} mask(s).")


def _add_reader_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--reader", metavar="NAME", help="default: your name, as in the window")


def _format_state(case_name: str, state: CaseState) -> dict[str, str]:
    return {
        "case": case_name,
        "status": state.status.value,
        "reader": state.reader,
        "time": f"{state.time.astimezone():%Y-%m-%d %H:%M}" if state.time else "",
        "reason": " ".join(state.exclusion_reason.split()),
        "note": " ".join(state.note.split()),
    }


@contextmanager
def _lock_study(study: Study) -> Iterator[None]:
    """Hold the window's lock, since a window may have unsaved edits of the same mask."""
    lock = StudyLock()
    try:
        lock.acquire(study.directory)
    except CoganError:
        raise CoganError(
            f"The study {study.directory} is open in a window. Make the change there, or close it."
        ) from None
    try:
        yield
    finally:
        lock.release()
