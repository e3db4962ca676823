"""Step 4: checking, editing and approving the mask of every patient."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QButtonGroup, QMainWindow, QOpenGLWidget, QTableView, QWidget

from cogan.study.runs import Run, list_runs
from napari_cogan.panels import review_text
from napari_cogan.panels.case_controls import IMPORT_JOB, CaseControls
from napari_cogan.panels.comparison import ComparisonControls
from napari_cogan.panels.exports import ExportButton
from napari_cogan.panels.figure_export import FigureExport
from napari_cogan.panels.review_navigation import Navigator
from napari_cogan.panels.review_reader import create_reader_field
from napari_cogan.panels.review_report import ReportPage
from napari_cogan.panels.review_sample import SamplePage
from napari_cogan.panels.train_report import ReportCache
from napari_cogan.panels.worklist import Worklist
from napari_cogan.reviewing.estimates import Estimates
from napari_cogan.reviewing.keys import TEXT_FIELD_TYPES, KeyFilter
from napari_cogan.reviewing.scoring import Scorer
from napari_cogan.reviewing.session import ReviewSession
from napari_cogan.viewing.results import Results
from napari_cogan.widgets.basic import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_page,
    create_row,
    set_combo_items,
    set_text_or_hide,
)
from napari_cogan.widgets.cover import Cover
from napari_cogan.workspace import Workspace


class ReviewPanel(QWidget):
    """Shows the open mask in the editor, or its comparison views on napari's canvas."""

    def __init__(
        self, workspace: Workspace, continue_training: Callable[[Run], object], reports: ReportCache
    ) -> None:
        super().__init__()
        self._workspace, guard = workspace, workspace.wrap_with_error_handler
        self._is_active = self.is_comparing = False
        self._runs: list[Run] = []  # newest first
        self._canvas_widget: QWidget | None = None
        session = self.session = ReviewSession(workspace)
        self.editor, self.results = session.editor, Results(workspace, session.wait_for_writes)
        self.scorer = Scorer(
            workspace, lambda: session.is_busy_with_volumes or self.results.is_loading
        )
        estimates = self.estimates = Estimates(workspace)
        worklist = self.worklist = Worklist(workspace, session, self.scorer, estimates)
        navigator = self.navigator = Navigator(workspace, session, self.results, worklist)
        self.controls = CaseControls(workspace, session, estimates, navigator.open_adjacent_case)
        self.report = ReportPage(reports, estimates, worklist)
        self.sample = SamplePage(workspace, session, self.scorer, estimates, worklist, navigator)
        worklist.add_page(self.report, "Model")
        worklist.add_page(self.sample, "When to stop")
        self.comparison = ComparisonControls(workspace, self.results)
        self.mask_button, self.compare_button = (
            create_button(text, guard(partial(self.set_comparing, is_comparing)), tooltip)
            for text, is_comparing, tooltip in (
                ("Edit mask", False, "Check and edit the current mask (C)"),
                ("Compare", True, "G1, G2, errors, distances, 3D, and second readers (C)"),
            )
        )
        mode_group = QButtonGroup(self)
        for button in (self.mask_button, self.compare_button):
            button.setCheckable(True)
            button.setMinimumWidth(80)
            mode_group.addButton(button)
        self.run_box = create_combo_box(guard(self._select_run))
        self.notice_label = create_label(role="notice")
        self.reader_field = create_reader_field(workspace, session)
        self.retrain_button = create_button(
            "Update model",
            guard(lambda: continue_training(self._runs[self.run_box.currentIndex()])),
            "Train this model for one more minute on all labels and approved masks, as a new run",
        )
        self.export = ExportButton(workspace, lambda: self.scorer.query)
        self.export.before_export = workspace.save_drafts
        self.figure = FigureExport(self.export, workspace, self.editor, self.results)
        self._notice_page = create_page(self.notice_label)  # below the rows, which must not move
        reader_label = create_label("Reader", wrap=False)
        layout = create_column(
            self,
            # All controls are above the worklist, which shrinks when a message appears.
            create_row(reader_label, self.reader_field, self.retrain_button, self.export),
            create_row(self.mask_button, self.compare_button, self.run_box),
            *(self.report.failure_banner, self.controls, self.comparison, worklist.progress_label),
            *(self.worklist, self._notice_page),
            margin=6,
        )
        layout.setStretchFactor(self.worklist, 1)
        actions = dict.fromkeys(
            (Qt.Key.Key_K, Qt.Key.Key_Return, Qt.Key.Key_Enter), guard(self.controls.approve_case)
        ) | {
            Qt.Key.Key_N: guard(partial(navigator.open_adjacent_case, 1)),
            Qt.Key.Key_P: guard(partial(navigator.open_adjacent_case, -1)),
            Qt.Key.Key_U: guard(self.controls.structures.show_next_location),
            Qt.Key.Key_C: guard(lambda: self.set_comparing(not self.is_comparing)),
        }
        self._keys = KeyFilter(self, actions, self._forward_key, self._focus_image)
        session.case_written.connect(guard(self._on_case_written))
        for signal in (self.scorer.changed, session.case_opened, session.case_written):
            signal.connect(lambda *_: estimates.request_update())
        self.controls.case_finished.connect(self.report.dismiss_report)
        self.controls.case_finished.connect(navigator.open_next_unfinished_case)
        self.controls.mask_view_requested.connect(guard(partial(self.set_comparing, False)))
        self.controls.mask_imported.connect(guard(self._on_mask_imported))
        self.comparison.query_changed.connect(guard(self._update_query))
        self.worklist.case_selected.connect(lambda: self._focus_image_after_click())
        workspace.study_changed.connect(self._on_study_changed)
        workspace.runs_changed.connect(self._on_runs_changed)
        self._on_study_changed()

    @property
    def is_busy(self) -> bool:
        """Whether a case is being loaded, drawn, edited or saved. Scoring is `scorer.is_busy`."""
        is_importing = self._workspace.jobs.get(IMPORT_JOB) is not None
        return self.session.is_busy or self.results.is_busy or is_importing

    def attach_to_window(self, window: QMainWindow) -> None:
        """Lay the editor over the canvas of napari's `window`, and watch its keys."""
        if not self._canvas_widget:
            self._canvas_widget = window.centralWidget().findChild(QOpenGLWidget)
            Cover(self.editor, window.centralWidget())
            widgets = [window, self, self.editor, self._canvas_widget]
            fields = [
                f for each in (self, self.editor) for f in each.findChildren(TEXT_FIELD_TYPES)
            ]
            self._keys.watch_widgets([*widgets, *fields, *self.findChildren(QTableView)])
            self._update_display()

    def set_active(self, is_active: bool) -> None:
        """Open the workspace's case if this step `is_active`, and else save and close it."""
        if is_active == self._is_active:
            return
        self._is_active = self._keys.is_enabled = self.navigator.is_active = is_active
        self.is_comparing = False
        self.report.set_active(is_active)
        if not is_active:
            self.session.close_case()
            self.session.flush()
        self._update_display()
        if is_active:
            self.session.read_states()
            self._list_choices()
            if not self.scorer.query:
                self._update_query()
            self.navigator.open_first_case()
            self.worklist.score_cases()
            self._update_notice()

    def set_comparing(self, is_comparing: bool) -> None:
        """Show the comparison views if `is_comparing` and there are any, and else the mask."""
        self.is_comparing = is_comparing and self.scorer.query is not None
        self.session.queue_edits()
        self._update_display()
        self.session.prefetch_next_case()
        self.worklist.score_cases()
        if self.session.loaded and not self.is_comparing:
            self.editor.set_point((self._workspace.slice_index, *self.editor.point[1:]))

    def shut_down(self) -> None:
        """Save the edits, and remove the editor and the overlays, before the dock closes."""
        self._is_active = self._keys.is_enabled = self.navigator.is_active = False
        self.session.close_case()
        self.results.set_query(None, self.comparison.options)
        self.editor.hide()
        self.editor.setParent(self)

    def _update_display(self) -> None:
        is_covered, is_comparing = self._is_active and not self.is_comparing, self.is_comparing
        if not is_comparing:
            self.results.set_query(None, self.comparison.options)
        self._workspace.set_canvas_covered(is_covered)
        if is_comparing and self.results.query is not self.scorer.query:
            self.results.set_query(self.scorer.query, self.comparison.options)
        (self.compare_button if is_comparing else self.mask_button).setChecked(True)
        self.compare_button.setEnabled(self.scorer.query is not None)
        self.comparison.setVisible(is_comparing)
        for page in (self.controls.details, self.worklist.progress_label, self._notice_page):
            page.setVisible(not is_comparing)
        self.worklist.set_comparing(is_comparing)
        if self._canvas_widget and self.editor.isVisible() != is_covered:
            self.editor.setVisible(is_covered)
            self.editor.raise_()
            self._focus_image()

    def _focus_image(self) -> None:
        if widget := self.editor if self.editor.isVisible() else self._canvas_widget:
            widget.setFocus()

    def _forward_key(self, event: QKeyEvent) -> bool:
        return not self.is_comparing and self.editor.handle_key(event)

    def _on_study_changed(self) -> None:
        self.estimates.set_run(None)
        self.session.reset_study()
        self.comparison.reset_study()
        self.run_box.clear()
        self._list_choices()
        self.scorer.set_query(None)
        self.worklist.reset_study()
        self.is_comparing = False
        self._update_display()
        if self._is_active and self._workspace.study:
            self._select_run()

    def _on_runs_changed(self) -> None:
        """Start segmenting with a new model at once, whichever step is active."""
        previous_runs = self._runs
        self._list_choices()
        if self._runs != previous_runs:
            self.run_box.setCurrentIndex(0)
            self._select_run()
            if not self._workspace.resumed_run:
                self.report.announce_report()

    def _list_choices(self) -> None:
        study, resumed_run = self._workspace.study, self._workspace.resumed_run
        self._runs = [r for r in reversed(list_runs(study)) if r != resumed_run] if study else []
        set_combo_items(self.run_box, [(run.title, run.id) for run in self._runs])
        self.run_box.setVisible(bool(self._runs))
        self.retrain_button.setVisible(bool(self._runs))
        self.comparison.list_choices(self._runs, study.masks.list_second_readers() if study else ())
        self.session.set_run(self._runs[self.run_box.currentIndex()] if self._runs else None)
        self.estimates.set_run(self.session.run)

    def _select_run(self) -> None:
        self._list_choices()
        self._update_query()
        self._update_notice()

    def _update_query(self) -> None:
        self.scorer.set_query(self.comparison.build_query(self.session.run))
        self.is_comparing &= self.scorer.query is not None
        self._update_display()
        self.worklist.score_cases()

    def _update_notice(self) -> None:
        if study := self._workspace.study:
            text = review_text.format_notice(study, self.session.run, self.session.states)
            set_text_or_hide(self.notice_label, text)

    def _focus_image_after_click(self) -> None:
        if not self.worklist.patients.hasFocus():  # only the Tab key gives it the focus
            self._focus_image()

    def _on_case_written(self, _: str) -> None:
        if self._is_active:
            self._update_notice()
            self.worklist.score_cases()

    def _on_mask_imported(self, second_reader: str) -> None:
        if second_reader:
            self._list_choices()
            box = self.comparison.compared_box
            box.setCurrentIndex(box.findData(second_reader))
            self._update_query()
        if self._is_active:
            self.set_comparing(bool(second_reader))
