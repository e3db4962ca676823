"""The one adapter between the engine's tasks and Qt's thread pool."""

import atexit
import gc
import logging
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Qt, QThreadPool, Signal

from cogan.errors import CoganError, log_and_format_error
from cogan.tasks import Event, Problem, finish

MIN_THREAD_COUNT = 12  # with the default of one for each core, long jobs would block short ones
THROTTLE_SECONDS = 0.25
PAUSE_POLL_SECONDS = 0.02
_unfinished_jobs: set[Job] = set()


class _CancelledError(Exception):
    pass


class Job:
    """The handle of one piece of work on a worker thread. See `Jobs` for `title`."""

    def __init__(self, title: str = "", on_end: Callable[[], object] | None = None) -> None:
        self.title, self.on_end = title, on_end
        self.stop_event = (
            threading.Event()
        )  # requests a graceful stop; the result is still delivered
        self.is_cancelled = False  # its remaining events and its result are discarded
        self.running_event = threading.Event()  # cleared while paused
        self.running_event.set()
        self.ended_event = threading.Event()

    def request_stop(self) -> None:
        """Set `stop`, and resume the job if it is paused."""
        self.stop_event.set()
        self.running_event.set()

    def cancel(self) -> None:
        """Request a stop, and discard all further callbacks."""
        self.is_cancelled = True
        self.request_stop()


class Jobs(QObject):
    """Runs work on worker threads, and its callbacks on the GUI thread.

    A job with a `title` is a user job: only `Job.request_stop` or `close` interrupts it, and its
    cancellation or failure is reported under that title. Any other is a background job, which
    `cancel`, `cancel_all` or a new job of the same name discards without a message.
    """

    error_reported = Signal(str, bool)  # a message, and whether it is persistent
    _callback_posted = Signal(object, object, object)

    def __init__(self) -> None:
        super().__init__()
        self._jobs_by_name: dict[str, Job] = {}
        self._is_closed = False
        self._throttle_deadline = 0.0
        self._pause_tokens: set[object] = set()
        self._frozen_module_count = 0
        self._callback_posted.connect(self._run_callback, Qt.ConnectionType.QueuedConnection)
        pool = QThreadPool.globalInstance()
        pool.setMaxThreadCount(max(pool.maxThreadCount(), MIN_THREAD_COUNT))
        if sys.platform == "linux":
            # AdamW imports triton, which crashes once Mesa has opened a window.
            sys.modules.setdefault("triton", None)  # type: ignore[arg-type]

    def start(
        self,
        name: str,
        work: Callable[[Job], Any],
        on_result: Callable[[Any], object] | None = None,
        *,
        title: str = "",
        on_event: Callable[[Any], object] | None = None,
        on_end: Callable[[], object] | None = None,
        on_error: Callable[[], object] | None = None,
        stops_itself: Callable[[], bool] = lambda: False,
        is_awaited: bool = False,
    ) -> None:
        """Run `work` on a worker thread. Raise CoganError if a user job called `name` is running.

        Args:
            name: The job's key. A background job with the same name is discarded.
            work: Takes the `Job`, and returns a result or a task.
            on_result: Receives the result.
            title: Makes this a user job, and names it in messages.
            on_event: Receives each progress event of the task.
            on_end: Runs once for every outcome, before `on_result` or `on_error`.
            on_error: Runs after a failure has been reported.
            stops_itself: Whether the task now handles a stop request. If not, the request
                cancels it at its next event.
            is_awaited: The user waits for the result, so a `CoganError` is a transient message.
        """
        if self._is_closed:
            return
        self.check_no_user_job(name)
        job, replaced_job = Job(title, on_end), self._jobs_by_name.get(name)
        self._jobs_by_name[name] = (
            job  # first, so that the replaced job's `on_end` finds its successor
        )
        if replaced_job:
            _discard_job(replaced_job)

        def forward_event(task_event: Event) -> None:
            if isinstance(task_event, Problem):
                self._callback_posted.emit(
                    job, self.error_reported.emit, (task_event.message, True)
                )
            elif on_event:
                self._callback_posted.emit(job, on_event, (task_event,))
            job.running_event.wait()
            if job.stop_event.is_set() and not stops_itself():
                raise _CancelledError

        def report_error(message: str, is_persistent: bool) -> None:
            self.error_reported.emit(
                f"{title} failed. {message}" if title else message, is_persistent
            )
            if on_error:
                on_error()

        def finalize_job(report_outcome: Callable[[], object] | None) -> None:
            del self._jobs_by_name[name]
            try:
                if on_end:
                    on_end()
            finally:
                if report_outcome:
                    report_outcome()

        def run_work() -> None:
            report_outcome: Callable[[], object] | None = None
            try:
                result = work(job)
                if isinstance(result, Generator):
                    with closing(result) as task:
                        result = finish(task, forward_event)
                report_outcome = partial(on_result, result) if on_result else None
            except _CancelledError:
                if title:
                    report_outcome = partial(
                        self.error_reported.emit, f"{title} was cancelled.", False
                    )
            except Exception as error:
                is_persistent = not (is_awaited and isinstance(error, CoganError))
                report_outcome = partial(report_error, log_and_format_error(error), is_persistent)
            finally:
                _unfinished_jobs.discard(job)
                job.ended_event.set()
                self._callback_posted.emit(job, finalize_job, (report_outcome,))

        _unfinished_jobs.add(job)
        # napari's workers start from a timer, so one that outlives the event loop would never end.
        QThreadPool.globalInstance().start(run_work)

    def get_user_jobs(self) -> dict[str, Job]:
        """Return the running user jobs by name."""
        return {name: job for name, job in self._jobs_by_name.items() if job.title}

    def check_no_user_job(self, *names: str) -> None:
        """Raise CoganError if a user job in `names` is running, or any if `names` is empty."""
        for name, job in self.get_user_jobs().items():
            if name in names or not names:
                raise CoganError(f"{job.title} is in progress. Wait for it, or stop it first.")

    def throttle_training(self) -> None:
        """Pause training for `THROTTLE_SECONDS`, which frees the CPU for the GUI thread."""
        self._throttle_deadline = time.monotonic() + THROTTLE_SECONDS

    @contextmanager
    def pause_training(self) -> Iterator[None]:
        """Pause training for the duration of the block, which any thread may run."""
        self._pause_tokens.add(token := object())
        try:
            yield
        finally:
            self._pause_tokens.discard(token)

    def wait_while_throttled(self) -> None:
        """Block while training is throttled or paused. The training thread calls this."""
        self.wait_for_throttle_deadline()
        while self._pause_tokens:
            time.sleep(PAUSE_POLL_SECONDS)
            self.wait_for_throttle_deadline()

    def wait_for_throttle_deadline(self) -> None:
        """Block until the throttle expires. Work that a pausing thread may await calls this."""
        while (seconds := self._throttle_deadline - time.monotonic()) > 0:
            time.sleep(seconds)

    def get(self, name: str) -> Job | None:
        """Return the running job called `name`, or None."""
        return self._jobs_by_name.get(name)

    def cancel(self, name: str) -> None:
        """Discard the background job `name` immediately, or request a stop if it is a user job."""
        if (job := self._jobs_by_name.get(name)) and job.title:
            job.request_stop()
        elif job:
            _discard_job(self._jobs_by_name.pop(name))

    def cancel_all(self) -> None:
        """Discard every background job. User jobs continue."""
        for name in self._jobs_by_name.keys() - self.get_user_jobs().keys():
            self.cancel(name)

    def close(self) -> None:
        """Cancel every job. No callback runs, since the widgets may already be deleted."""
        self._is_closed = True
        gc.unfreeze()
        while self._jobs_by_name:
            job = self._jobs_by_name.popitem()[1]
            job.cancel()
            if job.title:
                logging.getLogger("cogan").warning("%s was cancelled: the dock closed.", job.title)

    def _run_callback(self, job: Job, callback: Callable[..., object], arguments: tuple) -> None:
        if job.is_cancelled:
            return
        if len(sys.modules) > self._frozen_module_count + 100:
            # A full collection over napari's and torch's objects stalls the window for 150 ms.
            self._frozen_module_count = len(sys.modules)
            gc.freeze()
        callback(*arguments)


def _discard_job(job: Job) -> None:
    job.cancel()
    if job.on_end:
        job.on_end()


def wait_for_cancelled_jobs(excluded_job: Job | None = None) -> None:
    """Block until every cancelled job but `excluded_job` has ended, and so has stopped writing."""
    for job in list(_unfinished_jobs):
        if job.is_cancelled and job is not excluded_job:
            job.ended_event.wait()


@atexit.register
def _cancel_jobs_at_exit() -> None:
    for job in list(_unfinished_jobs):
        job.cancel()
    wait_for_cancelled_jobs()
