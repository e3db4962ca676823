"""The state that the panels share: the open study, and the displayed case and slice."""

import contextlib
import functools
import sqlite3
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from cogan.assist.diversity import estimate_foreground_position
from cogan.errors import CoganError, log_and_format_error
from cogan.io.case import Case
from cogan.io.scan import Scan
from cogan.study.annotations import SliceKey
from cogan.study.runs import Run
from cogan.study.scan_cache import ScanCache
from cogan.study.study import Study
from napari_cogan.jobs import Jobs
from napari_cogan.prompting.service import PromptService
from napari_cogan.viewing.canvas import Canvas
from napari_cogan.viewing.invariant import ViewInvariant

POSITION_KEY = "place"  # in the study's settings: the `SliceKey` that was last displayed


class Workspace(QObject):
    """The open study, its displayed slice in `viewer`, and the signals for their changes."""

    leaving_case = Signal()
    study_changed = Signal()  # another study, or other structures or another plane
    case_changed = Signal()
    slice_changed = Signal()
    labels_changed = Signal()
    runs_changed = Signal()
    training_changed = Signal()
    step_requested = Signal(str)
    message_posted = Signal(str, str)  # a message and its `MessageKind`

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer, self.jobs, self.canvas = viewer, Jobs(), Canvas(viewer)
        self.prompts = PromptService(self.jobs)
        self.study: Study | None = None
        self.scans: ScanCache | None = None
        self.case: Case | None = None
        self.slice_index = 0
        self.save_label_drafts: Callable[[], bool] = lambda: True  # False keeps the case open
        self.save_mask_edits: Callable[[], bool] = lambda: True
        self._scan: Scan | None = None
        self._is_canvas_covered = False
        self.resumed_run: Run | None = None  # while it trains, and so cannot be reviewed
        self._is_switching_case = False
        self.invariant = ViewInvariant(self.canvas, self._get_displayed_slice_index)
        self.invariant.restored.connect(self._report_restored_view)
        self._position_save_timer = QTimer(self, singleShot=True, interval=1000)
        self._position_save_timer.timeout.connect(self._save_position)
        self.slice_changed.connect(self._position_save_timer.start)
        self.prompts.info_posted.connect(self.show_info)
        self.jobs.error_reported.connect(self.show_warning)
        self.canvas.slider_moved.append(self._on_slider_moved)

    @property
    def scan(self) -> Scan | None:
        """The displayed scan, or None if no case of the study is open."""
        return self._scan if self.case else None

    @property
    def slice_key(self) -> SliceKey | None:
        """The key of the displayed slice, or None if no case of the study is open."""
        scan = self.scan
        return (
            SliceKey(self.case.name, scan.plane, self.slice_index) if self.case and scan else None
        )

    @property
    def position_text(self) -> str:
        """The displayed case, plane and slice, as the user reads them."""
        if not (self.case and (scan := self.scan)):
            return ""
        slice_text = f", {scan.plane} slice {self.slice_index} (0 to {scan.shape[0] - 1})"
        return self.case.name if scan.grid.is_2d else self.case.name + slice_text

    @property
    def is_training(self) -> bool:
        return self.jobs.get("train") is not None

    def show_info(self, message: str) -> None:
        """Show `message` in the dock until the next one. An empty `message` clears it."""
        self.message_posted.emit(message, "info")

    def show_warning(self, message: str, is_persistent: bool = True) -> None:
        """Show `message` until it is dismissed if `is_persistent`, and otherwise until the next."""
        self.message_posted.emit(
            message, "persistent_warning" if is_persistent else "transient_warning"
        )

    def wrap_with_error_handler[T](self, action: Callable[..., T]) -> Callable[..., T | None]:
        """Return `action` wrapped so that an exception is logged, shown and not propagated."""

        @functools.wraps(action)
        def call_action(*arguments: Any) -> T | None:
            try:
                return action(*arguments)
            except Exception as error:
                self.show_warning(
                    log_and_format_error(error), is_persistent=not isinstance(error, CoganError)
                )
                return None

        return call_action

    def save_drafts(self) -> bool:
        """Store Label's strokes and Review's edits, and return whether both succeeded."""
        return all([self.save_label_drafts(), self.save_mask_edits()])

    def set_canvas_covered(self, is_covered: bool) -> None:
        """While `is_covered`, napari's canvas does not follow the case. It then catches up."""
        if self._is_canvas_covered and not is_covered and self.case and self._scan:
            if self.canvas.scan is not self._scan:
                self.canvas.show_scan(self._scan, self.case.name, self.slice_index)
            self.canvas.set_slice_index(self.slice_index)
        self._is_canvas_covered = is_covered
        self.invariant.restore_view()

    def set_slice_index(self, slice_index: int) -> None:
        """Show `slice_index` of the displayed case."""
        if not self._is_canvas_covered:
            self.canvas.set_slice_index(slice_index)
        elif slice_index != self.slice_index:
            self.slice_index = slice_index
            self.slice_changed.emit()

    def open_study(self, study: Study | None) -> bool:
        """Open `study`, or reload it after a change. Return False if the drafts failed to save."""
        if not self.save_drafts():
            return False
        self._save_position()
        self.leaving_case.emit()
        self.jobs.cancel_all()
        self.study, self.scans, self.case = study, ScanCache(study) if study else None, None
        self.study_changed.emit()
        if study and (saved_position := study.get(POSITION_KEY)):
            key = SliceKey(*saved_position)
            self.show_slice(key.case_name, key.slice_index if study.is_in_plane(key) else None)
        return True

    def show_slice(
        self,
        case_name: str,
        slice_index: int | None = None,
        on_shown: Callable[[], object] | None = None,
    ) -> None:
        """Show `case_name` at `slice_index` (None for the middle), and then call `on_shown`.

        A scan that is not cached is read in the background.
        """
        if not (self.study and self.scans):
            return
        case, scans = self.study.cases[case_name], self.scans
        self.jobs.throttle_training()

        def on_scan_loaded(scan: Scan) -> None:
            index = scan.shape[0] // 2 if slice_index is None else slice_index
            if self.show_scan(case, scan, index) and on_shown:
                on_shown()

        self.jobs.cancel("open case")
        if scan := self.scan if case is self.case else scans.get_cached_scan(case):
            on_scan_loaded(scan)
        else:
            self.jobs.start("open case", lambda _: scans.read_scan(case), on_scan_loaded)

    def show_default_case(self) -> None:
        """If no case is open, show a likely foreground slice, preferring a held-out case."""
        if self.study and not self.case and not self.jobs.get("open case"):
            case = self.study.cases[min(self.study.held_out_case_names or self.study.cases)]
            position = estimate_foreground_position(self.study) or 0.5
            self.show_slice(case.name, int(position * self.study.get_shape(case)[0]))

    def save_view_state(self, **view_state: object) -> None:
        """Store `view_state` in the study's settings, and ignore a failure to write."""
        if study := self.study:
            with contextlib.suppress(OSError, sqlite3.Error):  # view state is expendable
                study.set(**view_state)

    def close(self) -> None:
        """Save the drafts and the position, cancel all jobs, and disconnect from the viewer."""
        self.save_drafts()
        self._save_position()
        self.jobs.close()
        self.invariant.disconnect_viewer()
        self.canvas.close()

    def show_scan(self, case: Case, scan: Scan, slice_index: int) -> bool:
        """Show the `scan` of `case` at `slice_index`. Return False if drafts failed to save."""
        self.invariant.restore_view()
        if case is self.case:
            self.set_slice_index(slice_index)
            return True
        if not self.save_label_drafts():
            return False
        self._is_switching_case = True
        try:
            self.leaving_case.emit()
            self.case, self.slice_index = case, min(max(slice_index, 0), scan.shape[0] - 1)
            self._scan = scan
            if self._is_canvas_covered:
                self.canvas.release_scan()
                self.viewer.status = ""  # it names the previous patient
            else:
                self.canvas.show_scan(scan, case.name, slice_index)
            self.case_changed.emit()
            self.set_slice_index(self.slice_index)
        finally:
            self._is_switching_case = False
        self.invariant.restore_view()
        self.slice_changed.emit()
        return True

    def _get_displayed_slice_index(self) -> int | None:
        is_displayed = self.case and not (self._is_switching_case or self._is_canvas_covered)
        return self.slice_index if is_displayed else None

    def _report_restored_view(self, message: str) -> None:
        if message:
            self.show_warning(message, is_persistent=False)

    def _on_slider_moved(self) -> None:
        if self._get_displayed_slice_index() is None or self.invariant.is_restoring:
            return
        if self.canvas.is_slider_valid and self.canvas.slice_index != self.slice_index:
            self.jobs.throttle_training()
            self.slice_index = self.canvas.slice_index
            self.slice_changed.emit()

    def _save_position(self) -> None:
        if key := self.slice_key:
            self.save_view_state(**{POSITION_KEY: key})
