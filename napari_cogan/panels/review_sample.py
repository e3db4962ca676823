"""When to stop checking: drawing a random sample, leading through it, and its bound."""

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QSpinBox, QWidget

from cogan.evaluation.spot_check import DEFAULT_SAMPLE_COUNT
from cogan.study.case_states import CaseState, Status
from napari_cogan.panels.review_navigation import Navigator
from napari_cogan.panels.worklist import Worklist
from napari_cogan.panels.worklist_rows import ALL_FILTER, SAMPLE_FILTER
from napari_cogan.reviewing.estimates import Estimates
from napari_cogan.reviewing.scoring import Scorer
from napari_cogan.reviewing.session import ReviewSession
from napari_cogan.widgets.basic import (
    create_button,
    create_column,
    create_label,
    create_row,
    set_text_or_hide,
)
from napari_cogan.workspace import Workspace

OFFER_TEXT = (
    "Check a random sample of the {count} unflagged patient(s) that are still to review, to learn "
    "how many of the rest may be wrong."
)
PENDING_TEXT = "Approve each, or correct it first, or exclude it. The last two count as wrong."


class SamplePage(QWidget):
    """While a sample is being checked, `worklist` lists only it, so Approve opens its next case."""

    def __init__(
        self,
        workspace: Workspace,
        session: ReviewSession,
        scorer: Scorer,
        estimates: Estimates,
        worklist: Worklist,
        navigator: Navigator,
    ) -> None:
        super().__init__()
        self._workspace, self._session, self._scorer = workspace, session, scorer
        self._estimates, self._worklist, self._navigator = estimates, worklist, navigator
        self._is_leading, guard = False, workspace.wrap_with_error_handler
        self.result_label, self.hint_label = create_label(), create_label()
        self.result_label.setStyleSheet("font-weight: bold;")
        self.count_box = QSpinBox(
            minimum=1, maximum=9999, value=DEFAULT_SAMPLE_COUNT, suffix=" patients"
        )
        self._is_count_chosen = False
        self.count_box.valueChanged.connect(lambda: setattr(self, "_is_count_chosen", True))
        self.draw_button = create_button("Draw a sample", guard(self._draw_sample))
        self.continue_button = create_button("Continue the sample", guard(self._open_sample))
        buttons = create_row(self.draw_button, self.count_box, self.continue_button, None)
        create_column(self, self.result_label, self.hint_label, buttons)
        for signal in (estimates.changed, session.changed, scorer.changed, worklist.order_changed):
            signal.connect(self._update_page)
        estimates.changed.connect(self._end_finished_sample)

    def _draw_sample(self) -> None:
        self.count_box.clearFocus()  # or it would take the K key
        if self._session.flush():  # the population is read from the stored states
            self._estimates.draw_sample(self.count_box.value(), self._open_sample)

    def _open_sample(self) -> None:
        spot_check = self._estimates.spot_check
        if spot_check and spot_check.pending_names and self._navigator.is_active:
            self._is_leading = True
            self._worklist.set_filter(SAMPLE_FILTER)
            names = (row["case"] for row in self._worklist.patients.rows)
            if name := next((name for name in names if name in spot_check.pending_names), None):
                self._navigator.open_case(name)

    def _end_finished_sample(self) -> None:
        spot_check = self._estimates.spot_check
        if self._is_leading and not (spot_check and spot_check.pending_names):
            self._is_leading = False
            if self._worklist.filter_box.currentText() == SAMPLE_FILTER:
                self._worklist.set_filter(ALL_FILTER)
                if spot_check:
                    self._worklist.show_page(self)

    def _update_page(self) -> None:
        spot_check = self._estimates.spot_check
        is_pending = bool(spot_check and spot_check.pending_names)
        hint, available_count = (PENDING_TEXT, 0) if is_pending else self._describe_offer()
        if available_count and not self._is_count_chosen:
            with QSignalBlocker(self.count_box):
                self.count_box.setValue(min(DEFAULT_SAMPLE_COUNT, available_count))
        set_text_or_hide(self.result_label, spot_check.format_text() if spot_check else "")
        set_text_or_hide(self.hint_label, hint)
        self.draw_button.setText("Draw more" if spot_check else "Draw a sample")
        for widget in (self.draw_button, self.count_box):
            widget.setVisible(available_count > 0)
        is_listed = self._worklist.filter_box.currentText() == SAMPLE_FILTER
        self.continue_button.setVisible(is_pending and not is_listed)

    def _describe_offer(self) -> tuple[str, int]:
        """Return what to do next, and how many cases can be drawn."""
        study, quality = self._workspace.study, self._estimates.quality
        if not (study and quality.calibration):
            return "This needs a model with estimates. Train one with the fast recipe.", 0
        statuses = {
            name: self._session.states.get(name, CaseState()).status for name in study.cases
        }
        unfinished = [name for name, status in statuses.items() if not status.is_final]
        flagged = {n for n in unfinished if n in quality.cases and quality.cases[n].is_flagged}
        reminder = f"{len(flagged)} flagged patient(s) still need a check. " if flagged else ""
        if spot_check := self._estimates.spot_check:
            return reminder, spot_check.unchecked_count
        if self._scorer.is_busy and any(name not in quality.cases for name in unfinished):
            return "A sample can be drawn once every patient is segmented.", 0
        count = sum(statuses.get(n) is Status.TO_REVIEW for n in quality.cases.keys() - flagged)
        if not count:
            return f"{reminder}No unflagged patient is left to sample.", 0
        return reminder + OFFER_TEXT.format(count=count), count
