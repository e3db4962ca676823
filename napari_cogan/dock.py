"""The dock widget: a tab for each of the four steps, a message area, and the shutdown."""

import atexit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
from napari.utils.notifications import show_warning
from qtpy.QtCore import QEvent, QObject, QSize
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QDialog, QMessageBox, QSizePolicy, QTabWidget, QWidget

from cogan import demo
from cogan.study.study import Study
from cogan.training.settings import Settings
from napari_cogan.log import configure_logging
from napari_cogan.panels.data import DataPanel
from napari_cogan.panels.label import LabelPanel
from napari_cogan.panels.review import ReviewPanel
from napari_cogan.panels.train import TrainPanel
from napari_cogan.study_lock import StudyLock
from napari_cogan.widgets.basic import STYLE, create_column
from napari_cogan.widgets.messages import Messages
from napari_cogan.workspace import Workspace

STEP_NAMES = ("Data", "Label", "Train", "Review")


class CoganDock(QWidget):
    """The plugin's widget. It creates the `Workspace` that its panels share."""

    def __init__(self, napari_viewer: napari.viewer.Viewer) -> None:
        super().__init__(acceptDrops=True, styleSheet=STYLE)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        configure_logging()
        workspace = self.workspace = Workspace(napari_viewer)
        self.data = DataPanel(workspace, self.run_demo)
        self.label = LabelPanel(workspace)
        self.train = TrainPanel(workspace)
        self.review = ReviewPanel(workspace, self.train.fine_tune, self.train.reports)
        self.messages, self.steps = Messages(), QTabWidget()
        self._panels: list[LabelPanel | TrainPanel | ReviewPanel] = [
            self.label,
            self.train,
            self.review,
        ]
        for step_number, (panel, name) in enumerate(
            zip([self.data, *self._panels], STEP_NAMES, strict=True), 1
        ):
            self.steps.addTab(panel, f"{step_number}  {name}")
        create_column(self, self.steps, self.messages, margin=2)
        self._is_closed = False
        self.steps.currentChanged.connect(self._on_step_changed)
        workspace.message_posted.connect(self.messages.add)
        workspace.step_requested.connect(self.show_step)
        workspace.study_changed.connect(self._update_enabled_steps)
        workspace.training_changed.connect(self._make_notification_timers_single_shot)
        self.destroyed.connect(workspace.jobs.close)
        self.destroyed.connect(partial(_release_lock, self.data.study_lock))
        atexit.register(self.shut_down)  # a script may end with the window still open
        self.destroyed.connect(partial(_unregister_exit_handler, self.shut_down))
        self._update_enabled_steps()

    def show_step(self, name: str) -> None:
        """Switch to the tab of `name`, which is one of `STEP_NAMES`."""
        self.steps.setCurrentIndex(STEP_NAMES.index(name))

    def run_demo(
        self, output_directory: Path | None = None, settings: Settings = demo.DEMO_SETTINGS
    ) -> None:
        """Create the demo study in `output_directory`, and train on it with `settings`."""

        def start_training(study: Study) -> None:
            self.data.show_study(study)
            self.show_step("Train")
            self.train.start(settings)

        self.data.start_job(
            "Preparing the demo", lambda _: demo.create_demo_study(output_directory), start_training
        )

    def shut_down(self) -> None:
        """Save the drafts, cancel all jobs and release the study. Training leaves a checkpoint."""
        if not self._is_closed:
            self._is_closed = True
            atexit.unregister(self.shut_down)
            for panel in self._panels:
                panel.shut_down()
            self.workspace.close()
            self.data.study_lock.release()

    def sizeHint(self) -> QSize:
        return QSize(440, 600)

    def event(self, event: QEvent) -> bool:
        # A closed dock sends no close event: napari only reparents its widget.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            for job in self.workspace.jobs.get_user_jobs().values():
                show_warning(f"{job.title} was cancelled, because the dock was closed.")
            self.shut_down()
        elif event.type() == QEvent.Type.Show:
            self._find_main_window().installEventFilter(self)
            self.review.attach_to_window(self._find_main_window())
            self._make_notification_timers_single_shot()
        return super().event(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        # Unlike Close, Hide is sent only after the user confirms. Minimizing is spontaneous.
        if event.type() == QEvent.Type.Hide and not event.spontaneous():
            self.shut_down()
        elif event.type() == QEvent.Type.Close and not (self._is_closed or self._confirm_close()):
            event.ignore()
            return True
        return False

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        self.data.open([Path(url.toLocalFile()) for url in urls if url.isLocalFile()])

    def find_notifications(self) -> list[QDialog]:
        """Return napari's notification dialogs in the main window."""
        dialogs = self._find_main_window().findChildren(QDialog)
        return [dialog for dialog in dialogs if type(dialog).__name__ == "NapariQtNotification"]

    def _confirm_close(self) -> bool:
        """Save all edits. If that fails, return whether the user accepts their loss."""
        question = "Your latest edits could not be saved. Close anyway, and lose them?"
        buttons = QMessageBox.StandardButton
        return self.workspace.save_drafts() or buttons.Close == QMessageBox.warning(
            self, "Unsaved edits", question, buttons.Close | buttons.Cancel, buttons.Cancel
        )

    def _make_notification_timers_single_shot(self) -> None:
        """Stop napari's notifications from using a whole core during training.

        One that appeared on an inactive window starts a repeating 0 ms timer on mouse leave.
        """
        for notification in self.find_notifications():
            notification.timer.setSingleShot(True)

    def _find_main_window(self) -> QWidget:
        window = self
        while window.parent():  # not window(), which is the dock itself while it floats
            window = window.parent()
        return window

    def _update_enabled_steps(self) -> None:
        for index in range(1, len(STEP_NAMES)):
            self.steps.setTabEnabled(index, self.workspace.study is not None)

    def _on_step_changed(self) -> None:
        current_panel = self.steps.currentWidget()
        self.messages.clear_transient_message()
        for panel in sorted(self._panels, key=lambda panel: panel is current_panel):
            self.workspace.wrap_with_error_handler(panel.set_active)(panel is current_panel)
        if self.workspace.study and current_panel is not self.data:
            self.workspace.save_view_state(step=STEP_NAMES[self.steps.currentIndex()])


def _release_lock(study_lock: StudyLock, _: object = None) -> None:
    study_lock.release()


def _unregister_exit_handler(handler: Callable[[], None], _: object = None) -> None:
    atexit.unregister(handler)
