"""The mask that Review has open: loading it, prefetching the next, and saving every change."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import count

from qtpy.QtCore import QObject, QTimer, Signal

from cogan.io.case import Case
from cogan.study.annotations import SliceKey
from cogan.study.case_states import CaseState, Status
from cogan.study.mask_writer import MaskWriter
from cogan.study.readers import get_reader_name
from cogan.study.runs import Run
from napari_cogan.editor.mask_editor import MaskEditor
from napari_cogan.prompting.host import select_confirmed_keys
from napari_cogan.reviewing.loading import MAX_RETAINED_SCAN_BYTES, LoadedCase, MaskMeasurements
from napari_cogan.reviewing.prefetching import CasePrefetcher
from napari_cogan.reviewing.states import StateTracker
from napari_cogan.workspace import Workspace

MEASURE_JOB = "measure mask"
SAVE_DELAY_MS = 400


class ReviewSession(QObject):
    """Connects `editor` to the study. `states` already shows the writes that are still queued."""

    changed = Signal()  # the open case, its measurements, or any state
    case_opened = Signal()
    case_written = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace, self._job_ids = workspace, count()
        self.editor = MaskEditor(
            self._run_in_background,
            partial(workspace.show_warning, is_persistent=False),
            workspace.prompts,
        )
        self.editor.state.list_confirmed_slices = self._list_confirmed_slices
        self.get_next_case_name: Callable[[], str | None] = lambda: None
        self.reader, self._tracker = get_reader_name(), StateTracker(workspace)
        self._prefetcher = CasePrefetcher(workspace, self._on_loaded, self._on_load_failed)
        self.case: Case | None = None  # also while it is loading, or if it failed to load
        self.loaded: LoadedCase | None = None
        self._slice_index: int | None = None
        self._is_modified = False
        self._unsaved_note: str | None = None
        self._save_timer = QTimer(self, singleShot=True, interval=SAVE_DELAY_MS)
        self._save_timer.timeout.connect(self._save_when_idle)
        self.editor.mask_changed.connect(self._on_mask_changed)
        self._tracker.changed.connect(self.changed)
        self._tracker.case_written.connect(self.case_written)
        workspace.save_mask_edits = self.flush

    @property
    def run(self) -> Run | None:
        """The run from which unedited masks are taken."""
        return self._prefetcher.run

    @property
    def writer(self) -> MaskWriter:
        """The open study's write queue."""
        return self._tracker.writer

    @property
    def states(self) -> dict[str, CaseState]:
        """The state of each case that has one, by name."""
        return self._tracker.states

    @property
    def state(self) -> CaseState:
        """The state of the open case."""
        return self.states.get(self.case.name, CaseState()) if self.case else CaseState()

    @property
    def is_busy_with_volumes(self) -> bool:
        """Whether a case is being loaded or written. Any thread may read it."""
        return self._prefetcher.loading_case is not None or self._tracker.is_writing

    @property
    def is_busy(self) -> bool:
        """Whether anything is being loaded, edited, measured or written."""
        is_measuring = self._workspace.jobs.get(MEASURE_JOB) is not None
        is_editing = self._save_timer.isActive() or self.editor.is_busy
        return self.is_busy_with_volumes or is_measuring or is_editing

    def reset_study(self) -> None:
        """Start over with the workspace's study. The previous one has been flushed."""
        self.close_case()
        self._prefetcher.set_run(None)
        self._tracker.reset_study()

    def set_run(self, run: Run | None) -> None:
        """Take unedited masks from `run`, and open the open case again if that is a change."""
        if run != self.run:
            case = self.case
            self.close_case()
            self._prefetcher.set_run(run)
            if case:
                self.open_case(
                    case.name, self._workspace.slice_index if self._workspace.case is case else None
                )

    def wait_for_writes(self, case_name: str) -> None:
        """Block until the queued writes of `case_name` have ended. Any thread may call it."""
        self.writer.wait_for_case(case_name)

    def read_states(self) -> None:
        """Read the stored states, except those of cases with a queued write."""
        self._tracker.read_states()

    def open_case(self, case_name: str, slice_index: int | None = None) -> None:
        """Open `case_name` at `slice_index`, by default inside its largest structure."""
        study = self._workspace.study
        assert study
        self._release_mask()
        self.case, self._slice_index = study.cases[case_name], slice_index
        self._workspace.jobs.throttle_training()
        self._workspace.jobs.cancel("open case")
        if prefetched := self._prefetcher.pop_case(self.case):
            self._show_case(prefetched)
        else:
            self.editor.clear(f"Opening {case_name}…")
            self._prefetcher.start_loading(self.case, self.writer)
            self.changed.emit()

    def close_case(self) -> None:
        """Queue any edits, and release the open and the prefetched case."""
        self._release_mask()
        self._prefetcher.cancel_loading()
        self.case = None
        self.editor.clear()

    def prefetch_next_case(self) -> None:
        """Load the case of `get_next_case_name` once the open one is loaded, and drop any other."""
        workspace, name = self._workspace, self.get_next_case_name()
        prefetcher = self._prefetcher
        is_prefetched = prefetcher.prefetched and prefetcher.prefetched.mask.case.name == name
        if workspace.study and workspace.scans and self.loaded and not is_prefetched:
            prefetcher.prefetched = None
            if name:
                prefetcher.start_loading(workspace.study.cases[name], self.writer)
            else:
                prefetcher.cancel_loading()
                workspace.scans.get_cached_scan(self.loaded.mask.case)  # so that it is evicted last
                workspace.scans.trim_scans(MAX_RETAINED_SCAN_BYTES)

    def approve_case(self) -> None:
        """Freeze the open mask. The editor is read-only from here on, so no copy is needed."""
        assert self.loaded
        self._save_edits(is_open=False)
        self._expect_write(self._create_state(Status.APPROVED))
        self.writer.approve_mask(self.loaded.mask, self.reader)

    def exclude_case(self, reason: str) -> None:
        """Exclude the open case for `reason`."""
        self._save_edits(is_open=False)
        name = self._expect_write(self._create_state(Status.EXCLUDED, reason))
        self.writer.exclude_case(name, reason, self.reader)

    def reopen_case(self) -> None:
        """Make the open case editable, once that has been written."""
        self.writer.reopen_case(name := self._expect_write(self.state), self.reader)
        if (
            self.loaded
            and self.run
            and self.loaded.mask.class_count < len(self.loaded.mask.structures)
        ):
            self.open_case(name, self._workspace.slice_index)  # `run` may add structures to it

    def discard_edits(self) -> None:
        """Delete the stored mask of the open case, and open it again."""
        self._is_modified = False
        name = self._expect_write(self._create_state(Status.TO_REVIEW))
        self.writer.discard_mask(name, self.reader)
        self.open_case(name, self._workspace.slice_index)

    def set_note(self, note: str) -> None:
        """Store `note` for the open case, together with the next edits."""
        self._unsaved_note = note
        self._save_timer.start()

    def queue_edits(self) -> None:
        """Queue the open mask now, if it has unsaved edits."""
        self._save_edits(is_open=True)

    def flush(self) -> bool:
        """Block until all edits are written, and return whether that succeeded."""
        self.queue_edits()
        return not self._workspace.study or self.writer.flush()

    def _run_in_background(
        self, work: Callable[[], object], on_result: Callable, on_end: Callable[[], object]
    ) -> None:
        name = f"edit mask {next(self._job_ids)}"
        self._workspace.jobs.start(
            name, lambda _: work(), on_result, on_end=on_end, is_awaited=True
        )

    def _list_confirmed_slices(self, case_name: str, class_index: int) -> list[SliceKey]:
        assert self._workspace.study
        labels = self._workspace.study.labels.read_labels()
        return select_confirmed_keys(labels.values(), case_name, class_index)

    def _on_loaded(self, loaded: LoadedCase) -> None:
        if loaded.mask.case is self.case:
            self._show_case(loaded)
        else:
            self._prefetcher.prefetched = loaded

    def _on_load_failed(self, case: Case) -> None:
        if case is self.case:
            self.editor.clear(f"{case.name} could not be opened.")
            self.changed.emit()

    def _show_case(self, loaded: LoadedCase) -> None:
        mask, point = loaded.mask, loaded.start_point
        if self._slice_index is not None:
            point = (self._slice_index, *point[1:])
        if not self._workspace.show_scan(mask.case, loaded.scan, point[0]):
            return self._on_load_failed(mask.case)
        self.loaded = loaded
        self.editor.set_case(loaded.scan, mask.values, mask.structures, mask.case.name, point)
        self.changed.emit()
        self.prefetch_next_case()
        self.case_opened.emit()

    def _release_mask(self) -> None:
        self.editor.set_read_only("")  # closes an open stroke
        self._save_edits(is_open=False)
        self._workspace.jobs.cancel(MEASURE_JOB)
        self.loaded = None

    def _on_mask_changed(self) -> None:
        self._is_modified = True
        self._save_timer.start()

    def _save_when_idle(self) -> None:
        if self.editor.is_busy:
            self._save_timer.start()
        else:
            self.queue_edits()

    def _save_edits(self, is_open: bool) -> None:
        self._save_timer.stop()
        note, self._unsaved_note = self._unsaved_note, None
        if self.case and note is not None:
            self.writer.set_note(self._expect_write(replace(self.state, note=note)), note)
        if not (self._is_modified and self.loaded):
            return
        self._is_modified, mask = False, self.loaded.mask
        is_undone = self.loaded.was_unedited and not self.editor.state.open_case.history.step_count
        self._expect_write(self._create_state(Status.TO_REVIEW if is_undone else Status.EDITED))
        self.writer.save_mask(mask, self.reader, is_undone, is_open)
        self._workspace.jobs.start(
            MEASURE_JOB, lambda _: MaskMeasurements.from_mask(mask), self._on_measured
        )

    def _on_measured(self, measurements: MaskMeasurements) -> None:
        assert self.loaded
        self.loaded = replace(self.loaded, measurements=measurements)
        self.changed.emit()

    def _create_state(self, status: Status, reason: str = "") -> CaseState:
        return CaseState(status, self.reader, datetime.now(UTC), reason, self.state.note)

    def _expect_write(self, state: CaseState) -> str:
        """Show `state` for the open case until its next write has ended, and return its name."""
        assert self.case
        self._tracker.expect_write(self.case.name, state)
        return self.case.name
