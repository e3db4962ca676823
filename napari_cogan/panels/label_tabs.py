"""The Label step's tabs: cases, the stopping criterion, label issues, versions and shortcuts."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QTabWidget

from cogan.assist.stopping_criterion import compute_running_mean, get_stopping_advice
from cogan.io.structures import ORANGE, SKY_BLUE
from cogan.study.annotations import SliceKey
from napari_cogan.labelling_controller import LabellingController
from napari_cogan.viewing.painter import Painter
from napari_cogan.widgets.basic import create_button, create_label, create_page, create_row
from napari_cogan.widgets.plot import Plot
from napari_cogan.widgets.table import Table
from napari_cogan.workspace import Workspace

if TYPE_CHECKING:
    from cogan.assist.label_issues import LabelIssue

LABEL_CHECK_JOB = "check labels"
LABEL_CHECK_PROMPT = "Lists slices that the model strongly contradicts."
CANVAS_SHORTCUTS = {
    "Wheel": "Next or previous slice",
    "Shift + wheel": "Zoom",
    "Right drag": "Window and level, unless drawing",
    "Right click": "With the brush: encircle and fill",
    "Space + drag": "Move the image",
    "B, E, 3, F": "Brush, eraser, polygon, fill",
    "[ and ]": "Brush size",
    "- and =": "Previous or next structure",
    "V": "Hide or show the labels",
    "Ctrl+Z": "Undo (add Shift to redo)",
}


class LabelTabs(QTabWidget):
    """The lower half of the Label step. `shortcut_descriptions` maps each key to its action."""

    def __init__(
        self,
        workspace: Workspace,
        controller: LabellingController,
        painter: Painter,
        shortcut_descriptions: Mapping[str, str],
    ) -> None:
        super().__init__()
        self._workspace, self._controller, self._painter = workspace, controller, painter
        handle_errors = workspace.wrap_with_error_handler
        self.tabBar().setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.case_table = Table({"case": "Patient", "confirmed": "Confirmed", "status": "Status"})
        self.dice_plot, self.advice_label = Plot("Slices confirmed", "Dice"), create_label()
        self.issue_table = Table({"case": "Patient", "slice": "Slice", "reason": "Your label"})
        for table in (self.case_table, self.issue_table):
            table.row_activated.connect(lambda row: workspace.show_slice(row["case"], row["slice"]))
        self.check_button = create_button("Check my labels", handle_errors(self._check_labels))
        self.check_summary_label = create_label(LABEL_CHECK_PROMPT)
        self.issue_page = create_page(
            create_row(self.check_button, self.check_summary_label), self.issue_table
        )
        self.version_table = Table({"time": "Confirmed at", "reader": "By", "content": "Holds"})
        self.version_table.row_activated.connect(handle_errors(self._restore_version))
        self.version_page = create_page(
            create_label("Click a version of this slice to bring it back."), self.version_table
        )
        shortcut_table = Table({"action": "To do this", "key": "Press"})
        descriptions = {**shortcut_descriptions, **CANVAS_SHORTCUTS}
        shortcut_table.set_rows([{"key": k, "action": text} for k, text in descriptions.items()])
        self.addTab(self.case_table, "Patients")
        self.addTab(create_page(self.advice_label, self.dice_plot), "When to stop")
        self.addTab(self.issue_page, "Doubtful")
        self.addTab(self.version_page, "Versions")
        self.addTab(shortcut_table, "Keys")
        self.setStyleSheet("QTabBar::tab { padding: 4px 6px; }")
        for signal in (self.currentChanged, workspace.slice_changed, workspace.labels_changed):
            signal.connect(handle_errors(lambda *_: self._list_versions()))
        workspace.study_changed.connect(self._clear_issues)

    def update_tabs(
        self, confirmed_keys: Collection[SliceKey], draft_keys: Collection[SliceKey]
    ) -> None:
        """List the cases with their `confirmed_keys` and `draft_keys`, and plot the Dice trend."""
        study = self._workspace.study
        assert study
        confirmed_counts = Counter(key.case_name for key in confirmed_keys)
        draft_counts = Counter(key.case_name for key in draft_keys)
        # A click opens the case's last draft or, without one, its last label.
        slice_indices = {key.case_name: key.slice_index for key in (*confirmed_keys, *draft_keys)}
        held_out_names = study.held_out_case_names
        states = study.states.read_states()

        def format_status(name: str) -> str:
            if name in states and states[name].status.is_final:
                return states[name].status.value
            if draft_counts[name]:
                return f"{draft_counts[name]} to confirm"
            if name in held_out_names:
                return "held out"
            return "labelled" if confirmed_counts[name] else "unlabelled"

        self.case_table.set_rows(
            [
                {
                    "case": name,
                    "confirmed": confirmed_counts[name],
                    "status": format_status(name),
                    "slice": slice_indices.get(name),
                }
                for name in study.cases
            ]
        )
        if case := self._workspace.case:
            self.case_table.select_case(case.name, scroll=True)
        counts, scores = np.array(study.labels.read_proposal_scores()).reshape(-1, 2).T.tolist()
        self.dice_plot.set_series("Each proposal", SKY_BLUE, counts, scores, as_markers=True)
        self.dice_plot.set_series("Trend", ORANGE, counts, compute_running_mean(scores))
        self.advice_label.setText(get_stopping_advice(scores))

    def _list_versions(self) -> None:
        study, key = self._workspace.study, self._workspace.slice_key
        if study and self.currentWidget() is self.version_page:
            rows = [
                {
                    "time": time,
                    "reader": reader,
                    "content": "nothing" if label.is_empty else "a mask",
                    "label": label,
                }
                for label, time, reader in (study.labels.list_versions(key) if key else [])
            ]
            self.version_table.set_rows(rows)

    def _restore_version(self, row: Mapping[str, Any]) -> None:
        """Restore the version in `row` as a draft, in one undo step."""
        if (study := self._workspace.study) and row["label"].key == self._workspace.slice_key:
            self._painter.replace_slice(study.labels.read_mask(row["label"]))

    def _check_labels(self) -> None:
        if queue := self._controller.queue:
            self._workspace.jobs.start(
                LABEL_CHECK_JOB,
                lambda _: queue.find_label_issues(),
                self._show_issues,
                on_end=lambda: self.check_summary_label.setText(LABEL_CHECK_PROMPT),
                is_awaited=True,
            )
            self.check_summary_label.setText("Checking…")  # after a replaced job's `ended`

    def _show_issues(self, issues: list[LabelIssue]) -> None:
        rows = [
            {"case": issue.key.case_name, "slice": issue.key.slice_index, "reason": issue.reason}
            for issue in issues
        ]
        self.issue_table.set_rows(rows)
        summary = f"{len(issues)} to look at again." if issues else "None is doubtful."
        self.check_summary_label.setText(summary)

    def _clear_issues(self) -> None:
        self.issue_table.set_rows([])
        self.check_summary_label.setText(LABEL_CHECK_PROMPT)
