"""Preprocessing a large study's images during Label and Train, so that training starts quickly."""

import math
from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject, QTimer

from cogan.study.study import Study
from cogan.tasks import Task
from cogan.training.settings import Settings
from napari_cogan.jobs import Job
from napari_cogan.workspace import Workspace

PREFETCH_JOB = "prefetch training images"
DELAY_MS = 500
MIN_VOXEL_COUNT = 2**26  # a smaller study is read in about a second
LABEL_INTERVAL = 20  # new labels between passes in Label, since each pass plans again


class TrainingPrefetcher(QObject):
    """Fills the image cache of the open study for a training with `get_settings()`."""

    def __init__(self, workspace: Workspace, get_settings: Callable[[], Settings]) -> None:
        super().__init__(workspace)
        self._workspace, self._get_settings = workspace, get_settings
        self._finished_state: tuple[object, ...] = ()
        self._timer = QTimer(self, singleShot=True, interval=DELAY_MS)
        self._timer.timeout.connect(workspace.wrap_with_error_handler(self._start_job))
        for signal in (workspace.study_changed, workspace.labels_changed):
            signal.connect(self.schedule)

    def schedule(self) -> None:
        """Start a pass shortly, if one is needed."""
        self._timer.start()

    def cancel(self) -> None:
        """End the pass after the image that it is reading."""
        self._timer.stop()
        self._workspace.jobs.cancel(PREFETCH_JOB)

    def _start_job(self) -> None:
        workspace, study = self._workspace, self._workspace.study
        if not study or workspace.is_training or workspace.jobs.get(PREFETCH_JOB):
            return
        voxel_count = sum(math.prod(case.grid.shape) for case in study.cases.values())
        if voxel_count < MIN_VOXEL_COUNT or (step := study.get("step")) not in ("Label", "Train"):
            return
        pass_index = len(study.read_training_labels()) // (LABEL_INTERVAL if step == "Label" else 1)
        state = (
            study.directory,
            len(study.cases),
            step,
            pass_index,
            len(study.read_approved_infos()),
        )
        if pass_index and state != self._finished_state:
            workspace.jobs.start(
                PREFETCH_JOB,
                partial(self._prefetch_images, study, self._get_settings()),
                partial(self._record_pass, state),
            )

    def _prefetch_images(self, study: Study, settings: Settings, _: Job) -> Task[bool]:
        """Run on a worker thread. Return False if it gave way to Review, which needs the CPU."""
        from cogan.training.prefetch import prefetch_training_images  # imports torch

        for event in prefetch_training_images(study, settings):
            self._workspace.jobs.wait_while_throttled()
            if study.get("step") == "Review":
                return False
            yield event
        return True

    def _record_pass(self, state: tuple[object, ...], is_finished: bool) -> None:
        self._finished_state = state if is_finished else ()
        self.schedule()  # labels may have been added meanwhile
