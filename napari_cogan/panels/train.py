"""Step 3: training in the background."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget
from tqdm import tqdm

from cogan.study.run_record import CurvePoint
from cogan.study.runs import Run, list_runs
from cogan.study.split import TrainingSplit
from cogan.study.study import Study
from cogan.tasks import Progress, Task
from cogan.training.settings import Settings, TrainingProgress, check_labels, read_run_settings
from napari_cogan.jobs import Job, wait_for_cancelled_jobs
from napari_cogan.panels.train_drafts import DraftNotice
from napari_cogan.panels.train_form import TrainForm
from napari_cogan.panels.train_report import ReportCache, ReportView
from napari_cogan.panels.train_text import format_label_summary
from napari_cogan.panels.training_metrics import format_discriminator_scores, plot_training_curve
from napari_cogan.training_prefetcher import TrainingPrefetcher
from napari_cogan.viewing.preview import Preview
from napari_cogan.widgets.basic import (
    ProgressDisplay,
    create_button,
    create_column,
    create_label,
    create_row,
    create_scroll_area,
)
from napari_cogan.widgets.plot import Plot
from napari_cogan.workspace import Workspace

if TYPE_CHECKING:
    from cogan.model.model import Model

MAX_FINE_TUNING_MINUTES = 1.0
PLOT_INTERVAL_SECONDS = 1.0


class TrainPanel(QWidget):
    """Starts, pauses, stops and resumes a training, and shows its progress."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, handle_errors = workspace, workspace.wrap_with_error_handler
        self._is_active = self._has_started_steps = False
        self._curve: list[CurvePoint] = []
        self._last_plot_time = 0.0
        self._study_directory: Path | None = None
        self.preview = Preview(workspace)
        self.summary, self.drafts = create_label(), DraftNotice(workspace)
        self.form = TrainForm()
        self._prefetcher = TrainingPrefetcher(workspace, self.form.get_settings)
        self.train_button = create_button("Train", handle_errors(self.start), primary=True)
        self.resume_button = create_button(
            "Resume", handle_errors(self.resume), "Finish the stopped training"
        )
        self.pause_button = create_button("Pause", self._toggle_pause)
        self.stop_button = create_button(
            "Stop", self.stop, "Stop now, and keep the model as it stands"
        )
        self.progress_display, self.plot = ProgressDisplay(), Plot("Minutes", "Dice on your labels")
        self.reports, self.report_view = ReportCache(workspace), ReportView()
        self._report_area = create_scroll_area(self.report_view)
        self.reports.changed.connect(self._refresh)
        buttons = create_row(
            self.train_button, self.resume_button, self.pause_button, self.stop_button
        )
        layout = create_column(
            self,
            self.summary,
            self.drafts,
            self.form,
            buttons,
            self.progress_display,
            self._report_area,
            self.plot,
            margin=6,
        )
        layout.setSpacing(8)
        for widget in (self._report_area, self.plot):
            layout.setStretchFactor(widget, 1)
        workspace.study_changed.connect(self._on_study_changed)
        workspace.labels_changed.connect(lambda: self._refresh() if self._is_active else None)
        workspace.training_changed.connect(self._refresh)

    def set_active(self, is_active: bool) -> None:
        """Enable the preview and the plot while this panel is the current step."""
        self._is_active = is_active
        self.preview.set_active(is_active)
        self._prefetcher.schedule()
        if is_active:
            self._workspace.show_default_case()
            self._refresh()
            self._update_plot()

    def start(self, settings: Settings | None = None, start_from: Run | None = None) -> None:
        """Train with `settings` (default: the form's), initialized from `start_from` if given."""
        self._start_job(settings or self.form.get_settings(), start_from, None)

    def fine_tune(self, run: Run) -> None:
        """Train from the weights of `run`, for at most `MAX_FINE_TUNING_MINUTES`."""
        self._workspace.step_requested.emit("Train")
        minutes = min(self.form.minutes.value(), MAX_FINE_TUNING_MINUTES)
        settings = replace(self.form.get_settings(), minutes=minutes, schedule=Settings.schedule)
        self.start(settings.with_networks_of(read_run_settings(run)), run)

    def resume(self) -> None:
        """Resume the latest run from its checkpoint, if it has one."""
        if run := self._find_resumable_run():
            self._start_job(read_run_settings(run), None, run)

    def stop(self) -> None:
        """Request a stop. The run keeps its model and a checkpoint."""
        if job := self._workspace.jobs.get("train"):
            job.request_stop()
            self.progress_display.text_label.setText("Stopping…")

    def shut_down(self) -> None:
        """Remove the preview layer, and stop preparing images."""
        self._prefetcher.cancel()
        self.preview.set_active(False)

    def _start_job(
        self, settings: Settings, start_from: Run | None, resumed_run: Run | None
    ) -> None:
        workspace, study = self._workspace, self._workspace.study
        if not study or not workspace.save_drafts():
            return
        if resumed_run:  # it replaces the model and predictions that an export may be reading
            workspace.jobs.check_no_user_job()
        workspace.jobs.check_no_user_job("train", "data")
        check_labels(TrainingSplit.from_study(study))
        self._prefetcher.cancel()
        self._curve, self._has_started_steps = (
            list(resumed_run.read_record().curve) if resumed_run else [],
            False,
        )
        self.form.set_network_options(settings)
        self.form.advanced_section.collapse(animate=False)  # frees space for the plot
        self.progress_display.show_progress(Progress("Starting", 0.0))
        self._update_plot()
        workspace.resumed_run = resumed_run
        if resumed_run:
            workspace.runs_changed.emit()  # its predictions are about to be replaced
        workspace.jobs.start(
            "train",
            partial(self._create_training_task, study, settings, start_from, resumed_run),
            self._on_success,
            title="Training",
            on_event=self._on_progress,
            on_end=self._on_end,
            stops_itself=lambda: self._has_started_steps,
        )
        workspace.show_info("")
        workspace.training_changed.emit()

    def _create_training_task(
        self,
        study: Study,
        settings: Settings,
        start_from: Run | None,
        resumed_run: Run | None,
        job: Job,
    ) -> Task[Run]:
        from cogan.training import loop  # imports torch

        def on_step(model: Model) -> None:
            self._has_started_steps = True  # from here on, a stop request saves a model
            self._workspace.jobs.wait_while_throttled()
            self.preview.update_from(model)

        if resumed_run:
            wait_for_cancelled_jobs(excluded_job=job)  # one may still be writing into the run
            return loop.resume(study, resumed_run, stop=job.stop_event, on_step=on_step)
        return loop.train(
            study, settings, start_from=start_from, stop=job.stop_event, on_step=on_step
        )

    def _on_progress(self, progress: Progress) -> None:
        job = self._workspace.jobs.get("train")
        if not isinstance(progress, TrainingProgress):
            self.progress_display.show_progress(progress)
            return
        self._curve.append(CurvePoint(progress.fraction, progress.seconds, progress.metrics))
        if job and job.running_event.is_set() and not job.stop_event.is_set():
            remaining_time = tqdm.format_interval(progress.remaining_seconds)
            lines = [
                progress.stage,
                format_discriminator_scores(progress.metrics),
                f"{remaining_time} left ({progress.device})",
            ]
            self.progress_display.show_progress(progress, "\n".join(filter(None, lines)))
        if self._is_active and time.monotonic() - self._last_plot_time > PLOT_INTERVAL_SECONDS:
            self._update_plot()

    def _on_success(self, run: Run) -> None:
        """Go to Review only from this panel, so that labelling is not interrupted."""
        is_stopped = run.is_resumable
        if self._is_active and not is_stopped:
            self._workspace.step_requested.emit("Review")
        else:
            verb = "stopped" if is_stopped else "finished"
            self._workspace.show_info(f"Training has {verb}. Its model is in Review.")

    def _on_end(self) -> None:
        self._workspace.resumed_run = None
        self.progress_display.hide()
        self._update_plot()
        self._workspace.runs_changed.emit()
        self._workspace.training_changed.emit()

    def _toggle_pause(self) -> None:
        if job := self._workspace.jobs.get("train"):
            if job.running_event.is_set():
                job.running_event.clear()
                self.progress_display.text_label.setText("Paused")
            else:
                job.running_event.set()
            self._refresh()

    def _find_resumable_run(self) -> Run | None:
        """Return the latest run, if it has a checkpoint for the study's current structures."""
        study = self._workspace.study
        if not (study and (runs := list_runs(study)) and runs[-1].is_resumable):
            return None
        return runs[-1] if runs[-1].read_record().structure_count == len(study.structures) else None

    def _on_study_changed(self) -> None:
        study = self._workspace.study
        runs = list_runs(study) if study else []
        self._curve = list(runs[-1].read_record().curve) if runs else []
        if study and study.directory != self._study_directory:
            is_2d = all(case.grid.is_2d for case in study.cases.values())
            self.form.set_network_options(Settings("agan" if is_2d else "diff-cogan"))
            # These are collapsed under Advanced, and would apply to the next study unnoticed.
            self.form.advanced.seed.value, self.form.advanced.learning_rate.value = Settings.seed, 0
        self._study_directory = study.directory if study else None
        self._refresh()
        if self._is_active:
            self._update_plot()

    def _refresh(self) -> None:
        if not (study := self._workspace.study):
            return
        job = self._workspace.jobs.get("train")
        self.summary.setText(format_label_summary(study))
        self.drafts.update_drafts(study)
        self.form.setEnabled(job is None)
        self.train_button.setVisible(job is None)
        self.resume_button.setVisible(job is None and self._find_resumable_run() is not None)
        self.pause_button.setVisible(job is not None)
        self.pause_button.setText("Pause" if not job or job.running_event.is_set() else "Continue")
        self.stop_button.setVisible(job is not None)
        runs = list_runs(study) if self._is_active and not job else []
        self._report_area.setVisible(bool(runs))
        if runs:
            self.report_view.show_report(self.reports.request_report(runs[-1]))

    def _update_plot(self) -> None:
        self._last_plot_time = time.monotonic()
        plot_training_curve(self.plot, self._curve)
