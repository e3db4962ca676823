"""The background job that keeps the chosen run's quality estimates and random sample current."""

import time
from collections.abc import Callable

from qtpy.QtCore import QObject, QTimer, Signal

from cogan.evaluation.spot_check import SpotCheck, draw_spot_check, read_spot_check
from cogan.evaluation.study_quality import StudyQuality, assess_study
from cogan.study.runs import Run
from cogan.tasks import Task
from napari_cogan.workspace import Workspace

ASSESS_JOB, SAMPLE_JOB = "assess study", "draw sample"
# An update reads every prediction's evidence, so the next waits for this multiple of its duration.
COOLDOWN_FACTOR, MAX_COOLDOWN_SECONDS = 3, 5.0


class Estimates(QObject):
    """Holds the `quality` and the `spot_check` of `run`. Requests for an update are coalesced."""

    changed = Signal()
    run_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self.run: Run | None = None
        self.quality = StudyQuality(None, {})
        self.spot_check: SpotCheck | None = None
        self._is_stale = False
        self._cooldown_timer = QTimer(self, singleShot=True)
        self._cooldown_timer.timeout.connect(self._start_update)

    @property
    def is_busy(self) -> bool:
        """Whether an update or a draw is running or requested."""
        return self._is_stale or any(map(self._workspace.jobs.get, (ASSESS_JOB, SAMPLE_JOB)))

    def set_run(self, run: Run | None) -> None:
        """Discard the estimates if `run` is another run, and compute its own."""
        if run == self.run:
            return
        self.run, self.spot_check, self._is_stale = None, None, False
        for name in (ASSESS_JOB, SAMPLE_JOB):
            self._workspace.jobs.cancel(name)
        self._cooldown_timer.stop()
        guard = self._workspace.wrap_with_error_handler
        calibration = guard(run.read_calibration)() if run else None
        self.run, self.quality = run, StudyQuality(calibration, {})
        self.run_changed.emit()
        self.changed.emit()
        self.request_update()

    def request_update(self) -> None:
        """Compute the estimates again, after the running update and its cooldown."""
        self._is_stale = self.quality.calibration is not None
        if not self._cooldown_timer.isActive():
            self._start_update()

    def draw_sample(self, sample_count: int, on_drawn: Callable[[], object]) -> None:
        """Add up to `sample_count` cases to the run's sample, and then call `on_drawn`."""
        study, run, jobs = self._workspace.study, self.run, self._workspace.jobs
        assert study and run

        def show_sample(spot_check: SpotCheck) -> None:
            jobs.cancel(ASSESS_JOB)  # it may have read the previous sample
            self.spot_check = spot_check
            self.request_update()
            self.changed.emit()
            on_drawn()

        if not jobs.get(SAMPLE_JOB):
            task = draw_spot_check(study, run, sample_count)
            jobs.start(SAMPLE_JOB, lambda _: task, show_sample, is_awaited=True)

    def _start_update(self) -> None:
        study, run, jobs = self._workspace.study, self.run, self._workspace.jobs
        if not (self._is_stale and study and run) or jobs.get(ASSESS_JOB):
            return
        self._is_stale, start_time = False, time.monotonic()

        def assess_run(_: object) -> Task[tuple[StudyQuality, SpotCheck | None]]:
            return (yield from assess_study(study, run)), (yield from read_spot_check(study, run))

        def start_cooldown() -> None:
            seconds = min(COOLDOWN_FACTOR * (time.monotonic() - start_time), MAX_COOLDOWN_SECONDS)
            self._cooldown_timer.start(round(1000 * seconds))

        jobs.start(ASSESS_JOB, assess_run, self._store_result, on_end=start_cooldown)

    def _store_result(self, result: tuple[StudyQuality, SpotCheck | None]) -> None:
        self.quality, self.spot_check = result
        self.changed.emit()
