"""The worklist: a row for each patient, with its status and scores, and the worst slices."""

from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QLineEdit, QTabWidget, QWidget

from cogan.evaluation.summary import CaseSummary, rank_slices
from cogan.study.case_states import CaseState, Status
from napari_cogan.panels import review_text, worklist_rows
from napari_cogan.reviewing.estimates import Estimates
from napari_cogan.reviewing.ordering import PriorityOrder
from napari_cogan.reviewing.scoring import Scorer
from napari_cogan.reviewing.session import ReviewSession
from napari_cogan.widgets.basic import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_page,
    create_row,
    create_scroll_area,
)
from napari_cogan.widgets.table import Table
from napari_cogan.workspace import Workspace


class Worklist(QWidget):
    """Lists the states in `session`, the scores in `scorer`, and the `estimates`.

    A calibrated run is listed in a `PriorityOrder`. In any other order, only the user moves rows.
    """

    case_selected = Signal(str, object)  # a case name, and a slice index or None
    order_changed = Signal()

    def __init__(
        self, workspace: Workspace, session: ReviewSession, scorer: Scorer, estimates: Estimates
    ) -> None:
        super().__init__(styleSheet="QTableView, QHeaderView { font-size: 12px; }")
        self._workspace, self._session, self._scorer = workspace, session, scorer
        self._estimates, self._is_comparing = estimates, False
        self._order: PriorityOrder | None = None
        self.progress_label = create_label(wrap=False)
        self.filter_box = create_combo_box(self._apply_filter, worklist_rows.STATUS_FILTERS.items())
        self.search_field = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search_field.textChanged.connect(lambda: self._apply_filter())
        self.worst_first_button = create_button(
            "Worst first",
            self.sort_worst_first,
            "Sort by Dice if every slice has a ground truth, and otherwise by the model's estimate",
        )
        self.patients, self.slices = (
            Table(headings, worklist_rows.HEADING_TOOLTIPS, worklist_rows.DESCENDING_COLUMNS)
            for headings in (worklist_rows.PATIENT_HEADINGS, worklist_rows.SLICE_HEADINGS)
        )
        self.tabs = QTabWidget()
        self.tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for table, title in ((self.patients, "Patients"), (self.slices, "Slices")):
            table.row_activated.connect(
                lambda row: self.case_selected.emit(row["case"], row.get("slice"))
            )
            self.tabs.addTab(table, title)
        filter_row = create_row(self.filter_box, self.search_field, self.worst_first_button)
        filter_row.setStretch(0, 1)
        filter_row.setStretch(1, 1)
        self._filter_page = create_page(filter_row)
        create_column(self, self._filter_page, self.tabs)
        self._refresh_timer = QTimer(self, singleShot=True, interval=300)
        self._refresh_timer.timeout.connect(self.refresh_tables)
        self._filter_timer = QTimer(self, singleShot=True, interval=300)  # not for every keystroke
        self._filter_timer.timeout.connect(self.order_changed)
        self.tabs.currentChanged.connect(lambda: self._on_tab_changed())
        self.patients.horizontalHeader().sectionClicked.connect(lambda: self._set_order(None))
        estimates.run_changed.connect(self._reset_order)
        estimates.changed.connect(self._on_estimates_changed)
        scorer.changed.connect(self._schedule_refresh)
        scorer.finished.connect(self.score_cases)
        session.changed.connect(self._refresh_patients)
        session.case_opened.connect(self.score_cases)

    @property
    def is_busy(self) -> bool:
        """Whether the tables are about to be refreshed."""
        return self._refresh_timer.isActive()

    def reset_study(self) -> None:
        """List the workspace's study in its own order, with no filter."""
        self.patients.set_rows([])
        self.patients.sort_by_key("case")
        self.filter_box.setCurrentIndex(0)
        self.search_field.clear()
        self.refresh_tables()

    def add_page(self, page: QWidget, title: str) -> None:
        """Add `page` as a tab beside the tables."""
        self.tabs.addTab(create_scroll_area(page, margin=4), title)

    def show_page(self, page: QWidget) -> None:
        """Select the tab of `page`."""
        indices = range(self.tabs.count())
        self.tabs.setCurrentIndex(
            next(i for i in indices if self.tabs.widget(i).isAncestorOf(page))
        )

    def set_filter(self, title: str) -> None:
        """List all cases of the filter `title`."""
        self.filter_box.setCurrentText(title)
        self.search_field.clear()
        self._apply_filter()

    def set_comparing(self, is_comparing: bool) -> None:
        """Show the scores and the Slices tab if `is_comparing`, and else the sizes and notes."""
        self._is_comparing = is_comparing
        if self.tabs.isTabVisible(index := self.tabs.indexOf(self.slices)) != is_comparing:
            if is_comparing or self.tabs.currentIndex() == index:
                self.tabs.setCurrentWidget(self.patients)
            self.tabs.setTabVisible(index, is_comparing)
        self._refresh_patients()

    def find_adjacent_case(self, step: int) -> str | None:
        """Return the name in the row that is `step` (1 or -1) from the open case's, if any."""
        names, case = [row["case"] for row in self.patients.rows], self._session.case
        index = names.index(case.name) + step if case and case.name in names else 0
        return names[index] if 0 <= index < len(names) else None

    def find_next_unfinished_case(self) -> str | None:
        """Return the first listed case after the open one that is unfinished, wrapping around."""
        states, open_name = self._session.states, self._session.case and self._session.case.name
        names = self._rotate_names([row["case"] for row in self.patients.rows])
        unfinished = (name for name in names if not states.get(name, CaseState()).status.is_final)
        return next((name for name in unfinished if name != open_name), None)

    def score_cases(self) -> None:
        """Score the included cases that have changed, from the open one on."""
        if study := self._workspace.study:
            listed = self._rotate_names([row["case"] for row in self.patients.rows])
            included = [case.name for case in study.included_cases]
            names = dict.fromkeys([*filter(set(included).__contains__, listed), *included])
            case = self._session.case
            if case and not self._is_comparing and case.name in self._scorer.entries:
                names.pop(case.name, None)  # not after every edit
            self._scorer.score_cases(list(names), self.tabs.currentWidget() is self.slices)

    def sort_worst_first(self) -> None:
        """Sort by Dice if all cases have a complete truth, or else by the best estimate."""
        summaries = self._list_summaries()
        is_complete = all(s.scored_slice_count == s.slice_count for s in summaries)
        has_disagreement = any(summary.disagreement is not None for summary in summaries)
        if self._estimates.quality.calibration and not is_complete:
            self._set_order(PriorityOrder(starts_at_open_case=False))
        else:
            self._refresh_patients()
            self.patients.sort_by_key(
                "disagreement" if has_disagreement and not is_complete else "dice"
            )
            self._set_order(None)
        self.tabs.setCurrentWidget(self.patients)
        self.patients.scrollToTop()

    def refresh_tables(self) -> None:
        """Show the current states and scores."""
        self._refresh_patients()
        if self.tabs.currentWidget() is self.slices:
            rows = [
                worklist_rows.format_slice_row(*pair)
                for pair in rank_slices(self._list_summaries())
            ]
            self.slices.set_rows(rows)
            if self.slices.sort_key is None and rows:
                has_truth = any(row["error_area"] > 0 for row in rows)
                self.slices.sort_by_key("error_area" if has_truth else "disagreement_area")

    def _set_order(self, order: PriorityOrder | None) -> None:
        self._order = order
        self._refresh_patients()
        self.order_changed.emit()

    def _reset_order(self) -> None:
        if self._order:  # it was the previous run's
            self.patients.sort_by_key("case")
        self._order = PriorityOrder() if self._estimates.quality.calibration else None

    def _on_estimates_changed(self) -> None:
        self._refresh_patients()
        if not self._scorer.is_busy:  # each arriving estimate would restart the prefetch
            self.order_changed.emit()

    def _list_names(self, states: dict[str, CaseState], open_name: str | None) -> list[str]:
        """Return the names that pass the filter, in the priority order if there is one."""
        quality, spot_check = self._estimates.quality, self._estimates.spot_check
        title, text = self.filter_box.currentText(), self.search_field.text()
        statuses = worklist_rows.STATUS_FILTERS[title]
        matches = {
            name
            for name, state in states.items()
            if state.status in statuses and worklist_rows.matches_search(name, state, text)
        }
        if title == worklist_rows.FLAGGED_FILTER:
            matches &= {name for name, case in quality.cases.items() if case.is_flagged}
        elif title == worklist_rows.SAMPLE_FILTER:
            matches &= set(spot_check.sample_names if spot_check else ())
        keys = {n: (s.status.is_final, quality.get_sort_key(n)) for n, s in states.items()}
        names = self._order.sort_names(keys, keys.get, open_name) if self._order else states
        # The open case stays listed, so that the next one is well defined.
        return [name for name in names if name in states and (name in matches or name == open_name)]

    def _rotate_names(self, names: list[str]) -> list[str]:
        case = self._session.case
        index = names.index(case.name) if case and case.name in names else 0
        return names[index:] + names[:index]

    def _list_summaries(self) -> list[CaseSummary]:
        states = self._session.states
        return [
            entry.summary
            for name, entry in dict(self._scorer.entries).items()
            if states.get(name, CaseState()).status is not Status.EXCLUDED
        ]

    def _schedule_refresh(self) -> None:
        if not self._refresh_timer.isActive():
            self._refresh_timer.start()

    def _on_tab_changed(self) -> None:
        self.refresh_tables()
        self.score_cases()

    def _apply_filter(self) -> None:
        self._refresh_patients()
        self._filter_timer.start()

    def _refresh_patients(self) -> None:
        study, session, entries = self._workspace.study, self._session, dict(self._scorer.entries)
        states = (
            {name: session.states.get(name, CaseState()) for name in study.cases} if study else {}
        )
        open_name, quality = session.case.name if session.case else None, self._estimates.quality
        keys = worklist_rows.select_columns(self._is_comparing, quality.calibration is not None)
        rows = []
        for name in self._list_names(states, open_name):
            row = worklist_rows.format_case_row(
                name, states[name], entries.get(name), quality.cases.get(name)
            )
            tooltip = review_text.format_case_tooltip(name, states[name])
            rows.append({key: row[key] for key in row.keys() & keys} | {"tooltip": tooltip})
        query = self._scorer.query
        for row in rows:  # the open case is not scored again while it is being edited
            if (
                query
                and session.loaded
                and row["case"] == open_name
                and row.get("size") is not None
            ):
                row["size"] = sum(
                    session.loaded.compute_sizes()[i - 1] for i in query.class_indices
                )
        headings = {
            "compared_dice": f"Run {query.reviews[-1].run.id}" if query and query.reviews else "",
            "size": next((entry.summary.size_unit for entry in entries.values()), ""),
        }
        if self._order:
            self.patients.clear_sort_key()
        (self.patients.set_rows if self._order else self.patients.update_rows)(rows, headings)
        if open_name:
            self.patients.select_case(open_name)
        self.worst_first_button.setEnabled(bool(entries))
        self.progress_label.setText(
            review_text.format_progress(list(states.values()), self._scorer.remaining_count)
        )
