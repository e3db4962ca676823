"""The report of a training: its background job, and its display in Train and in Review."""

from functools import partial

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from cogan.inference.training_report import report_training
from cogan.quality.report import TrainingReport
from cogan.study.runs import Run
from napari_cogan.widgets.basic import create_column, create_label, set_text_or_hide
from napari_cogan.workspace import Workspace

UNAVAILABLE_REPORT = TrainingReport(("The model could not be checked.",), "")


class ReportCache(QObject):
    """Computes each run's report once, when it is first requested."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._reports: dict[Run, TrainingReport] = {}
        workspace.study_changed.connect(self._reports.clear)
        workspace.runs_changed.connect(self._discard_resumed_report)

    def request_report(self, run: Run) -> TrainingReport | None:
        """Return the report of `run`, or None until `changed` announces it."""
        study, jobs = self._workspace.study, self._workspace.jobs
        if study and run not in self._reports and not jobs.get(name := _get_job_name(run)):
            jobs.start(
                name,
                lambda _: report_training(study, run),
                partial(self._store_report, run),
                on_error=partial(self._store_report, run, UNAVAILABLE_REPORT),
            )
        return self._reports.get(run)

    def _store_report(self, run: Run, report: TrainingReport) -> None:
        self._reports[run] = report
        self.changed.emit()

    def _discard_resumed_report(self) -> None:
        if run := self._workspace.resumed_run:
            self._workspace.jobs.cancel(_get_job_name(run))
            self._reports.pop(run, None)


class ReportView(QWidget):
    """The advice comes first, so that it stays in view with many structures."""

    def __init__(self) -> None:
        super().__init__()
        self.failure_label, self.advice_label = create_label(role="error"), create_label()
        self.advice_label.setStyleSheet("font-weight: bold;")
        self.dice_label = create_label()
        create_column(self, self.failure_label, self.advice_label, self.dice_label)

    def show_report(self, report: TrainingReport | None) -> None:
        """Show `report`. None is one that is still being computed."""
        report = report or TrainingReport(("Checking the model…",), "")
        set_text_or_hide(self.failure_label, report.failure)
        set_text_or_hide(self.advice_label, report.advice)
        set_text_or_hide(self.dice_label, "\n".join(report.lines))


def _get_job_name(run: Run) -> str:
    return f"report run {run.id}"
