"""Writes edited masks and status changes on one background thread, in order."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cogan.errors import log_and_format_error
from cogan.memory import copy_mask
from cogan.study import approval
from cogan.study.current_mask import CurrentMask
from cogan.study.study import Study


class _PendingSave(NamedTuple):
    mask: CurrentMask
    reader: str
    is_undone: bool
    is_open: bool


class MaskWriter:
    """A write queue for `study`. A mask or note whose write fails is kept, and `flush` retries it.

    After each write, `on_written` is called on the writer's thread with the case name and an error
    message, which is "" on success.
    """

    def __init__(self, study: Study, on_written: Callable[[str, str], object]) -> None:
        self._study, self._on_written = study, on_written
        self._executor = ThreadPoolExecutor(1, "mask writer")
        self._lock = threading.Lock()
        self._unsaved: dict[str, _PendingSave] = {}
        self._unsaved_notes: dict[str, str] = {}  # only the writer's thread modifies it
        self._last_writes: dict[str, Future[None]] = {}

    def save_mask(
        self, mask: CurrentMask, reader: str, is_undone: bool = False, is_open: bool = False
    ) -> None:
        """Queue the edited `mask`. It supersedes an unwritten mask of the same case.

        With `is_undone`, it equals the case's mask without any edit, so the stored one is deleted.
        With `is_open`, the caller may go on editing it, and must then queue it again.
        """
        with self._lock:
            self._unsaved[mask.case.name] = _PendingSave(mask, reader, is_undone, is_open)
        self._submit(mask.case.name, partial(self._write_unsaved_mask, mask.case.name))

    def approve_mask(self, mask: CurrentMask, reader: str) -> None:
        """Queue the approval of `mask`, which fails if the case's edits cannot be saved."""
        write_edits = partial(self._write_unsaved_mask, mask.case.name)
        approve = partial(approval.approve_mask, self._study, mask, reader)
        self._submit(mask.case.name, write_edits, approve)

    def exclude_case(self, case_name: str, reason: str, reader: str) -> None:
        """Queue the exclusion of `case_name`, which fails if its edits cannot be saved."""
        exclude = partial(approval.exclude_case, self._study, case_name, reason, reader)
        self._submit(case_name, partial(self._write_unsaved_mask, case_name), exclude)

    def reopen_case(self, case_name: str, reader: str) -> None:
        """Queue the reopening of `case_name`, and then the retry of its unsaved mask."""
        reopen = partial(approval.reopen_case, self._study, case_name, reader)
        self._submit(case_name, reopen, partial(self._write_unsaved_mask, case_name))

    def discard_mask(self, case_name: str, reader: str) -> None:
        """Queue the deletion of the case's stored mask or, after a failed write, of that mask."""

        def discard() -> None:
            with self._lock:
                failed = self._unsaved.pop(case_name, None)
            if not failed:
                approval.discard_edited_mask(self._study, case_name, reader)

        self._submit(case_name, discard)

    def set_note(self, case_name: str, note: str) -> None:
        """Queue the `note` of `case_name`."""
        self._submit(case_name, partial(self._write_note, case_name, note))

    def wait_for_case(self, case_name: str) -> None:
        """Block until the queued writes of `case_name` have ended."""
        if future := self._last_writes.get(case_name):
            wait([future])

    def copy_unsaved_mask(self, case_name: str) -> CurrentMask | None:
        """Return a writable copy of the unwritten mask of `case_name`, if there is one."""
        unsaved = self._unsaved.get(case_name)
        return replace(unsaved.mask, values=copy_mask(unsaved.mask.values)) if unsaved else None

    def flush(self) -> bool:
        """Finish the queue, retry the failed masks and notes, and return whether all are stored."""
        wait(self._last_writes.values())
        for case_name in list(self._unsaved):
            self._submit(case_name, partial(self._write_unsaved_mask, case_name))
        for case_name, note in list(self._unsaved_notes.items()):
            self.set_note(case_name, note)
        wait(self._last_writes.values())
        return not (self._unsaved or self._unsaved_notes)

    def _submit(self, case_name: str, *writes: Callable[[], object]) -> None:
        def run_writes() -> None:
            message = ""
            try:
                for write in writes:
                    write()
            except Exception as error:
                message = log_and_format_error(error)
            self._on_written(case_name, message)

        self._last_writes[case_name] = self._executor.submit(run_writes)

    def _write_note(self, case_name: str, note: str) -> None:
        self._unsaved_notes[case_name] = note
        self._study.states.set_note(case_name, note)
        del self._unsaved_notes[case_name]

    def _write_unsaved_mask(self, case_name: str) -> None:
        if unsaved := self._unsaved.get(case_name):
            mask, reader, is_undone, is_open = unsaved
            if is_open:  # copied here, since that would stall the caller for a large volume
                mask = replace(mask, values=copy_mask(mask.values))
            write = approval.revert_edited_mask if is_undone else approval.save_edited_mask
            write(self._study, mask, reader)
            with self._lock:
                if self._unsaved.get(case_name) is unsaved:
                    del self._unsaved[case_name]
