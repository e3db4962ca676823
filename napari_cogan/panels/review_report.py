"""The chosen run's training report in Review."""

from qtpy.QtWidgets import QWidget

from napari_cogan.panels.train_report import ReportCache, ReportView
from napari_cogan.panels.worklist import Worklist
from napari_cogan.reviewing.estimates import Estimates
from napari_cogan.widgets.basic import create_column, create_label, set_text_or_hide

FAILURE_TEXT = "This model learned nothing. Do not use its masks."


class ReportPage(QWidget):
    """A page for `worklist`. `failure_banner` is laid out by the caller, where it always shows."""

    def __init__(self, reports: ReportCache, estimates: Estimates, worklist: Worklist) -> None:
        super().__init__()
        self._reports, self._estimates, self._worklist = reports, estimates, worklist
        self.view, self.failure_banner = ReportView(), create_label(role="error")
        self.failure_banner.hide()
        create_column(self, self.view)
        self._is_active = self._is_announced = False
        reports.changed.connect(self._update_report)
        estimates.run_changed.connect(self._update_report)

    def set_active(self, is_active: bool) -> None:
        """Request reports only while Review `is_active`, since one may have to load its model."""
        self._is_active = is_active
        self._update_report()

    def announce_report(self) -> None:
        """Show this page in place of the patients, until `dismiss_report`."""
        self._is_announced = True
        self._worklist.show_page(self)

    def dismiss_report(self) -> None:
        """List the patients again, unless the reader chose this page."""
        if self._is_announced and self.isVisible():
            self._worklist.tabs.setCurrentWidget(self._worklist.patients)
        self._is_announced = False

    def _update_report(self) -> None:
        if not self._is_active:
            return
        run = self._estimates.run
        report = self._reports.request_report(run) if run else None
        self.view.show_report(report)
        if not run:
            self.view.dice_label.setText("There is no model yet.")
        set_text_or_hide(self.failure_banner, FAILURE_TEXT if report and report.failure else "")
