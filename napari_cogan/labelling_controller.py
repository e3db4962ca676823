"""Moving through the slice queue, while the proposal model trains in the background."""

import threading
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from cogan.assist.queue import SliceQueue, has_enough_labels
from cogan.errors import CoganError
from cogan.study.annotations import SliceKey
from cogan.tasks import Problem, Progress, Task
from napari_cogan.jobs import Job
from napari_cogan.viewing.painter import Painter
from napari_cogan.workspace import Workspace

if TYPE_CHECKING:
    from cogan.assist.assistant import Assistant

SNAPSHOT_INTERVAL_SECONDS = 1.0  # of training between snapshots of the proposal model
RETRY_INTERVAL_MS = 3000  # while images are unreadable
REFILL_DELAY_MS = 200  # so that the slice is drawn before the next scan is read
PROPOSAL_DELAY_MS = 120  # debounces proposals while the user scrolls
TRAINING_JOB, REFILL_JOB, PROPOSAL_JOB = "train proposal model", "refill queue", "propose mask"


@dataclass(frozen=True)
class ModelUpdate(Progress):
    """The queue may have a new snapshot of the proposal model."""

    stage: str = "Learning"
    fraction: float = 1.0


class LabellingController(QObject):
    """Opens the queue's slices in `workspace`, and displays their proposals with `painter`."""

    changed = Signal()  # the state of the proposal model, or the queue

    def __init__(self, workspace: Workspace, painter: Painter) -> None:
        super().__init__(workspace)
        self._workspace, self._painter, self._jobs = workspace, painter, workspace.jobs
        self.queue: SliceQueue | None = None
        self.is_active, self.are_proposals_enabled = False, True
        self._last_step = 0  # the next slice in this direction is proposed ahead
        self._visited_keys: list[SliceKey] = []
        self._is_waiting_for_queue = False
        self._labels_changed = threading.Event()  # since the proposal model last loaded them
        self._proposal_timer = QTimer(self, singleShot=True, interval=PROPOSAL_DELAY_MS)
        self._proposal_timer.timeout.connect(self._request_proposal)
        self._reported_errors: set[str] = set()
        self._retry_timer = QTimer(self, singleShot=True, interval=RETRY_INTERVAL_MS)
        self._retry_timer.timeout.connect(workspace.wrap_with_error_handler(self._retry_reads))
        workspace.study_changed.connect(self._reset_queue)
        workspace.runs_changed.connect(self._restart_proposal_training)
        workspace.slice_changed.connect(self._proposal_timer.start)
        workspace.labels_changed.connect(self._request_training)
        workspace.training_changed.connect(self._request_training)

    @property
    def is_training_proposal_model(self) -> bool:
        return self._jobs.get(TRAINING_JOB) is not None

    @property
    def has_model(self) -> bool:
        return self.queue is not None and self.queue.has_model

    @property
    def is_changing_slice(self) -> bool:
        """Whether another slice is about to replace the displayed one."""
        return self._is_waiting_for_queue or self._jobs.get("open case") is not None

    def set_active(self, is_active: bool) -> None:
        """Start the background jobs when the Label step opens, and let them end when it closes."""
        self.is_active, self._is_waiting_for_queue = is_active, False
        if is_active:
            self._request_training()
            self._refill_queue()
            self._proposal_timer.start()
            self._retry_timer.start()  # in case the case that is being opened is unreadable
        else:
            self._jobs.cancel(REFILL_JOB)

    def set_proposals_enabled(self, is_enabled: bool) -> None:
        """Start or stop the proposal model. Stopping removes the unedited proposals."""
        self.are_proposals_enabled = is_enabled
        if is_enabled:
            self.set_active(self.is_active)
        else:
            self._jobs.cancel(TRAINING_JOB)
            self._painter.set_visible(False)
            self._painter.set_visible(self.is_active)
        self.changed.emit()

    def open_next_slice(self, step: int = 0) -> None:
        """Open the slice `step` indices away. If there is none or `step` is 0, use the queue."""
        if not self.queue:
            return
        adjacent_key = self.get_adjacent_key(step)
        self._last_step = step
        entry = (
            (adjacent_key, self.queue.get_adjacent_proposal(adjacent_key))
            if adjacent_key
            else self.queue.pop_slice()
        )
        self._is_waiting_for_queue = entry is None
        if entry:
            key, proposal = entry
            if self._workspace.slice_key:
                self._visited_keys.append(self._workspace.slice_key)
            self._workspace.show_slice(
                key.case_name, key.slice_index, partial(self._show_proposal, key, proposal)
            )
        if adjacent_key:
            self._proposal_timer.stop()
            self._request_proposal()
        QTimer.singleShot(REFILL_DELAY_MS if entry else 0, self._refill_queue)

    def get_adjacent_key(self, step: int) -> SliceKey | None:
        """Return the slice `step` indices from the displayed one, or None if 0 or out of range."""
        key, scan = self._workspace.slice_key, self._workspace.scan
        if step and key and scan and 0 <= key.slice_index + step < scan.shape[0]:
            return key._replace(slice_index=key.slice_index + step)
        return None

    def open_previous_slice(self) -> None:
        """Return to the slice that was displayed before the last one from the queue."""
        self._is_waiting_for_queue = False
        if self._visited_keys:
            key = self._visited_keys.pop()
            self._workspace.show_slice(key.case_name, key.slice_index)

    def _request_training(self) -> None:
        self._labels_changed.set()
        study, queue = self._workspace.study, self.queue
        should_train = (
            self.is_active
            and self.are_proposals_enabled
            and not (self._workspace.is_training and self.has_model)
            and not self.is_training_proposal_model
        )
        if study and queue and should_train and has_enough_labels(study):
            self._jobs.start(
                TRAINING_JOB,
                partial(self._train_proposal_model, queue),
                self._continue_training,
                on_event=self._handle_training_event,
                on_end=self.changed.emit,
            )
            self.changed.emit()

    def _train_proposal_model(self, queue: SliceQueue, job: Job) -> Task[bool]:
        """Run on a worker thread. Return False if the labelled images could not be loaded."""
        from napari_cogan.preemption import preempt_training

        assistant = queue.load_assistant()

        def should_continue() -> bool:
            self._jobs.wait_while_throttled()
            is_low_priority = self._workspace.is_training and queue.has_model
            return self.is_active and not (job.stop_event.is_set() or is_low_priority)

        try:
            while True:
                self._jobs.wait_while_throttled()
                if self._labels_changed.is_set():
                    self._labels_changed.clear()
                    if not (yield from self._reload_labels(assistant)):
                        return False
                if not (assistant.needs_training and should_continue()):
                    break
                with preempt_training(self._jobs.wait_while_throttled):
                    assistant.train(SNAPSHOT_INTERVAL_SECONDS, should_continue)
                queue.refresh_proposals()
                yield ModelUpdate()
            yield ModelUpdate()
        finally:
            assistant.save()
        return True

    def _reload_labels(self, assistant: Assistant) -> Task[bool]:
        """Return whether it succeeded. Errors recur at each label, so report the first, once."""
        errors, has_succeeded = [], True
        try:
            with closing(assistant.reload_labels()) as task:
                for event in task:
                    if isinstance(event, Problem) and event.is_failure:
                        errors.append(event.message)
                    else:
                        yield event
        except CoganError as error:
            errors, has_succeeded = [str(error)], False
        if errors and errors[0] not in self._reported_errors:
            self._reported_errors.add(errors[0])
            yield Problem(errors[0])
        return has_succeeded

    def _continue_training(self, has_succeeded: bool) -> None:
        if not has_succeeded:
            self._retry_timer.start()
        elif self._labels_changed.is_set():
            self._request_training()

    def _retry_reads(self) -> None:
        """Resume training, and open a slice if none is displayed."""
        self._request_training()
        if self.is_active and not (self._workspace.case or self.is_changing_slice):
            self.open_next_slice()

    def _handle_training_event(self, event: Progress) -> None:
        if isinstance(event, ModelUpdate):
            self.changed.emit()
            self._request_proposal()

    def _reset_queue(self) -> None:
        study, scans = self._workspace.study, self._workspace.scans
        segmenter = self._workspace.prompts.segmenter
        self.queue = SliceQueue(study, scans, segmenter=segmenter) if study and scans else None
        self._visited_keys.clear()
        self._reported_errors = set()
        self.set_active(self.is_active)  # restarts the jobs that the change of study cancelled

    def _restart_proposal_training(self) -> None:
        self._jobs.cancel(TRAINING_JOB)
        if self.queue:
            self.queue.discard_assistant()
        self._request_training()

    def _refill_queue(self) -> None:
        if (queue := self.queue) and self.is_active and not self._jobs.get(REFILL_JOB):
            self._jobs.start(
                REFILL_JOB,
                lambda _: queue.prefetch_slices(),
                self._handle_refill_result,
                on_event=self._handle_queued_slice,
                on_error=self._stop_waiting,
            )

    def _stop_waiting(self) -> None:
        self._is_waiting_for_queue = False

    def _handle_queued_slice(self, _: Progress) -> None:
        self.changed.emit()
        if self._is_waiting_for_queue:
            self.open_next_slice()

    def _handle_refill_result(self, is_exhausted: bool) -> None:
        if not self._is_waiting_for_queue:
            return
        if not is_exhausted:
            self.open_next_slice()
            return
        self._is_waiting_for_queue = False
        if self.queue and self.queue.unreadable_cases:
            if self._workspace.case:  # otherwise the retry timer opens a slice
                self._workspace.show_info(
                    "The other patients' images cannot be read. Press Next (N) once they are back."
                )
            self._retry_timer.start()
        else:
            self._workspace.show_info(
                "Every slice has been offered. Pick any patient, or go to Train."
            )

    def _request_proposal(self) -> None:
        """A displayed proposal is never replaced, because the user may be about to accept it."""
        key, queue = self._workspace.slice_key, self.queue
        if queue:
            queue.set_adjacent_keys(filter(None, [self.get_adjacent_key(self._last_step)]))
        needs_proposal = (
            self._painter.is_slice_unlabelled and not self._painter.has_unedited_proposal
        )
        if key and queue and queue.has_model and self.is_active and needs_proposal:
            self._jobs.start(
                PROPOSAL_JOB, lambda _: queue.propose_mask(key), partial(self._show_proposal, key)
            )

    def _show_proposal(self, key: SliceKey, proposal: np.ndarray | None) -> None:
        should_show = (
            self.is_active
            and self.are_proposals_enabled
            and not self._painter.has_unedited_proposal
        )
        if should_show and proposal is not None and key == self._workspace.slice_key:
            self._painter.show_proposal(proposal)
