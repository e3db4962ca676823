"""The state of every case, including the writes that are still queued."""

from collections import Counter
from functools import partial

from qtpy.QtCore import QObject, Qt, Signal

from cogan.study.case_states import CaseState
from cogan.study.mask_writer import MaskWriter
from napari_cogan.workspace import Workspace


class StateTracker(QObject):
    """Owns the study's `writer`. `states` shows a write's outcome from when it is queued."""

    changed = Signal()
    case_written = Signal(str)
    _write_ended = Signal(object, str, str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self.writer: MaskWriter  # valid while a study is open
        self.states: dict[str, CaseState] = {}
        self._write_counts: Counter[str] = Counter()  # of queued writes, by case name
        self._write_ended.connect(self._on_write_ended, Qt.ConnectionType.QueuedConnection)

    @property
    def is_writing(self) -> bool:
        """Whether any write is queued. Any thread may read it."""
        return any(list(self._write_counts.values()))

    def reset_study(self) -> None:
        """Start over with the workspace's study. The previous one has been flushed."""
        self.states, self._write_counts = {}, Counter()
        if study := self._workspace.study:
            self.writer = MaskWriter(study, partial(self._write_ended.emit, self._write_counts))
            self.read_states()

    def read_states(self) -> None:
        """Read the stored states, except those of cases with a queued write."""
        if study := self._workspace.study:
            queued = {name: self.states[name] for name in +self._write_counts}
            self.states = study.states.read_states() | queued
            self.changed.emit()

    def expect_write(self, case_name: str, state: CaseState) -> None:
        """Show `state` for `case_name` until its next write has ended."""
        self._write_counts[case_name] += 1
        self.states[case_name] = state
        self.changed.emit()

    def _on_write_ended(self, write_counts: Counter[str], case_name: str, message: str) -> None:
        if message:
            self._workspace.show_warning(f"A change to {case_name} was not saved. {message}")
        if write_counts is self._write_counts:  # otherwise it was another study's
            write_counts[case_name] = max(write_counts[case_name] - 1, 0)
            self._workspace.wrap_with_error_handler(self.read_states)()
            self.case_written.emit(case_name)
