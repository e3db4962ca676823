"""The Review step's Export menu."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAction, QFileDialog, QInputDialog, QMenu, QPushButton

from cogan.evaluation.metrics import DEFAULT_TOLERANCE
from cogan.evaluation.pseudonyms import get_key_path
from cogan.study.export import find_export_directory
from cogan.study.runs import list_runs
from cogan.study.study import Study
from cogan.study.volume_masks import CURRENT
from cogan.tasks import Problem, Task
from napari_cogan.panels.export_tasks import (
    FILE_SUFFIXES,
    RUN_KINDS,
    ExportKind,
    ExportRequest,
    export_snapshot,
)
from napari_cogan.viewing.review_query import ReviewQuery
from napari_cogan.workspace import Workspace

EXPORT_TITLES = {
    ExportKind.TABLE: "Results table…",
    ExportKind.MASKS: "Masks…",
    ExportKind.SEG_NRRD: "Masks for 3D Slicer…",
    ExportKind.DICOM_SEG: "Masks as DICOM SEG…",
    ExportKind.RTSTRUCT: "Masks as RT structure sets…",
    ExportKind.AGREEMENT: "Reader agreement…",
    ExportKind.CSV: "Scores as CSV…",
    ExportKind.HTML: "Report as a web page…",
    ExportKind.MSD: "Data set for MSD…",
    ExportKind.NNUNET: "Data set for nnU-Net…",
    ExportKind.MODEL: "The model…",
}
FILE_FILTERS = {".xlsx": "Excel (*.xlsx)", ".csv": "CSV (*.csv)", ".html": "Web page (*.html)"}


class ExportButton(QPushButton):
    """Exports the open study as a user job, with the run of `get_query`, or else the latest run.

    `before_export` is called first, to save pending edits. If it returns False, nothing starts.
    """

    def __init__(self, workspace: Workspace, get_query: Callable[[], ReviewQuery | None]) -> None:
        super().__init__("Export", focusPolicy=Qt.FocusPolicy.TabFocus)
        self._workspace, self._get_query = workspace, get_query
        self.before_export: Callable[[], bool] = lambda: True
        self._job_names: set[str] = set()
        menu, choose_target = QMenu(self), workspace.wrap_with_error_handler(self._choose_target)
        self.export_actions = {
            kind: menu.addAction(title, partial(choose_target, kind))
            for kind, title in EXPORT_TITLES.items()
        }
        self._options_separator = menu.addSeparator()
        self.approved_only_action = menu.addAction("Approved patients only")
        self.pseudonyms_action = menu.addAction("Use pseudonyms")
        for action in (self.approved_only_action, self.pseudonyms_action):
            action.setCheckable(True)
        self.cancel_action = menu.addAction("Cancel the export", self._cancel_exports)
        self.cancel_action.setVisible(False)
        menu.aboutToShow.connect(workspace.wrap_with_error_handler(self._enable_actions))
        self.setMenu(menu)

    def add_action(self, title: str, callback: Callable[[], object]) -> QAction:
        """Add an entry that calls `callback` below the exports, and return it."""
        action = QAction(title, self)
        action.triggered.connect(lambda: self._workspace.wrap_with_error_handler(callback)())
        self.menu().insertAction(self._options_separator, action)
        return action

    def export(
        self, kind: ExportKind, target: Path, readers: tuple[str, str] = (CURRENT, CURRENT)
    ) -> None:
        """Start writing `kind` to `target`, a file or a new directory.

        `readers` are the first and the second reader of an agreement.
        """
        self._workspace.wrap_with_error_handler(self._start_export)(kind, target, readers)

    def _start_export(self, kind: ExportKind, target: Path, readers: tuple[str, str]) -> None:
        if not ((study := self._workspace.study) and self.before_export()):
            return
        query, job_name = self._get_query(), f"export {target}"
        runs = [review.run for review in query.reviews] if query else []
        request = ExportRequest(
            kind=kind,
            target=target,
            run=next(iter(runs or reversed(list_runs(study))), None),
            tolerance=query.tolerance if query else DEFAULT_TOLERANCE,
            approved_only=self.approved_only_action.isChecked(),
            use_pseudonyms=self.pseudonyms_action.isChecked(),
            readers=readers,
        )
        remark = f". The pseudonyms' key is {get_key_path(study)}" if request.use_pseudonyms else ""

        def remove_job() -> None:
            self._job_names.discard(job_name)
            self._update_button()

        self._workspace.jobs.start(
            job_name,
            lambda _: collect_problems(export_snapshot(study.directory, request)),
            partial(
                report_export,
                self._workspace,
                target,
                remark=remark if kind in FILE_SUFFIXES else "",
            ),
            title=f"Exporting {target.name}",
            on_event=lambda progress: self._update_button(progress.fraction),
            on_end=remove_job,
        )
        self._job_names.add(job_name)
        self._update_button()

    def _cancel_exports(self) -> None:
        for job_name in self._job_names:
            self._workspace.jobs.cancel(job_name)

    def _update_button(self, fraction: float = 0.0) -> None:
        self.setText(f"Export ({fraction:.0%})" if self._job_names else "Export")
        self.cancel_action.setVisible(bool(self._job_names))

    def _enable_actions(self) -> None:
        if not (study := self._workspace.study):
            return
        # Only DICOM headers give a modality.
        dicom_grids = [case.grid for case in study.cases.values() if case.grid.modality]
        is_enabled = dict.fromkeys(RUN_KINDS, bool(list_runs(study))) | {
            ExportKind.DICOM_SEG: bool(dicom_grids),
            ExportKind.RTSTRUCT: any(grid.has_position for grid in dicom_grids),
            ExportKind.AGREEMENT: bool(study.masks.list_second_readers()),
        }
        for kind, action in self.export_actions.items():
            # Masks and data sets have the patients' names as file names, and in DICOM headers.
            has_names = kind not in FILE_SUFFIXES and kind != ExportKind.MODEL
            reveals_names = has_names and self.pseudonyms_action.isChecked()
            action.setEnabled(is_enabled.get(kind, True) and not reveals_names)
            action.setText(EXPORT_TITLES[kind] + " (not with pseudonyms)" * reveals_names)

    def _choose_target(self, kind: ExportKind) -> None:
        if not (study := self._workspace.study):
            return
        readers = (
            self._choose_readers(study) if kind == ExportKind.AGREEMENT else (CURRENT, CURRENT)
        )
        if not readers:
            return
        name = "study" if self.pseudonyms_action.isChecked() else study.dataset.name
        name += " approved" if self.approved_only_action.isChecked() else ""
        if kind in FILE_SUFFIXES:
            stem = {ExportKind.CSV: "scores", ExportKind.HTML: "report"}.get(kind, kind)
            default_path = study.directory / f"{name} {stem}{FILE_SUFFIXES[kind][0]}"
            if path := self._choose_file(default_path, FILE_SUFFIXES[kind]):
                self.export(kind, path, readers)
        elif directory := QFileDialog.getExistingDirectory(self, "Save in", str(study.directory)):
            # A new subdirectory, so that no existing file can be replaced.
            self.export(kind, find_export_directory(Path(directory), name, kind))

    def _choose_file(self, default_path: Path, suffixes: Sequence[str]) -> Path | None:
        suffix_by_filter = {FILE_FILTERS[suffix]: suffix for suffix in suffixes}
        filters = ";;".join(suffix_by_filter)
        text, name_filter = QFileDialog.getSaveFileName(self, "Save as", str(default_path), filters)
        if not text:
            return None
        if (path := Path(text)).suffix.lower() in suffixes:
            return path
        # The dialog has not confirmed replacing a file of the completed name.
        suffix = suffix_by_filter.get(name_filter, suffixes[0])
        candidates = (Path(f"{text}{f' {n}' * (n > 1)}{suffix}") for n in itertools.count(1))
        return next(path for path in candidates if not path.exists())

    def _choose_readers(self, study: Study) -> tuple[str, str] | None:
        readers = itertools.combinations([CURRENT, *study.masks.list_second_readers()], 2)
        pairs = {
            f"{first or 'Current masks'} and {second}": (first, second) for first, second in readers
        }
        if len(pairs) < 2:
            return next(iter(pairs.values()), None)
        title, is_accepted = QInputDialog.getItem(
            self, "Reader agreement", "Compare", list(pairs), editable=False
        )
        return pairs[title] if is_accepted else None


def collect_problems(task: Task[object]) -> Task[list[Problem]]:
    """Forward the events of `task`, and return those that were problems."""
    problems = []
    with closing(task):
        for event in task:
            if isinstance(event, Problem):
                problems.append(event)
            yield event
    return problems


def report_export(
    workspace: Workspace, target: Path, problems: Sequence[Problem], remark: str = ""
) -> None:
    """Report a finished export. Its `problems` are repeated, in case they were dismissed."""
    for problem in problems:
        workspace.show_warning(problem.message)
    if error_count := sum(problem.is_failure for problem in problems):
        workspace.show_warning(
            f"The export to {target} is incomplete, with {error_count} error(s):"
        )
    elif problems:
        workspace.show_warning(f"Saved {target}, with {len(problems)} warning(s){remark}:")
    else:
        workspace.show_info(f"Saved {target}{remark}")
